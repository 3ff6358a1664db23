//! Compiles a pass that the cache does not have, and stores it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatcc_engine::{Artifact, Entry, Finished, Inputs, Job, Recorder, Role, Unrecordable};

use super::back_end::{BackEnd, Generated};
use super::link::Link;
use super::{Compiled, Embedded, PLACEHOLDER, Unit, VirtualFile, virtual_files};
use crate::bytes::{Word, replace, words};
use crate::clang::{self, Cc1};
use crate::context::Step;
use crate::depfile;
use crate::error::{Error, Result};
use crate::headers::{Reading, SearchPath};
use crate::pass::plan::Pass;

const LINKED: &str = "linked";

/// The messages of the tool that failed, if one did, and the error.
pub(super) struct Stop(Vec<u8>, Error);

pub(super) type Attempt<T> = std::result::Result<T, Stop>;

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self(Vec::new(), error.into())
    }
}

/// Stores a pass's messages and output.
type Keeper<'a> = &'a dyn Fn(&mut Entry<Vec<u8>>);

pub(super) struct Runner<'a> {
    pub unit: Unit<'a>,
    pub pass: &'a Pass,
    subject: &'a str,
    store: Keeper<'a>,
    /// With the file to embed.
    pub cc1: Cc1,
    search: SearchPath,
    stdin_text: Option<Vec<u8>>,
    virtual_files: &'a [VirtualFile],
    overlay: Vec<OsString>,
}

impl<'a> Runner<'a> {
    pub fn new(
        unit: Unit<'a>,
        pass: &'a Pass,
        embedded: Embedded<'a>,
        subject: &'a str,
        store: Keeper<'a>,
    ) -> Result<Self> {
        let virtual_files = if let Embedded::Files(files) = embedded { files } else { &[] };
        let overlay = virtual_files::options(unit.cx, virtual_files)?;
        let embedded = match embedded {
            Embedded::Nothing | Embedded::Files(_) => None,
            Embedded::FatBinary(fat_binary) => Some(fat_binary.path().to_owned()),
            Embedded::Placeholder => {
                Some(unit.cx.scratch_file("placeholder", &PLACEHOLDER.to_vec().into())?)
            }
        };
        let cc1 = pass.cc1.clone().with(
            embedded.iter().flat_map(|path| words!["-fcuda-include-gpubinary", path]).collect(),
        );
        let stdin_text = unit.stdin.map(|copy| fs_err::read(copy.path())).transpose()?;
        Ok(Self {
            unit,
            pass,
            subject,
            store,
            search: SearchPath::of(&cc1),
            cc1,
            stdin_text,
            virtual_files,
            overlay,
        })
    }

    pub fn step(&self, kind: &'static str) -> Step<'_> {
        Step { subject: self.subject, kind }
    }

    pub fn run(&self) -> Compiled {
        self.attempt().unwrap_or_else(|Stop(messages, error)| Compiled::failed(messages, error))
    }

    fn attempt(&self) -> Attempt<Compiled> {
        let cx = self.unit.cx;
        let folder = cx.engine.scratch_folder()?;
        // Unoptimised code is quick to generate, and the host's changes with nearly every edit.
        // A kernel that is compiled at run time has no host code to edit.
        let splits = self.cc1.is_device()
            && self.virtual_files.is_empty()
            && self.cc1.is_optimised()
            && cx.has_cache();
        let (name, command) = match splits {
            true => ("front end", self.cc1.front_end_only()),
            false => ("compile", self.cc1.clone()),
        };
        let [first, listed] = ["first", "listed"].map(|name| folder.join(name));
        let command = command.with(clang::list_headers(&listed));
        let compile = || self.run_on_source(name, &command, &first);
        // Someone waits for a kernel from memory, which has no other passes to fill the cores.
        let (messages, linked) = match &self.pass.link {
            Some(link) if !splits && !self.virtual_files.is_empty() && !cx.echo => {
                // LLVM's tools read a response file before anything else.
                let args = [self.link_args(link, &first), words!["@/dev/stdin"]].concat();
                cx.engine.with_head_start(self.job(&link.name(), link.program(), args)?, compile)
            }
            _ => (compile(), None),
        };
        let mut messages = messages?;

        let mut files = depfile::parse(&fs_err::read(listed)?);
        let is_virtual = |path: &Path| {
            self.virtual_files
                .iter()
                .any(|file| virtual_files::normal(&file.path) == virtual_files::normal(path))
        };
        files.retain(|file| !is_virtual(file));
        let stdin = self.stdin_text.iter().map(|text| (self.cc1.input(), &text[..]));
        let as_text = self.virtual_files.iter();
        let unnamed: Vec<_> =
            stdin.chain(as_text.map(|file| (&*file.path, &file.text[..]))).collect();
        let reading = Reading::new(cx, &self.cc1, &self.search, files, &unnamed);
        let named_files = self.named_files();
        let generated = if splits {
            let named_files = named_files.as_deref().ok();
            BackEnd { runner: self, reading: &reading, named_files, bitcode: &first }
                .generate(&mut messages)?
        } else if linked.is_some_and(|link| link.status.success() && link.stderr.is_empty()) {
            Generated::from(Artifact::open(first.with_extension(LINKED))?)
        } else {
            Generated::from(self.link(first, &mut messages)?)
        };

        let dependencies = reading.dependencies().cloned().collect();
        let inputs = cx.has_cache().then(|| self.inputs(&reading, named_files?));
        let output = generated.remember(self, matches!(inputs, Some(Ok(_))));
        let mut entry = Entry::of(messages, vec![output]);
        match inputs {
            Some(Ok(inputs)) => {
                entry.inputs = inputs;
                (self.store)(&mut entry);
            }
            Some(Err(Unrecordable(why))) => {
                cx.explain(self.step("pass"), format_args!("not stored: {why}"))
            }
            None => {}
        }
        Ok(Compiled { messages: entry.value, output: Ok(entry.artifacts.remove(0)), dependencies })
    }

    /// The device libraries, and other files that options name.
    fn named_files(&self) -> std::result::Result<Arc<Inputs>, Unrecordable> {
        let mut recorder = Recorder::new(self.unit.cx.engine.epoch());
        for file in self.cc1.named_files() {
            recorder.read(&file, Role::Tool)?;
        }
        Ok(Arc::new(recorder.finish()))
    }

    fn inputs(
        &self,
        reading: &Reading,
        named_files: Arc<Inputs>,
    ) -> std::result::Result<Vec<Arc<Inputs>>, Unrecordable> {
        reading.check_repeatable()?;
        let own = self.unit.cx.engine.span(
            "cache",
            || format!("{}: record inputs", self.subject),
            || reading.record(),
        )?;
        // The likeliest to change comes first.
        Ok(vec![Arc::new(own), named_files])
    }

    fn link_args(&self, link: &Link, object: &Path) -> Vec<OsString> {
        let mut args = link.args(&[object], &object.with_extension(LINKED));
        // For one object, starting threads takes longer than they save.
        args.extend(self.cc1.has("-emit-obj").then(|| "--threads=1".into()));
        args
    }

    pub fn link(&self, object: PathBuf, messages: &mut Vec<u8>) -> Attempt<Artifact> {
        let Some(link) = &self.pass.link else { return Ok(Artifact::open(object)?) };
        let finished =
            self.run_tool(&link.name(), link.program(), self.link_args(link, &object))?;
        let name = format!(
            "{}-{}.o",
            self.cc1.input().file_stem().unwrap_or_default().display(),
            self.pass.name
        );
        messages.extend(replace(&finished.stderr, object.bytes(), name.as_bytes()));
        match Error::unless_success(
            &format!("{}, for {},", link.name(), self.subject),
            finished.status,
        ) {
            Ok(()) => Ok(Artifact::open(object.with_extension(LINKED))?),
            Err(error) => Err(Stop(std::mem::take(messages), error)),
        }
    }

    /// Runs clang on the source, and returns its messages.
    pub fn run_on_source(&self, name: &str, command: &Cc1, output: &Path) -> Attempt<Vec<u8>> {
        let args = command.clone().with(self.overlay.clone()).args(output);
        let finished = self.run_tool(name, command.program(), args)?;
        if let Err(error) =
            Error::unless_success(&format!("clang, for {},", self.subject), finished.status)
        {
            return Err(Stop(finished.stderr, error));
        }
        Ok([finished.stderr, finished.stdout].concat())
    }

    pub fn run_tool(&self, name: &str, program: &Path, args: Vec<OsString>) -> Result<Finished> {
        Ok(self.unit.cx.engine.run(&self.job(name, program, args)?)?)
    }

    fn job(&self, name: &str, program: &Path, args: Vec<OsString>) -> Result<Job> {
        let job = clang::job(self.unit.cx, format!("{}: {name}", self.subject), program, args)?;
        Ok(Job { stdin: self.unit.stdin.map(|copy| copy.path().to_owned()), ..job })
    }
}
