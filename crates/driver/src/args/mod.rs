//! A compiler command line, read as hipcc 7 or clang reads it.

mod hipcc;
mod nvcc;
mod options;
mod platform;
mod precompiled;
pub(crate) mod response;

use std::ffi::{OsStr, OsString};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use self::hipcc::HipccOptions;
pub(crate) use self::options::Kind;
use self::options::Shape;
use crate::bytes::Word;
use crate::depfile;
use crate::error::{Error, Result};
use crate::persona::Persona;
use crate::platform::Platform;
use crate::settings::variable;

/// Where the compile stops. The earliest stop that is asked for wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Query,
    Dependencies,
    Preprocess,
    Check,
    Assembly,
    Object,
    #[default]
    Link,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sides {
    #[default]
    Both,
    Host,
    Device,
}

#[derive(Debug, Default)]
pub(crate) struct Request {
    pub persona: Persona,
    pub platform: Platform,
    pub hipcc: HipccOptions,
    /// Inputs, and the options that clang is to see, in the user's order.
    pub arguments: Vec<Argument>,
    pub mode: Mode,
    pub sides: Sides,
    pub output: Option<PathBuf>,
    pub targets: Vec<Choice>,
    pub dependencies: DependencyOptions,
    pub compress: bool,
    pub compression_level: Option<i32>,
    pub job_limit: Option<NonZero<usize>>,
    pub dry_run: bool,
    /// `--genco`. For NVIDIA's GPUs, clang makes a fat binary only inside the host's object.
    pub wants_fat_binary: bool,
}

/// One `--offload-arch` or `--no-offload-arch`, with its comma-separated list.
#[derive(Clone, Debug)]
pub(crate) enum Choice {
    Add(String),
    Remove(String),
}

#[derive(Debug)]
pub(crate) enum Argument {
    Option(Kind, Vec<OsString>),
    Input(Input),
}

#[derive(Debug)]
pub(crate) struct Input {
    pub path: PathBuf,
    /// For clang's `-x`. `None` leaves it to clang, which goes by the extension.
    pub language: Option<OsString>,
}

#[derive(Debug, Default)]
pub(crate) struct DependencyOptions {
    pub wanted: bool,
    pub system_headers: bool,
    pub file: Option<PathBuf>,
    /// Escaped for make.
    pub targets: Vec<Vec<u8>>,
    pub phony_targets: bool,
    pub missing_are_generated: bool,
}

impl Input {
    pub fn is_gpu_source(&self) -> bool {
        self.language.as_ref().is_some_and(|language| language == "hip" || language == "cuda")
    }

    pub fn is_stdin(&self) -> bool {
        self.path == Path::new("-")
    }

    fn new(path: PathBuf, stated: Option<&OsStr>, request: &Request) -> Self {
        let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
        let cxx_is_gpu_source = || {
            variable("HIP_COMPILE_CXX_AS_HIP").is_none_or(|value| value != "0")
                && !request.has_flag("-DHIP_COMPILE_CXX_AS_HIP=0")
                && !request.has_flag_starting(&["-fopenmp-targets="])
        };
        let is_hipcc = request.persona.is_hipcc();
        let language = match (stated, extension) {
            _ if is_hipcc && is_linkers_input(&path) => None,
            (Some(language), _) => Some(language),
            (None, "hip") => Some("hip".as_ref()),
            (None, "cu") if !is_hipcc => Some("cuda".as_ref()),
            (None, _) if !is_hipcc => None,
            (None, "cpp" | "cxx" | "cc" | "C" | "cu" | "cuh") if cxx_is_gpu_source() => {
                Some("hip".as_ref())
            }
            (None, "cpp" | "cxx" | "cc" | "C") => Some("c++".as_ref()),
            (None, "c") => Some("c".as_ref()),
            (None, _) => (path == Path::new("-")).then_some("hip".as_ref()),
        };
        Self { language: language.map(OsStr::to_owned), path }
    }
}

impl Request {
    pub fn parse(args: Vec<OsString>, persona: Persona) -> Result<Self> {
        let args = response::expand(args)?;
        if !persona.is_hipcc() {
            return Self::parse_for(args, persona, Platform::Amd);
        }
        // Some of nvcc's options mean something else to clang, so the platform is settled first.
        let args = precompiled::as_text(args);
        if !nvcc::names_gpus(&args) {
            let request = Self::parse_for(args.clone(), persona.clone(), Platform::Amd)?;
            if request.platform == Platform::Amd {
                return Ok(request);
            }
        }
        Self::parse_for(args, persona, Platform::Nvidia)
    }

    /// For NVIDIA's platform, the arguments may hold nvcc's options.
    fn parse_for(args: Vec<OsString>, persona: Persona, platform: Platform) -> Result<Self> {
        let is_hipcc = persona.is_hipcc();
        let mut request = Request { persona, platform, ..Request::default() };
        if is_hipcc {
            request.add_hipccs_settings()?;
        }
        request.add_words(args)?;
        if request.inputs().next().is_none() && !request.has_kind(Kind::Linker) {
            request.mode = Mode::Query;
        }
        if is_hipcc {
            request.add_hipccs_appendices()?;
        }
        request.platform = Platform::of(&request)?;
        for argument in request.arguments.iter_mut().filter(|_| is_hipcc) {
            if let Argument::Input(input) = argument
                && input.is_gpu_source()
            {
                input.language = Some(request.platform.names()[2].into());
            }
        }
        if request.sides == Sides::Device {
            request.mode = request.mode.min(Mode::Object);
        }
        if request.extracts_fat_binary() {
            request.sides = Sides::Both;
            request
                .arguments
                .retain(|argument| !matches!(argument, Argument::Option(Kind::DeviceOnly, _)));
        }
        Ok(request)
    }

    fn add_words(&mut self, words: Vec<OsString>) -> Result<()> {
        let mut language: Option<OsString> = None;
        let words = response::expand(words)?;
        let mut args =
            if self.platform == Platform::Nvidia { nvcc::translate(words)? } else { words }
                .into_iter();
        let mut only_inputs = false;
        while let Some(word) = args.find(|word| !word.is_empty()) {
            let is_dashed = word != "-" && word.begins("-");
            if word == "--" && !only_inputs {
                only_inputs = true;
                continue;
            }
            if only_inputs || !is_dashed {
                let path = if is_dashed { Path::new(".").join(word) } else { word.into() };
                self.arguments.push(Argument::Input(Input::new(path, language.as_deref(), self)));
                continue;
            }
            if let Some(words) = options::unwrap_dependency_options(&word) {
                self.add_words(words)?;
                continue;
            }
            let (kind, shape, rest) = options::recognise(&word);
            let mut value = rest.to_owned();
            let mut words = vec![word.clone()];
            if matches!(shape, Shape::Separate | Shape::JoinedAndSeparate)
                || (shape == Shape::JoinedOrSeparate && rest.is_empty())
            {
                value = args.next().ok_or_else(|| {
                    Error::user(
                        format!("{} has no value", word.display()),
                        "put the value after it",
                    )
                })?;
                words.push(value.clone());
            }
            match kind {
                Kind::Language => language = Some(value).filter(|value| value != "none"),
                Kind::Hipccs if self.persona.is_hipcc() => {
                    let translation = self.hipcc.translate(&word, &value)?;
                    self.add_words(translation)?;
                }
                _ => self.add_option(kind, words, value)?,
            }
        }
        Ok(())
    }

    fn add_option(&mut self, kind: Kind, mut words: Vec<OsString>, value: OsString) -> Result<()> {
        let dependencies = &mut self.dependencies;
        match kind {
            Kind::Stops(mode) => self.mode = self.mode.min(mode),
            Kind::Query => self.mode = Mode::Query,
            Kind::DeviceOnly => {
                self.sides = Sides::Device;
                self.wants_fat_binary = words[0] == "--genco";
                words = vec!["--cuda-device-only".into()];
            }
            Kind::HostOnly => self.sides = Sides::Host,
            Kind::BothSides => self.sides = Sides::Both,
            Kind::Output => self.output = Some(value.into()),
            Kind::AddTargets => self.targets.push(Choice::Add(value.to_string_lossy().into())),
            Kind::RemoveTargets => {
                self.targets.push(Choice::Remove(value.to_string_lossy().into()))
            }
            Kind::Dependencies { system, only } => {
                (dependencies.wanted, dependencies.system_headers) = (true, system);
                self.mode = self.mode.min(if only { Mode::Dependencies } else { Mode::Link });
            }
            Kind::DependencyFile => dependencies.file = Some(value.into()),
            Kind::DependencyTarget { quoted: true } => {
                dependencies.targets.push(depfile::escape(value.bytes()))
            }
            Kind::DependencyTarget { quoted: false } => {
                dependencies.targets.push(value.bytes().to_vec())
            }
            Kind::PhonyTargets => dependencies.phony_targets = true,
            Kind::MissingHeadersAreGenerated => dependencies.missing_are_generated = true,
            Kind::Compress(compress) => self.compress = compress,
            Kind::CompressionLevel => self.compression_level = Some(number(&words[0], &value)?),
            Kind::Jobs if value == "jobserver" => {}
            Kind::Jobs => self.job_limit = Some(number(&words[0], &value)?),
            Kind::DryRun => self.dry_run = true,
            Kind::General
            | Kind::Linker
            | Kind::NeedsDriver
            | Kind::Language
            | Kind::Hipccs
            | Kind::Toolkit
            | Kind::Relocatable(_) => {}
        }
        self.arguments.push(Argument::Option(kind, words));
        Ok(())
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Input(input) => Some(input),
            Argument::Option(..) => None,
        })
    }

    pub fn options(&self) -> impl DoubleEndedIterator<Item = (Kind, &[OsString])> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Option(kind, words) => Some((*kind, words.as_slice())),
            Argument::Input(_) => None,
        })
    }

    /// The first word of each option.
    pub fn flags(&self) -> impl DoubleEndedIterator<Item = &OsStr> {
        self.options().map(|(_, words)| words[0].as_os_str())
    }

    pub fn has_kind(&self, wanted: Kind) -> bool {
        self.options().any(|(kind, _)| kind == wanted)
    }

    pub fn has_flag_starting(&self, prefixes: &[&str]) -> bool {
        self.flags().any(|flag| prefixes.iter().any(|prefix| flag.begins(prefix)))
    }

    /// The value of the last `prefix=value`.
    pub fn last_value(&self, prefix: &str) -> Option<&OsStr> {
        self.flags().rev().find_map(|flag| flag.after(prefix))
    }

    pub fn extracts_fat_binary(&self) -> bool {
        self.wants_fat_binary
            && self.platform == Platform::Nvidia
            && self.mode == Mode::Object
            && !self.is_relocatable()
    }

    /// Whether clang makes device code of inputs that fatcc does not take for HIP.
    pub fn offloads_other_inputs(&self) -> bool {
        let is_preprocessed = |input: &Input| match &input.language {
            Some(language) => language == "hip-cpp-output" || language == "cuda-cpp-output",
            None => input.path.extension().is_some_and(|end| end == "hipi" || end == "cui"),
        };
        self.has_flag("-fopenmp")
            || self.has_flag_starting(&["-fopenmp="])
            || self.inputs().any(is_preprocessed)
    }

    /// The zstd level, if bundles are to be compressed.
    pub fn compression(&self) -> Option<i32> {
        self.compress.then(|| self.compression_level.unwrap_or(fatbin::compressed::DEFAULT_LEVEL))
    }

    pub fn has_flag(&self, name: &str) -> bool {
        self.flags().any(|flag| flag == name)
    }

    /// The value of `--target`.
    pub fn triple(&self) -> Option<&OsStr> {
        self.options().rev().find_map(|(_, words)| match words {
            [option, triple] if option == "-target" => Some(triple.as_os_str()),
            _ => words[0].after("--target="),
        })
    }

    /// `-fgpu-rdc`
    pub fn is_relocatable(&self) -> bool {
        let last = self.options().rfind(|(kind, _)| matches!(kind, Kind::Relocatable(_)));
        last.is_some_and(|(kind, _)| kind == Kind::Relocatable(true))
    }

    /// Whether a link is one of GPU code, which may need a runtime and a device link.
    pub fn links_hip(&self) -> bool {
        self.mode == Mode::Link
            && (self.persona.is_hipcc()
                || self.has_flag("--hip-link")
                || self.inputs().any(Input::is_gpu_source))
    }

    /// Whether hipcc's `-O3` must be left out. fatcc's CMake packages set the macro in Debug builds.
    pub fn chooses_optimisation(&self) -> bool {
        self.options().any(|(_, words)| {
            // nvcc optimises device code, whatever the host's compiler is told.
            let is_wrapped = words[0].begins("-Xarch_") && self.platform == Platform::Amd;
            let flag = &words[usize::from(is_wrapped)];
            flag.begins("-O") || flag.begins("--optimize") || flag == "-DFATCC_CMAKE_DEBUG"
        })
    }

    pub fn colour(&self) -> Option<bool> {
        self.flags().rev().find_map(|flag| match flag.to_str()? {
            "-fcolor-diagnostics" | "-fdiagnostics-color" | "-fdiagnostics-color=always" => {
                Some(Some(true))
            }
            "-fno-color-diagnostics" | "-fno-diagnostics-color" | "-fdiagnostics-color=never" => {
                Some(Some(false))
            }
            "-fdiagnostics-color=auto" => Some(None),
            _ => None,
        })?
    }
}

/// Whether every process finds the same file under this name, as often as it looks.
pub(crate) fn is_regular_file(path: &Path) -> bool {
    let streams = ["-", "/dev/stdin", "/dev/fd", "/proc"];
    path.is_file() && !streams.iter().any(|stream| path.starts_with(stream))
}

/// Whether it is named like an object or a library, such as `libcv.so.4.5.4d`.
pub(crate) fn is_linkers_input(path: &Path) -> bool {
    let end = path.extension().unwrap_or_default();
    let is_versioned = crate::bytes::contains(path.file_name().unwrap_or_default().bytes(), ".so.")
        && end.bytes().first().is_some_and(u8::is_ascii_digit);
    is_versioned || ["o", "obj", "a", "lo", "so"].iter().any(|known| end == *known)
}

fn number<T: std::str::FromStr>(option: &OsStr, value: &OsStr) -> Result<T> {
    value.to_str().and_then(|text| text.parse().ok()).ok_or_else(|| {
        Error::user(
            format!("invalid value in {}", option.display()),
            "give a whole number from 1 up",
        )
    })
}
