//! Compiling and linking kernels while a program runs. Nothing here prints.

mod builtins;
mod names;
mod side_outputs;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use fatbin::{Data, TargetId};
use fatcc_engine::{Key, Lane};

pub use self::builtins::{BuiltinsFormat, write_builtins};
use crate::args::{Choice, Kind, Request, response};
use crate::bytes::{Word, contains, joined, words};
use crate::clang::{Class, Planned};
use crate::error::{Error, Result};
use crate::gpus;
use crate::headers::Scan;
use crate::pass::{PassJob, PassResult, VirtualFile};
use crate::persona::Persona;
use crate::plan::Pass;
use crate::session::Session;
use crate::settings::variable;
use crate::toolchain::Toolchain;

/// Where the source and the headers from memory seem to be.
const FOLDER: &str = "/fatcc/program";

/// Source text, and all that it needs from memory.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// What messages call the source.
    pub name: String,
    pub source: Vec<u8>,
    /// The name by which each is included, and its text.
    pub headers: Vec<(String, Vec<u8>)>,
    /// Kernels and variables whose symbols are wanted, such as `scale<float>`. Naming a template
    /// instantiates it.
    pub name_expressions: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Compiled {
    /// A code object, or with `-fgpu-rdc` bitcode.
    pub code: Vec<u8>,
    pub is_bitcode: bool,
    /// The symbol of each name expression.
    pub lowered_names: BTreeMap<String, String>,
}

/// What a compile or a link has made, unless it failed, and what it had to say.
#[derive(Debug)]
pub struct Outcome<T> {
    pub product: Option<T>,
    pub log: String,
}

/// Names the GPU to compile for when the options do not.
pub type DefaultTarget<'a> = &'a dyn Fn() -> Option<String>;

impl Program {
    /// `options` are clang's.
    pub fn compile(
        &self,
        options: &[OsString],
        default_target: DefaultTarget,
    ) -> Outcome<Compiled> {
        let (product, log) = Session::quietly(&self.name, |session| {
            self.compile_in(session, options, default_target)
        });
        Outcome { product, log }
    }

    fn compile_in(
        &self,
        session: &Session,
        options: &[OsString],
        default_target: DefaultTarget,
    ) -> Result<Compiled> {
        let (request, target) =
            read_options(options, "HIPRTC_COMPILE_OPTIONS_APPEND", default_target)?;
        let target = target.ok_or_else(no_target)?;
        let mut needs = words!["-x", "hip", "-"];
        needs.extend(variable("FATCC_RTC_BUILTINS").map(|_| "-nogpuinc".into()));
        needs.extend(
            request
                .options()
                .flat_map(|(_, words)| words.to_vec())
                .filter(|word| word != "-nogpuinc"),
        );
        let toolchain = Toolchain::for_request(&Request::parse(needs, request.persona.clone())?)?;

        // Macros go straight to the compiler, so that one plan serves all their values.
        let general = request
            .options()
            .filter(|(kind, _)| matches!(kind, Kind::General | Kind::Relocatable(_)))
            .map(|(_, words)| words);
        let (macros, others): (Vec<_>, Vec<_>) =
            general.partition(|words| words[0].begins("-D") || words[0].begins("-U"));
        let is_bitcode = request.is_relocatable();
        let mut args = words![
            "--driver-mode=g++",
            "-O3",
            builtins::default_standard(&toolchain),
            "-nogpuinc",
            "--cuda-device-only",
            "--no-gpu-bundle-output",
            "-cuid=0"
        ];
        args.extend(toolchain.options(&request).into_iter().chain(others.concat()));
        args.extend(is_bitcode.then(|| "-emit-llvm".into()));
        args.extend(words![format!("--offload-arch={target}"), "-c"]);

        let for_builtins =
            request.options().map(|(_, words)| words).filter(|words| builtins::depends_on(words));
        let mut files = self.files(builtins::for_compile(
            session,
            &toolchain,
            &target,
            for_builtins.flatten().cloned().collect(),
            self.may_use_narrow_floats(&request),
        )?);
        let id = files
            .iter()
            .fold(Key::new("cuid").texts(macros.concat()), |key, file| key.bytes(&file.text))
            .finish();
        let own = words![
            "-I",
            FOLDER,
            "-isystem",
            builtins::SHIM_FOLDER,
            "-include",
            builtins::BUILTINS,
            "-D__HIPCC_RTC__"
        ];
        let installed = toolchain
            .hip_root()
            .into_iter()
            .flat_map(|root| words!["-idirafter", root.join("include")]);
        let late: Vec<OsString> =
            installed.chain(macros.concat()).chain([format!("-cuid={id:.16}").into()]).collect();
        let planned = match side_outputs::are_wanted(&request) {
            true => None,
            false => Some(self.plan(session, &toolchain, &args)?),
        };
        let compile = |files: &[VirtualFile]| {
            let Some(Planned { plan: pass, tools }) = &planned else {
                let args = [&args[..1], &own, &args[1..], &late].concat();
                return side_outputs::compile(session, &toolchain.clang, &request, &args, files);
            };
            let unnamed = pass
                .cc1
                .without(|option| option.class == Class::UnitName && option.name.begins("-cuid="));
            let cc1 =
                unnamed.with_first(own.clone()).with(late.clone()).reading("hip", &files[0].path);
            let pass = Pass { cc1, ..pass.clone() };
            let job = PassJob { virtual_files: files, ..PassJob::new(&pass, tools) };
            session.passes.compile(&Lane::new(&session.executor), &job)
        };
        let mut compiled = compile(&files)?;
        if compiled.output.is_err() && self.may_clash_with_builtins(&compiled.messages) {
            let errors = |compiled: &PassResult| {
                memchr::memmem::find_iter(&compiled.messages, "error: ").count()
            };
            for text in builtins::variants(&files[1].text) {
                files[1].text = text;
                let again = compile(&files)?;
                if again.output.is_ok() || errors(&again) < errors(&compiled) {
                    compiled = again;
                }
                if compiled.output.is_ok() {
                    break;
                }
            }
        }
        session.console.print(&crate::bytes::replace(
            &compiled.messages,
            format!("{FOLDER}/").as_bytes(),
            b"",
        ));
        let code = compiled.output?;
        let symbols =
            names::lowered(session, &toolchain.clang, &code, self.name_expressions.len())?;
        let lowered_names = self.name_expressions.iter().cloned().zip(symbols).collect();
        Ok(Compiled { code: code.to_vec()?, is_bitcode, lowered_names })
    }

    /// clang is asked about standard input, so that its answer serves every program.
    fn plan(
        &self,
        session: &Session,
        toolchain: &Toolchain,
        args: &[OsString],
    ) -> Result<Planned<Pass>> {
        let args = [args.to_vec(), words!["-o", "output", "-x", "hip", "-"]].concat();
        session.plan_one_pass(&self.name, &toolchain.clang, &args, |reason| {
            Error::user(
                format!("a kernel cannot be compiled at run time with {reason}"),
                "leave it out",
            )
        })
    }

    /// Whether it names bfloat16 or fp8, or reads a file that might.
    fn may_use_narrow_floats(&self, request: &Request) -> bool {
        let options = request.options().flat_map(|(_, words)| words).map(Word::bytes);
        let texts = || self.headers.iter().map(|(_, text)| &text[..]).chain([&self.source[..]]);
        let is_in_memory = |name: &OsStr| {
            self.headers.iter().any(|(header, _)| name == header.as_str())
                || ["hip/hip_runtime.h", "hip/hip_fp16.h"].iter().any(|empty| name == *empty)
        };
        let reads_files = |scan: Scan| {
            scan.computes_includes
                || !scan.includes.iter().all(|include| is_in_memory(&include.name))
        };
        let mut all = texts()
            .chain(options)
            .chain(self.name_expressions.iter().map(String::as_bytes))
            .map(<[u8]>::to_ascii_lowercase);
        all.any(|text| {
            [
                "bf",
                "fp8",
                "fnuz",
                "e4m3",
                "e5m2",
                "__hip_sat",
                "__hip_nosat",
                "-include",
                "-imacros",
            ]
            .iter()
            .any(|word| contains(&text, word))
        }) || texts().map(Scan::of).any(reads_files)
    }

    fn may_clash_with_builtins(&self, messages: &[u8]) -> bool {
        let mut texts = self.headers.iter().map(|(_, text)| text).chain([&self.source]);
        contains(messages, "std::")
            || contains(messages, "__hip_std")
            || texts.any(|text| contains(text, "namespace std"))
    }

    /// The source first, then the builtins.
    fn files(&self, builtins: Vec<u8>) -> Vec<VirtualFile> {
        let in_folder = |name: &str| Path::new(FOLDER).join(name);
        let name =
            Path::new(&self.name).file_name().and_then(|name| name.to_str()).unwrap_or("program");
        let is_taken = self.headers.iter().any(|(header, _)| header == name);
        let text =
            [&self.source[..], names::definitions(&self.name_expressions).as_bytes()].concat();
        let mut files = vec![
            VirtualFile {
                path: in_folder(&format!("{name}{}", if is_taken { ".hip" } else { "" })),
                text,
            },
            VirtualFile { path: builtins::BUILTINS.into(), text: builtins },
        ];
        // Of two headers with one name, the last counts.
        let headers: BTreeMap<_, _> =
            self.headers.iter().map(|(name, text)| (in_folder(name), text)).collect();
        files.extend(
            headers.into_iter().map(|(path, text)| VirtualFile { path, text: text.clone() }),
        );
        files.extend(builtins::shims());
        files
    }
}

/// Links named inputs to a code object: bitcode, IR text, and bundles or archives of them. If
/// nothing else names the target, the inputs do.
pub fn link(
    inputs: &[(String, Vec<u8>)],
    options: &[OsString],
    default_target: DefaultTarget,
) -> Outcome<Vec<u8>> {
    let (product, log) = Session::quietly("link", |session| {
        let (request, target) =
            read_options(options, "HIPRTC_LINK_OPTIONS_APPEND", default_target)?;
        let options = request
            .options()
            .filter(|(kind, _)| *kind == Kind::General)
            .flat_map(|(_, words)| words.to_vec());
        let inputs = inputs.iter().map(|(name, bytes)| (name.clone(), Data::from(bytes.clone())));
        Ok(crate::hip::link_code(session, inputs.collect(), target, options.collect())?.to_vec()?)
    });
    Outcome { product, log }
}

/// The options with those of the variable `appendix`, and the first target that they name.
fn read_options(
    options: &[OsString],
    appendix: &str,
    default_target: DefaultTarget,
) -> Result<(Request, Option<TargetId>)> {
    let appended = response::split(variable(appendix).unwrap_or_default().bytes());
    let translated =
        options.iter().chain(&appended).filter(|option| !is_idle(option)).map(|option| {
            let target = option.after("--gpu-architecture=").or(option.after("-mcpu="));
            target.map_or(option.clone(), |target| joined("--offload-arch=", target))
        });
    let request = Request::parse(translated.collect(), Persona::Clang { cxx: true })?;
    if let Some(stray) = request.inputs().next() {
        return Err(Error::user(
            format!("'{}' is not an option", stray.path.display()),
            "options start with a dash",
        ));
    }
    let named = request.targets.iter().find_map(|choice| match choice {
        Choice::Add(list) => list.split(',').next().map(str::to_owned),
        Choice::Remove(_) => None,
    });
    let only_installed = || Some(gpus::installed()).filter(|names| names.len() == 1)?.pop();
    let target = named
        .or_else(default_target)
        .or_else(only_installed)
        .map(|name| name.parse())
        .transpose()?;
    Ok((request, target))
}

/// AMD's library takes these, and gives the caller nothing for them.
fn is_idle(option: &OsString) -> bool {
    ["-hip-pch", "-H", "-emit-llvm"].iter().any(|name| option == name)
}

fn no_target() -> Error {
    Error::user(
        "no target was given, and there is no current GPU",
        "pass --offload-arch=ID, such as --offload-arch=gfx90a",
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_last_header_of_a_name_counts() {
        let headers = ["first", "last"].map(|text| ("a.h".into(), text.into())).into();
        let files = super::Program { headers, ..Default::default() }.files(Vec::new());
        let named = files.iter().filter(|file| file.path.ends_with("a.h"));
        assert_eq!(named.map(|file| &file.text[..]).collect::<Vec<_>>(), [b"last"]);
    }
}
