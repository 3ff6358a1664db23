//! The command that finishes what clang has compiled, such as lld, with slots for its inputs and its output.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use fatcc_engine::Key;
use serde::{Deserialize, Serialize};

use crate::bytes::Word;
use crate::clang::Command;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Link {
    program: OsString,
    args: Vec<Arg>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Arg {
    /// An option that is known to name no file.
    Plain(OsString),
    Other(OsString),
    Inputs,
    Output,
}

impl Link {
    pub fn new(command: &Command, input: &OsStr, output: &OsStr) -> Self {
        const FLAGS: [&str; 7] = [
            "-flavor",
            "-m",
            "-o",
            "-shared",
            "--no-undefined",
            "--whole-archive",
            "--no-whole-archive",
        ];
        const PREFIXES: [&str; 3] = ["-plugin-opt=", "--lto-", "--compress-debug-sections="];
        let describe = |(index, arg): (usize, &OsString)| {
            let is_plain = FLAGS.iter().any(|flag| arg == flag)
                || (PREFIXES.iter().any(|prefix| arg.begins(prefix)) && !may_name_file(arg))
                // A folder of libraries is not read without a `-l`.
|| arg.begins("-L")
|| (index > 0 && FLAGS[..2].iter().any(|flag| command.args[index - 1] == *flag));
            match arg {
                _ if arg == input => Arg::Inputs,
                _ if arg == output => Arg::Output,
                _ if is_plain => Arg::Plain(arg.clone()),
                _ => Arg::Other(arg.clone()),
            }
        };
        Self {
            program: command.program.clone().into(),
            args: command.args.iter().enumerate().map(describe).collect(),
        }
    }

    pub fn program(&self) -> &Path {
        Path::new(&self.program)
    }

    pub fn name(&self) -> String {
        self.program().file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Whether it reads and writes no files but those in its slots.
    pub fn is_self_contained(&self) -> bool {
        !self.args.iter().any(|arg| matches!(arg, Arg::Other(_)))
    }

    pub fn args(&self, inputs: &[impl AsRef<OsStr>], output: &Path) -> Vec<OsString> {
        let fill = |arg: &Arg| match arg {
            Arg::Plain(text) | Arg::Other(text) => vec![text.clone()],
            Arg::Inputs => inputs.iter().map(|input| input.as_ref().to_owned()).collect(),
            Arg::Output => vec![output.into()],
        };
        self.args.iter().flat_map(fill).collect()
    }

    pub fn add_to(&self, key: Key) -> Key {
        key.texts(self.args(&["input"], Path::new("output")))
    }
}

fn may_name_file(option: &OsStr) -> bool {
    ["/", "file", "-dir", "-path", "save-temps"]
        .iter()
        .any(|sign| crate::bytes::contains(option.bytes(), sign))
}
