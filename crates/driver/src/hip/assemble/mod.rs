//! Makes a host object from device code that is compiled already.

mod code;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use fatbin::host_object::{self, KERNEL_IR_SECTION, KERNEL_SECTION};
use fatbin::{Data, TargetId};
use fatcc_engine::{Digest, SlotPool, side_by_side, write_output};

use self::code::Code;
use super::invocation::Invocation;
use super::link::device::DevicePlan;
use super::{command, defaults};
use crate::args::Request;
use crate::bytes::{Word, joined, words};
use crate::error::{Error, Result};
use crate::output::check_output;
use crate::persona::Persona;
use crate::scratch::scratch_file;
use crate::session::Session;
use crate::settings::Settings;
use crate::toolchain::host_architecture;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Bitcode, in `.kernel_ir`.
    Ir,
    /// A bundle of code objects, in `.kernel`.
    Kernel,
    /// A bundle of code objects, as the fat binary of a HIP host object.
    Hip,
}

#[derive(Debug, Default)]
pub struct Assembly {
    /// At least one.
    pub inputs: Vec<PathBuf>,
    pub output: PathBuf,
    pub host: Option<PathBuf>,
    /// If `None`, it follows from the host, the targets and the inputs.
    pub form: Option<Form>,
    /// Lists of target IDs. If there are none, the inputs say what they are for.
    pub targets: Vec<String>,
    pub inline_all: bool,
    /// The file name that the symbols of [`Form::Ir`] are made from, if not the input's.
    pub ir_name: Option<OsString>,
    /// Files to write the first input to, as IR text.
    pub dumps: Vec<PathBuf>,
    /// Makes the output a program, linked with these further arguments.
    pub link: Option<Vec<OsString>>,
}

pub fn assemble(assembly: &Assembly, settings: &Settings, pool: SlotPool) -> Result<()> {
    let session = Session::new(settings, pool, None, None);
    let result = assembly.run(&session);
    session.finish("fatcc assemble");
    result
}

impl Assembly {
    fn run(&self, session: &Session) -> Result<()> {
        let mut args = words!["-O3", "-fgpu-rdc", "-o", self.output];
        args.extend(self.targets.iter().map(|list| joined("--offload-arch=", list)));
        args.extend(self.inline_all.then(defaults::inline_all).into_iter().flatten());
        args.extend(self.inputs.iter().map(|input| Path::new(".").join(input).into()));
        let request = Request::parse(args, Persona::Clang { cxx: true })?;
        check_output(&self.output, self.inputs.iter().map(PathBuf::as_path))?;
        let invocation = Invocation::new(session, &request)?;
        let mut codes = Vec::new();
        for input in &self.inputs {
            codes.extend(Code::read(&invocation, input.display().to_string(), Data::open(input)?)?);
        }
        for (dump, first) in self.dumps.iter().zip(codes.first().into_iter().cycle()) {
            let text = first.ir_text(&invocation)?;
            write_output(dump, |file| text.write_to(file))?;
        }

        let in_host = Error::in_file(self.host.as_deref().unwrap_or(&self.output).display());
        let host = match &self.host {
            Some(path) => Data::open(path)?,
            None => host_object::empty(&host_architecture())?,
        };
        let references = host_object::references(&host).map_err(&in_host)?;
        let wants_fat_binary = !references.undefined.is_empty()
            || host_object::section(&host, host_object::FATBIN_SECTION).is_some();
        let form = self.form.unwrap_or(match &codes[..] {
            _ if wants_fat_binary => Form::Hip,
            [only] if only.is_bitcode() && self.targets.is_empty() => Form::Ir,
            _ => Form::Kernel,
        });
        let object = match form {
            Form::Ir => {
                let name = self.ir_name.clone().unwrap_or_else(|| self.inputs[0].clone().into());
                host_object::embed_kernels(
                    &host,
                    KERNEL_IR_SECTION,
                    name.bytes(),
                    only_bitcode(&codes)?,
                )
            }
            Form::Kernel => host_object::embed_kernels(
                &host,
                KERNEL_SECTION,
                b"kernel.bundle",
                &finalise(&invocation, &codes)?,
            ),
            Form::Hip if !wants_fat_binary => {
                return Err(Error::user(
                    "the host object uses no fat binary",
                    "give --host an object with kernels, compiled with --cuda-host-only",
                ));
            }
            Form::Hip => {
                let suffix = format!("{:.16}", Digest::of_reader(host.reader())?);
                let bundle = finalise(&invocation, &codes)?;
                check_kernels(&host_object::launched_kernels(&host).map_err(&in_host)?, &bundle)?;
                let object = host_object::embed_fat_binary(&host, &bundle, &[]);
                object.and_then(|object| host_object::make_names_unique(&object, &suffix))
            }
        };
        self.deliver(session, &object.map_err(in_host)?)
    }

    fn deliver(&self, session: &Session, object: &Data) -> Result<()> {
        let Some(link) = &self.link else {
            return Ok(write_output(&self.output, |file| object.write_to(file))?);
        };
        if self
            .host
            .as_ref()
            .is_some_and(|host| host.canonicalize().ok() == self.output.canonicalize().ok())
        {
            return Err(Error::user(
                "the program would replace the host object",
                "give -o another name",
            ));
        }
        let args = [
            words![scratch_file(&session.executor, "assembled.o", object)?, "-o", self.output],
            link.clone(),
        ]
        .concat();
        command::run(&Invocation::new(session, &Request::parse(args, Persona::Hipcc)?)?)
    }
}

/// One code object from named inputs, for `target` or else for the first that they name.
pub(crate) fn link_code(
    session: &Session,
    inputs: Vec<(String, Data)>,
    target: Option<TargetId>,
    options: Vec<OsString>,
) -> Result<Data> {
    let request = Request::parse(
        [words!["-O3", "-fgpu-rdc"], options].concat(),
        Persona::Clang { cxx: true },
    )?;
    let mut invocation = Invocation::new(session, &request)?;
    let mut codes = Vec::new();
    for (name, data) in inputs {
        codes.extend(Code::read(&invocation, name, data)?);
    }
    invocation.targets =
        target.or_else(|| codes.iter().find_map(|code| code.target.clone())).into_iter().collect();
    let entries = fatbin::bundle::read(&finalise(&invocation, &codes)?)?.entries;
    Ok(entries.into_iter().next_back().map(|(_, entry)| entry.data).unwrap_or_default())
}

fn check_kernels(wanted: &[String], bundle: &Data) -> Result<()> {
    for (_, entry) in
        fatbin::bundle::read(bundle)?.entries.iter().filter(|(_, entry)| !entry.is_host())
    {
        let present: HashSet<String> =
            fatbin::kernel::list(&entry.data)?.into_iter().map(|kernel| kernel.name).collect();
        if let Some(missing) = wanted.iter().find(|name| !present.contains(*name)) {
            let cause = format!(
                "the host object has the kernel {missing}, and the code for {} does not",
                entry.target_name()
            );
            return Err(Error::user(
                cause,
                "give device code that was compiled from the host's source",
            ));
        }
    }
    Ok(())
}

fn only_bitcode(codes: &[Code]) -> Result<&Data> {
    match codes {
        [only] if only.is_bitcode() => Ok(&only.data),
        _ => Err(Error::user(
            "only one file of bitcode or IR text can be kept as IR",
            "finalise the inputs for some targets",
        )),
    }
}

/// A bundle with a code object for each target.
fn finalise(invocation: &Invocation, codes: &[Code]) -> Result<Data> {
    let mut targets = invocation.targets.clone();
    if targets.is_empty() {
        targets = codes.iter().filter_map(|code| code.target.clone()).collect();
        targets.sort();
        targets.dedup();
        TargetId::check_together(&targets)?;
    }
    if targets.is_empty() || codes.is_empty() {
        return Err(Error::user(
            "no target was given, and the inputs name none",
            "name the GPUs with --offload-arch",
        ));
    }
    let Some(plan) = DevicePlan::ask(invocation, &targets)? else {
        return Err(Error::user(
            "clang cannot link code for these targets",
            "name AMD GPUs, such as gfx90a",
        ));
    };
    let work = side_by_side(&plan.links, |link| code::work_for(invocation, codes, &link.target));
    plan.run(invocation.session, work.into_iter().collect::<Result<_>>()?, None)
}
