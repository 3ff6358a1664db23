//! A piece of work as data. Its key is derived from it, so nothing can be left out of one by hand.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::bytes::encode;
use crate::digest::{Digest, Key};
use crate::process::{Environment, Process};
use crate::records::JobName;
use crate::store::Artifact;

#[derive(Clone, Default)]
pub struct Action {
    pub label: Label,
    /// They run in order, until one fails.
    pub commands: Vec<Command>,
    pub environment: Environment,
    pub tools: Tools,
    pub inputs: Vec<ActionInput>,
    /// What messages call each file that one command leaves for another.
    pub intermediates: Vec<String>,
    /// Digests of whatever else the commands can see, but for the files that they find themselves.
    pub facts: Vec<Digest>,
    pub reach: Reach,
    /// Its processes mostly wait for other actions of this command, and so take no slot.
    pub only_waits: bool,
}

/// What people are told of an action. It is not part of the key.
#[derive(Clone, Debug, Default)]
pub struct Label {
    /// What it is for, such as `k.hip [gfx90a]`.
    pub subject: String,
    /// Its kind, by which it is counted.
    pub kind: &'static str,
}

/// Where a result may come from. Each includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Uncached,
    Local,
    Shared,
    /// It reads nothing but its inputs, so it can run on another machine.
    Worker,
}

/// Programs, and a digest of their contents and those of their libraries.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tools {
    pub programs: Vec<OsString>,
    pub digest: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub program: OsString,
    pub args: Vec<Arg>,
    /// See [`Process::leading_args`].
    pub leading_args: usize,
    /// The input to read as standard input.
    pub stdin: Option<usize>,
}

/// Some text, then the path of one of the action's files, and then more text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arg {
    pub text: OsString,
    pub file: Option<FileId>,
    pub after: OsString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileId {
    Input(usize),
    Intermediate(usize),
    Output(usize),
}

type Writer = dyn Fn(&mut File) -> io::Result<()> + Send + Sync;

#[derive(Clone)]
pub struct ActionInput {
    /// What messages call it.
    pub name: String,
    pub(crate) digest: Digest,
    contents: Contents,
}

#[derive(Clone)]
enum Contents {
    InFile(Artifact),
    /// Written only if the action has to run.
    Unwritten(Arc<Writer>),
}

impl Action {
    pub fn new(subject: impl Into<String>, kind: &'static str, command: Command) -> Self {
        let label = Label { subject: subject.into(), kind };
        Self { label, commands: vec![command], ..Self::default() }
    }

    pub fn key(&self) -> Digest {
        let Self { label, commands, environment, tools, inputs, facts, .. } = self;
        Key::new(label.kind)
            .bytes(&encode(commands).unwrap_or_default())
            .texts(environment.variables.iter().flat_map(|(name, value)| [name, value]))
            .digest(tools.digest)
            .digests(inputs.iter().map(|input| input.digest))
            .digests(facts.iter().copied())
            .finish()
    }

    pub(crate) fn outputs(&self) -> impl Iterator<Item = FileId> {
        let files =
            self.commands.iter().flat_map(|command| &command.args).filter_map(|arg| arg.file);
        let numbers =
            files.filter_map(|file| if let FileId::Output(n) = file { Some(n) } else { None });
        (0..numbers.max().map_or(0, |last| last + 1)).map(FileId::Output)
    }

    /// The files that messages have a name for.
    pub(crate) fn named_files(&self) -> impl Iterator<Item = (FileId, &str)> {
        let inputs =
            self.inputs.iter().enumerate().map(|(n, input)| (FileId::Input(n), &*input.name));
        let others = self.intermediates.iter().enumerate();
        inputs.chain(others.map(|(n, name)| (FileId::Intermediate(n), name.as_str())))
    }
}

impl Label {
    pub fn job(&self, stage: impl Into<String>) -> JobName {
        JobName::new(&self.subject, stage)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.kind)
    }
}

impl Command {
    pub fn new(program: impl Into<OsString>, args: impl IntoIterator<Item: Into<Arg>>) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self { program: program.into(), args, leading_args: 0, stdin: None }
    }

    /// The process, once each file has a place.
    pub fn process(&self, environment: &Environment, place: impl Fn(FileId) -> PathBuf) -> Process {
        let fill = |arg: &Arg| {
            let path = arg.file.map(&place).unwrap_or_default();
            [&*arg.text, path.as_os_str(), &arg.after].into_iter().collect()
        };
        Process {
            program: self.program.clone().into(),
            args: self.args.iter().map(fill).collect(),
            leading_args: self.leading_args,
            environment: environment.clone(),
            stdin: self.stdin.map(|input| place(FileId::Input(input))),
        }
    }
}

impl From<OsString> for Arg {
    fn from(text: OsString) -> Self {
        Self { text, file: None, after: OsString::new() }
    }
}

impl From<FileId> for Arg {
    fn from(file: FileId) -> Self {
        Self { file: Some(file), ..OsString::new().into() }
    }
}

impl FileId {
    /// Its name in the folder in which an action runs.
    pub(crate) fn file_name(self) -> String {
        match self {
            Self::Input(number) => format!("{number}.o"),
            Self::Intermediate(number) => format!("{number}.tmp"),
            Self::Output(number) => format!("{number}.out"),
        }
    }
}

impl ActionInput {
    pub fn of_artifact(name: impl Into<String>, artifact: &Artifact) -> Self {
        let contents = Contents::InFile(artifact.clone());
        Self { name: name.into(), digest: artifact.digest(), contents }
    }

    pub fn of_bytes(name: impl Into<String>, bytes: Vec<u8>) -> Self {
        Self::of_writer(name, Digest::of(&bytes), move |file| file.write_all(&bytes))
    }

    /// `digest` is that of what `write` writes.
    pub fn of_writer(
        name: impl Into<String>,
        digest: Digest,
        write: impl Fn(&mut File) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), digest, contents: Contents::Unwritten(Arc::new(write)) }
    }

    /// The path of a file with its contents, which is `spare` if there was none.
    pub(crate) fn place(&self, spare: &Path) -> io::Result<PathBuf> {
        match &self.contents {
            Contents::InFile(artifact) => Ok(artifact.path().into()),
            Contents::Unwritten(write) => {
                write(fs_err::File::create(spare)?.file_mut()).map(|()| spare.into())
            }
        }
    }
}
