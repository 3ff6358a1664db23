//! OpenCL C to SPIR-V, to a device's own binary, or to code for AMD GPUs.

mod device;
mod live;
mod options;
mod spirv;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use fatbin::kernel::Kind;
use fatbin::{Data, bundle};
use fatcc_engine::{Artifact, Lane, SlotPool, Tools, side_by_side, write_output};

use self::device::{Device, Facts};
pub use self::live::describe_opencl_device;
use self::options::BuildOptions;
pub use self::options::split as split_opencl_options;
use crate::args::{Request, is_regular_file};
use crate::bytes::{Word, joined, words};
use crate::clang::{Class, Planned};
use crate::error::{Error, Result};
use crate::output::{check_output, remove_old_output, remove_old_result};
use crate::pass::{PassJob, PassResult, VirtualFile};
use crate::persona::Persona;
use crate::plan::Pass;
use crate::scratch::copy_of;
use crate::session::Session;
use crate::settings::Settings;
use crate::toolchain::{Compiler, Toolchain, host_architecture};
use crate::{messages, targets};

const WITHOUT_IMAGES: [&str; 4] = ["gfx94", "gfx95", "gfx9-4", "gfx125"];

pub struct OpenCl {
    pub source: PathBuf,
    pub output: PathBuf,
    pub product: Product,
    pub device: DeviceChoice,
    /// The device's features of OpenCL C 3.0, between commas or spaces.
    pub features: Option<String>,
    /// OpenCL's build options.
    pub options: Vec<OsString>,
}

pub enum Product {
    SpirV,
    /// Whatever the device's driver makes.
    Binary,
    /// A code object, or a bundle of them, for these lists of targets.
    ForAmd(Vec<String>),
}

pub enum DeviceChoice {
    Default,
    /// The CTS's description.
    File(PathBuf),
    /// By number, or by a part of its name.
    Live(String),
}

pub fn compile_opencl(request: &OpenCl, settings: &Settings, pool: SlotPool) -> Result<()> {
    let device_file =
        if let DeviceChoice::File(path) = &request.device { Some(&**path) } else { None };
    check_output(&request.output, [&*request.source].into_iter().chain(device_file))?;
    let session = Session::new(settings, pool, None, None);
    let is_result = |old: Data| Kind::of(&old) != Kind::Other || old.starts_with(bundle::MAGIC);
    let stream = copy_of_stream(&session, &request.source)
        .inspect_err(|_| remove_old_result(&request.output, is_result))?;
    let result = request
        .run(&session, stream)
        .and_then(|data| Ok(write_output(&request.output, |file| data.write_to(file))?));
    session.finish(&format!("fatcc opencl {}", request.source.display()));
    result.inspect_err(|_| remove_old_output(&request.output))
}

/// A source that is no regular file can be read only once, and only by this process.
fn copy_of_stream(session: &Session, source: &Path) -> Result<Option<Artifact>> {
    if is_regular_file(source) {
        return Ok(None);
    }
    let mut stream: Box<dyn std::io::Read> = match source == Path::new("-") {
        true => Box::new(std::io::stdin()),
        false => Box::new(fs_err::File::open(source)?),
    };
    Ok(Some(copy_of(&session.executor, &mut stream)?))
}

impl OpenCl {
    fn run(&self, session: &Session, stream: Option<Artifact>) -> Result<Data> {
        let options = BuildOptions::parse(self.options.clone())?;
        let compile = Compile { session, source: &self.source, stream, options };
        match &self.product {
            Product::Binary => self.build_with_driver(&compile),
            Product::ForAmd(targets) => compile.for_amd(targets),
            Product::SpirV => {
                let compiled = spirv::compile(&compile, &self.device(&compile)?)?;
                session.console.print(&compiled.messages);
                let module = compiled.output?.to_vec()?;
                Ok(fatbin::spirv::mend(&module)?.into())
            }
        }
    }

    fn device(&self, compile: &Compile) -> Result<Device> {
        let mut device = match &self.device {
            DeviceChoice::Default => Device::common(),
            DeviceChoice::File(path) => Facts::read(path)?.device()?,
            DeviceChoice::Live(name) => live::choose(name)?.facts.device()?,
        };
        if let Some(list) = &self.features {
            let names = device::names(list).ok_or_else(|| {
                Error::user(
                    format!("'{list}' is not a list of features"),
                    "they look like __opencl_c_pipes",
                )
            })?;
            device.features = Some(
                names
                    .iter()
                    .map(|name| format!("__opencl_c_{}", name.trim_start_matches("__opencl_c_")))
                    .collect(),
            );
        } else if device.features.is_none() && compile.options.standard(device.version)?.1 >= (3, 0)
        {
            device.features = device
                .name
                .as_ref()
                .and_then(|name| live::features_of(&compile.session.executor, name));
        }
        Ok(device)
    }

    fn build_with_driver(&self, compile: &Compile) -> Result<Data> {
        let device = match &self.device {
            DeviceChoice::Default => live::choose("")?,
            DeviceChoice::File(path) => live::choose(Facts::read(path)?.get("CL_DEVICE_NAME")?)?,
            DeviceChoice::Live(name) => live::choose(name)?,
        };
        // The driver gets text, so it does not know where the source's own headers are.
        let words =
            [self.options.clone(), words!["-I", crate::headers::folder_of(&self.source)]].concat();
        let quoted = |word: &OsString| match (word.bytes().contains(&b' '), word.around(b'=')) {
            (false, _) => word.bytes().to_vec(),
            (true, Some((name, value))) if !value.begins("\"") => {
                [name.bytes(), b"=\"", value.bytes(), b"\""].concat()
            }
            (true, Some(_)) => word.bytes().to_vec(),
            (true, None) => [b"\"", word.bytes(), b"\""].concat(),
        };
        let (log, binary) = device
            .build(&compile.text()?, &words.iter().map(quoted).collect::<Vec<_>>().join(&b' '))?;
        if !log.is_empty() {
            compile.session.console.print(format!("{log}\n").as_bytes());
        }
        binary.map(Data::from).ok_or(Error::Reported(1))
    }
}

/// One source, on its way through clang.
struct Compile<'a> {
    session: &'a Session,
    source: &'a Path,
    stream: Option<Artifact>,
    options: BuildOptions,
}

impl Compile<'_> {
    fn text(&self) -> Result<Vec<u8>> {
        Ok(fs_err::read(self.stream.as_ref().map_or(self.source, Artifact::path))?)
    }

    /// The pass, and what stands for its tools. clang is asked about standard input, so that its
    /// answer serves every source.
    fn plan(
        &self,
        clang: &Compiler,
        name: &str,
        args: Vec<OsString>,
        macros: Vec<OsString>,
    ) -> Result<(Pass, Tools)> {
        // Some of OpenCL's options, such as -cl-denorms-are-zero, mean nothing for some targets.
        let rest = words!["-Qunused-arguments", "-o", "output", "-x", "cl", "-"];
        let args = [args, self.options.others.clone(), rest].concat();
        let Planned { plan: mut pass, tools } =
            self.session.plan_one_pass(name, clang, &args, |reason| {
                Error::user(
                    format!("this cannot be compiled with {reason}"),
                    "give only OpenCL's build options",
                )
            })?;
        let file_name = self.source.file_name().unwrap_or_default();
        let unnamed = pass
            .cc1
            .without(|option| option.class == Class::UnitName && option.name == "-main-file-name");
        let source = match self.stream {
            Some(_) => "-".into(),
            None if self.source.begins("-") => Path::new(".").join(self.source),
            None => self.source.into(),
        };
        pass.cc1 = unnamed
            .with(
                [words!["-main-file-name", file_name], macros, self.options.preprocessor.clone()]
                    .concat(),
            )
            .reading("cl", source);
        pass.name = name.into();
        Ok((pass, tools))
    }

    fn run(&self, pass: &Pass, tools: &Tools, virtual_files: &[VirtualFile]) -> Result<PassResult> {
        let job =
            PassJob { stdin: self.stream.as_ref(), virtual_files, ..PassJob::new(pass, tools) };
        self.session.passes.compile(&Lane::new(&self.session.executor), &job)
    }

    fn for_amd(&self, lists: &[String]) -> Result<Data> {
        let mut args = words!["--target=amdgcn-amd-amdhsa", "-nogpuinc"];
        args.extend(lists.iter().map(|list| joined("--offload-arch=", list)));
        let request = Request::parse(args, Persona::Clang { cxx: false })?;
        let toolchain = Toolchain::for_request(&request)?;
        let targets = targets::choose(&request)?;
        let (standard, version) = self.options.standard((3, 0))?;
        let compile = |target: &fatbin::TargetId| {
            if fatbin::Processor::named(&target.processor).is_none() {
                return Err(targets::unsupported(target, toolchain.clang.version));
            }
            let own = words![
                "--target=amdgcn-amd-amdhsa",
                format!("-mcpu={target}"),
                format!("-cl-std={standard}"),
                "-O3",
                "-cl-kernel-arg-info"
            ];
            // AMD's runtime defines these two, and clang does not.
            let mut macros = words![format!("-D__OPENCL_VERSION__={}00", version.0.max(2))];
            let has_images =
                !WITHOUT_IMAGES.iter().any(|start| target.processor.starts_with(start));
            macros.extend(has_images.then(|| "-D__IMAGE_SUPPORT__=1".into()));
            let (pass, tools) = self.plan(
                &toolchain.clang,
                &target.to_string(),
                [toolchain.options(&request), own].concat(),
                macros,
            )?;
            Ok((pass.name.clone(), self.run(&pass, &tools, &[])?))
        };
        let compiled = side_by_side(&targets, compile).into_iter().collect::<Result<Vec<_>>>()?;
        self.session.console.print(&messages::merge(
            &compiled
                .iter()
                .map(|(name, pass)| (name.as_str(), &pass.messages[..]))
                .collect::<Vec<_>>(),
        ));
        let mut entries = vec![bundle::Entry {
            id: format!("host-{}-unknown-linux-gnu-", host_architecture()),
            data: Data::default(),
        }];
        for (name, pass) in compiled {
            entries.push(bundle::Entry {
                id: format!("hipv4-amdgcn-amd-amdhsa--{name}"),
                data: pass.output?,
            });
        }
        match &entries[..] {
            [_] => Err(Error::user("--offload-arch names no target", "give one such as gfx90a")),
            [_, only] => Ok(only.data.clone()),
            _ => Ok(bundle::write(&entries, bundle::HIP_ALIGNMENT)),
        }
    }
}
