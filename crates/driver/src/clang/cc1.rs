//! A `clang -cc1` command, as options that can be left out by class.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use fatcc_engine::{Arg, Command, FileId};
use serde::{Deserialize, Serialize};

use super::cc1_options::{self, Class, Effect};
use super::listing::ListedCommand;
use crate::bytes::{Word, os, words};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cc1 {
    program: OsString,
    pub options: Vec<Cc1Option>,
    language: OsString,
    input: OsString,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cc1Option {
    pub name: OsString,
    separate_value: Option<OsString>,
    pub class: Class,
    effects: Vec<Effect>,
}

impl Cc1Option {
    /// The value, however it was attached.
    pub fn value(&self) -> &OsStr {
        match (&self.separate_value, self.class) {
            (Some(value), _) => value,
            (None, Class::Macro | Class::Search(_)) => os(&self.name.bytes()[2..]),
            (None, _) => self.name.around(b'=').map_or(OsStr::new(""), |(_, value)| value),
        }
    }

    /// The name that a `-D` or `-U` defines or removes.
    pub fn macro_name(&self) -> &[u8] {
        self.value().bytes().split(|byte| b"=(".contains(byte)).next().unwrap_or_default()
    }

    fn records_command(&self) -> bool {
        self.name == "-record-command-line" || self.name == "-dwarf-debug-flags"
    }

    pub fn words(&self) -> impl Iterator<Item = &OsString> {
        [&self.name].into_iter().chain(&self.separate_value)
    }

    /// Whether the option may name a file that is neither in the dependency file nor among
    /// [`Cc1::named_files`].
    fn has_unknown_file(&self) -> bool {
        match self.class {
            // The sysroot stands for the `=`; a file in place of a folder is a header map.
            Class::Search(_) => self.value().begins("=") || Path::new(self.value()).is_file(),
            Class::Other if self.name == "-mllvm" => {
                self.value().around(b'=').is_some_and(|(name, value)| {
                    let is_number = value.to_str().is_some_and(|text| text.parse::<f64>().is_ok());
                    let names_place = ["file", "path", "dir", "output"]
                        .iter()
                        .any(|end| name.bytes().ends_with(end.as_bytes()));
                    names_place
                        || (!is_number && value.bytes().iter().any(|byte| b"/.".contains(byte)))
                })
            }
            _ => false,
        }
    }
}

impl Cc1 {
    /// `None` if the command is not `clang -cc1 … -x LANGUAGE INPUT`.
    pub fn parse(command: &ListedCommand) -> Option<Self> {
        let [first, words @ .., x, language, input] = command.args.as_slice() else { return None };
        (first == "-cc1" && x == "-x").then(|| {
            let (language, input) = (language.clone(), input.clone());
            Self { program: command.program.clone().into(), options: Vec::new(), language, input }
                .with(words.to_vec())
        })
    }

    pub fn with(mut self, words: Vec<OsString>) -> Self {
        let mut words = words.into_iter().peekable();
        while let Some(name) = words.next() {
            let (class, effects) = cc1_options::describe(name.bytes());
            let takes_any = cc1_options::value_follows(name.bytes());
            let separate_value =
                words.next_if(|next| !next.begins("@") && (takes_any || !next.begins("-")));
            self.options.push(Cc1Option { name, separate_value, class, effects: effects.to_vec() });
        }
        self
    }

    pub fn with_first(mut self, words: Vec<OsString>) -> Self {
        let later = std::mem::take(&mut self.options);
        let mut cc1 = self.with(words);
        cc1.options.extend(later);
        cc1
    }

    pub fn without(&self, unwanted: impl Fn(&Cc1Option) -> bool) -> Self {
        let options = self.options.iter().filter(|option| !unwanted(option)).cloned().collect();
        Self {
            program: self.program.clone(),
            options,
            language: self.language.clone(),
            input: self.input.clone(),
        }
    }

    pub fn reading(self, language: impl AsRef<OsStr>, input: impl AsRef<OsStr>) -> Self {
        Self { language: language.as_ref().into(), input: input.as_ref().into(), ..self }
    }

    /// The driver's command line, if that goes into the output.
    pub fn recorded_command(&self) -> Option<&OsStr> {
        self.options.iter().find(|option| option.records_command()).map(Cc1Option::value)
    }

    pub fn record_command(&mut self, line: &OsStr) {
        for option in self.options.iter_mut().filter(|option| option.records_command()) {
            option.separate_value = Some(line.into());
        }
    }

    /// Makes it the command for another source, whose file has this `name`.
    pub fn rename(&mut self, source: &Path, name: &OsStr) {
        self.input = source.into();
        for option in self.options.iter_mut().filter(|option| option.name == "-main-file-name") {
            option.separate_value = Some(name.into());
        }
    }

    pub fn program(&self) -> &Path {
        Path::new(&self.program)
    }

    pub fn language(&self) -> &OsStr {
        &self.language
    }

    pub fn input(&self) -> &Path {
        Path::new(&self.input)
    }

    pub fn of_class(&self, class: Class) -> impl Iterator<Item = &Cc1Option> {
        self.options.iter().filter(move |option| option.class == class)
    }

    /// The last option that starts like this.
    pub fn find(&self, prefix: &str) -> Option<&Cc1Option> {
        self.options.iter().rfind(|option| option.name.begins(prefix))
    }

    pub fn has(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.name == name)
    }

    /// The first option with this effect.
    pub fn causing(&self, effect: Effect) -> Option<&Cc1Option> {
        self.options.iter().find(|option| option.effects.contains(&effect))
    }

    /// An option that fatcc cannot follow.
    pub fn unsupported(&self) -> Option<&Cc1Option> {
        let is_sarif = |option: &&Cc1Option| {
            option.name == "-fdiagnostics-format" && option.value() == "sarif"
        };
        self.causing(Effect::Unsupported)
            .or_else(|| self.options.iter().find(is_sarif))
            .or_else(|| self.options.iter().find(|option| option.has_unknown_file()))
    }

    pub fn is_gpu_source(&self) -> bool {
        self.language == "hip" || self.language == "cuda"
    }

    pub fn writes_ir(&self) -> bool {
        self.has("-emit-llvm-bc") || self.has("-emit-llvm")
    }

    /// Whether that is assembly or IR for people to read.
    pub fn writes_text(&self) -> bool {
        self.has("-S") || self.has("-emit-llvm")
    }

    /// Whether its IR has debug information. For remarks, clang makes some that it does not write.
    pub fn has_positions(&self) -> bool {
        self.find("-debug-info-kind=").or(self.find("-R")).is_some()
    }

    /// clang's major version.
    pub fn release(&self) -> Option<u32> {
        let resources = Path::new(self.find("-resource-dir")?.value()).file_name()?.to_str()?;
        resources.split('.').next()?.parse().ok()
    }

    /// The GPU or CPU. After release 23, a GPU's name is part of the triple, as in `amdgpu9.0a-amd-amdhsa`.
    pub fn processor(&self) -> Option<String> {
        let in_triple = || {
            let version = self
                .find("-triple")?
                .value()
                .to_str()?
                .strip_prefix("amdgpu")?
                .split('-')
                .next()?;
            Some(match version.split_once('.') {
                Some((major, rest)) if rest.len() == 2 => format!("gfx{major}{rest}"),
                _ => format!("gfx{}-generic", version.replace('.', "-")),
            })
        };
        self.find("-target-cpu")
            .map(|option| option.value().to_string_lossy().into())
            .or_else(in_triple)
    }

    pub fn is_device(&self) -> bool {
        self.has("-fcuda-is-device")
    }

    pub fn is_optimised(&self) -> bool {
        self.find("-O").is_some_and(|level| level.name != "-O0")
    }

    /// Every existing file that an option names. Whether clang reads it is not known for all
    /// options, so all count as inputs.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let options = self
            .options
            .iter()
            .filter(|option| matches!(option.class, Class::Library | Class::Other));
        let values = options.flat_map(|option| {
            let value = option.value();
            [Some(value), value.around(b'=').map(|(_, inner)| inner)]
        });
        values.flatten().map(PathBuf::from).filter(|path| path.is_file()).collect()
    }

    /// The command that writes `output`, with messages in colour.
    pub fn command(&self, output: FileId) -> Command {
        let mut command = self.command_without_input(output);
        command.args.extend(words!["-x", self.language, self.input].into_iter().map(Arg::from));
        command
    }

    pub fn command_without_input(&self, output: FileId) -> Command {
        let args = self.options_before_output().into_iter().map(Arg::from).chain([output.into()]);
        Command { leading_args: 1, ..Command::new(&self.program, args) }
    }

    fn options_before_output(&self) -> Vec<OsString> {
        let options = self.options.iter().flat_map(Cc1Option::words).cloned().collect();
        [words!["-cc1"], options, words!["-fcolor-diagnostics", "-o"]].concat()
    }

    /// The arguments, with messages in colour.
    pub fn args(&self, output: &Path) -> Vec<OsString> {
        [self.options_before_output(), words![output, "-x", self.language, self.input]].concat()
    }
}
