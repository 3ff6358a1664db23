//! One pass over one source file: from the cache if it can be, and else by the shortest safe way.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use fatcc_engine::{
    Artifact, Digest, Entry, Finished, Inputs, Key, Recorder, Role, Unrecordable, locked,
};

use super::plan::Pass;
use crate::bytes::{Word, replace, words};
use crate::clang::{self, Cc1, Class, Effect};
use crate::context::{Context, Step};
use crate::depfile;
use crate::error::{Error, Result};
use crate::headers::{Dependency, Reading, Scan, SearchPath};
use crate::precompiled::{Site, Stack};

/// What the passes of a file share.
#[derive(Clone, Copy)]
pub(super) struct Unit<'a> {
    pub cx: &'a Context,
    pub tools: Digest,
    pub hip_root: Option<&'a Path>,
    /// A copy of standard input, if that is the source.
    pub stdin: Option<&'a Artifact>,
    pub wants_dependencies: bool,
}

/// What a host pass embeds.
#[derive(Clone, Copy)]
pub(super) enum Embedded<'a> {
    Nothing,
    Placeholder,
    FatBinary(&'a Artifact),
}

pub(super) const PLACEHOLDER: &[u8] = b"fatcc puts the fat binary here";

pub(super) struct Compiled {
    pub messages: Vec<u8>,
    pub output: Result<Artifact>,
    pub dependencies: Vec<Dependency>,
}

/// How an attempt can end without a result.
enum Stop {
    /// A tool failed, with these messages.
    Failed(Vec<u8>, Error),
    /// The precompiled headers may have made a difference.
    Distrusted(&'static str),
    Error(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

struct Runner<'a> {
    unit: Unit<'a>,
    pass: &'a Pass,
    subject: String,
    key: Digest,
    /// With the file to embed.
    cc1: Cc1,
    search: SearchPath,
    stdin_text: Option<Vec<u8>>,
}

pub(super) fn compile(unit: Unit, pass: &Pass, embedded: Embedded) -> Compiled {
    let subject = format!("{} [{}]", pass.cc1.input().display(), pass.name);
    let key = clang::add_environment(Key::new("pass").digest(unit.tools));
    let key =
        pass.cc1.add_to(key).texts(link_words(pass)).digests(unit.stdin.map(Artifact::digest));
    let key = match embedded {
        Embedded::Nothing => key,
        Embedded::Placeholder => key.bytes(PLACEHOLDER),
        Embedded::FatBinary(fat_binary) => key.digest(fat_binary.digest()),
    };
    // Messages may hold absolute paths.
    let key = key
        .texts(
            pass.cc1
                .has("-fdiagnostics-absolute-paths")
                .then(std::env::current_dir)
                .and_then(|here| here.ok()),
        )
        .finish();
    if let Some(Entry { value: messages, mut artifacts, inputs }) =
        unit.cx.recall(Step { subject: &subject, kind: "pass" }, key)
        && let Some(output) = artifacts.pop()
    {
        let dependencies = if unit.wants_dependencies {
            Dependency::all_in(&inputs).collect()
        } else {
            Vec::new()
        };
        return Compiled { messages, output: Ok(output), dependencies };
    }
    let compiled = Runner::new(unit, pass, embedded, subject, key).and_then(|runner| runner.run());
    compiled.unwrap_or_else(|error| Compiled {
        messages: Vec::new(),
        output: Err(error),
        dependencies: Vec::new(),
    })
}

fn link_words(pass: &Pass) -> Vec<std::ffi::OsString> {
    pass.link.iter().flat_map(|link| link.args(Path::new("input"), Path::new("output"))).collect()
}

impl<'a> Runner<'a> {
    fn new(
        unit: Unit<'a>,
        pass: &'a Pass,
        embedded: Embedded,
        subject: String,
        key: Digest,
    ) -> Result<Self> {
        let embedded = match embedded {
            Embedded::Nothing => None,
            Embedded::FatBinary(fat_binary) => Some(fat_binary.path().to_owned()),
            Embedded::Placeholder => {
                let path = unit.cx.engine.scratch_folder()?.join("placeholder");
                fs_err::write(&path, PLACEHOLDER)?;
                Some(path)
            }
        };
        let cc1 = pass.cc1.clone().with(
            embedded.iter().flat_map(|path| words!["-fcuda-include-gpubinary", path]).collect(),
        );
        let stdin_text = unit.stdin.map(|copy| fs_err::read(copy.path())).transpose()?;
        Ok(Self { unit, pass, subject, key, search: SearchPath::of(&cc1), cc1, stdin_text })
    }

    fn step(&self, kind: &'static str) -> Step<'_> {
        Step { subject: &self.subject, kind }
    }

    fn run(&self) -> Result<Compiled> {
        let mut stack = self.precompiled_headers()?;
        loop {
            let why = match self.attempt(&stack) {
                Ok(compiled) => return Ok(compiled),
                Err(Stop::Error(error)) => return Err(error),
                Err(Stop::Failed(messages, error)) if stack.is_empty() => {
                    return Ok(Compiled { messages, output: Err(error), dependencies: Vec::new() });
                }
                Err(Stop::Failed(..)) => "it failed",
                Err(Stop::Distrusted(why)) => why,
            };
            self.unit.cx.explain(
                self.step("pass"),
                format_args!("again without precompiled headers: {why}"),
            );
            stack = Stack::default();
        }
    }

    fn precompiled_headers(&self) -> Result<Stack> {
        let Unit { cx, tools, hip_root, .. } = self.unit;
        // Assembly and IR would show the order of functions that the linker then drops.
        let is_for_linker = self.cc1.has("-emit-obj")
            || self.pass.link.is_some()
            || (self.cc1.has("-fgpu-rdc") && self.cc1.is_device() && self.cc1.has("-emit-llvm-bc"));
        if !is_for_linker {
            return Ok(Stack::default());
        }
        let lead = match &self.stdin_text {
            Some(text) => Scan::of(text).lead,
            None => cx
                .sources
                .get(cx.engine.epoch(), self.cc1.input())
                .map(|source| source.scan.lead.clone())
                .unwrap_or_default(),
        };
        Site { cx, subject: &self.subject, tools, hip_root, cc1: &self.cc1, search: &self.search }
            .stack(&lead)
    }

    fn attempt(&self, stack: &Stack) -> std::result::Result<Compiled, Stop> {
        let cx = self.unit.cx;
        let folder = cx.engine.scratch_folder()?;
        let source_command = stack.apply(&self.cc1);
        // Unoptimised code is quick to generate, and the host's changes with nearly every edit.
        let splits = self.cc1.is_device()
            && self.cc1.is_optimised()
            && (cx.has_cache() || !stack.is_empty());
        let (name, first_command) = match splits {
            true => ("front end", source_command.front_end_only()),
            false => ("compile", source_command.clone()),
        };
        let [first_output, listed] = ["first", "listed"].map(|name| folder.join(name));
        let mut messages = self.run_on_source(
            name,
            &first_command.with(clang::list_headers(&listed)),
            &first_output,
            stack,
        )?;

        let files = stack.other_files(depfile::parse(&fs_err::read(listed)?));
        if files.iter().any(|file| stack.would_rename(file)) {
            return Err(Stop::Distrusted("one file's name starts with another's"));
        }
        let reading = Reading::new(cx, &self.cc1, &self.search, files, self.stdin_text.as_deref());
        let mut named_files = Recorder::new(cx.engine.epoch());
        let named: std::result::Result<Vec<_>, _> =
            self.cc1.named_files().iter().map(|file| named_files.read(file, Role::Tool)).collect();

        let mut result_by_bitcode = None;
        let output = if splits {
            if !stack.is_empty() {
                self.check_bitcode(&first_output)?;
            }
            let key = named.as_ref().ok().filter(|_| !reading.assembler_may_read_files());
            let key = key.map(|named| self.back_end_key(&first_output, named)).transpose()?;
            match key.and_then(|key| cx.recall::<()>(self.step("back end"), key)?.artifacts.pop()) {
                Some(output) => output,
                None => {
                    let (output, all_messages) =
                        self.back_end(&first_output, &source_command, stack, &folder)?;
                    // A message has a position in the source, which the bitcode does not pin down.
                    let is_silent = all_messages.as_ref().is_none_or(|all| *all == messages);
                    result_by_bitcode =
                        key.filter(|_| is_silent).map(|key| (key, all_messages.is_some()));
                    messages = all_messages.unwrap_or(messages);
                    let before = messages.len();
                    let output = self.link(output, &mut messages)?;
                    result_by_bitcode.take_if(|_| messages.len() > before);
                    output
                }
            }
        } else {
            self.link(first_output, &mut messages)?
        };

        let dependencies =
            Dependency::all_in(&stack.inputs).chain(reading.dependencies().cloned()).collect();
        let mut entry = Entry { value: messages, artifacts: vec![output], inputs: Vec::new() };
        if cx.has_cache() {
            let recorded = named.and_then(|_| self.inputs(stack, &reading, named_files.finish()));
            if let Some((key, read_source_again)) = result_by_bitcode
                && (!read_source_again || recorded.is_ok())
            {
                let mut by_bitcode =
                    Entry { value: (), artifacts: entry.artifacts, inputs: Vec::new() };
                cx.remember(self.step("back end"), key, &mut by_bitcode);
                entry.artifacts = by_bitcode.artifacts;
            }
            match recorded {
                Ok(inputs) => {
                    entry.inputs = inputs;
                    cx.remember(self.step("pass"), self.key, &mut entry);
                }
                Err(Unrecordable(why)) => {
                    cx.explain(self.step("pass"), format_args!("not stored: {why}"))
                }
            }
        }
        Ok(Compiled { messages: entry.value, output: Ok(entry.artifacts.remove(0)), dependencies })
    }

    fn inputs(
        &self,
        stack: &Stack,
        reading: &Reading,
        named_files: Inputs,
    ) -> std::result::Result<Vec<Arc<Inputs>>, Unrecordable> {
        reading.check_repeatable()?;
        let own = self.unit.cx.engine.span(
            "cache",
            || format!("{}: record inputs", self.subject),
            || reading.record(),
        )?;
        if !stack.inputs.iter().all(|inputs| inputs.hold(self.unit.cx.engine.epoch())) {
            return Err(Unrecordable(
                "a precompiled header changed while fatcc was running".into(),
            ));
        }
        // The likeliest to change comes first.
        Ok([Arc::new(own), Arc::new(named_files)]
            .into_iter()
            .chain(stack.inputs.iter().cloned())
            .collect())
    }

    /// Looks for the two things that the toolchain's precompiled headers can get wrong.
    fn check_bitcode(&self, path: &Path) -> std::result::Result<(), Stop> {
        // One at a time, so that memory does not grow with the number of targets.
        static READING: Mutex<()> = Mutex::new(());
        let _turn = locked(&READING);
        let bitcode = fs_err::read(path)?;
        let symbols = fatbin::bitcode::symbols(&bitcode)
            .map_err(|_| Stop::Distrusted("its bitcode cannot be read"))?;
        // `__cxa_pure_virtual` and its kin change places, and only a vtable keeps them alive.
        if symbols.iter().any(|symbol| symbol.name.starts_with(b"_ZTV")) {
            return Err(Stop::Distrusted("device code has virtual functions"));
        }
        // clang's error for a call to a host function is lost, and the optimiser may remove the call.
        let is_supplied = |name: &[u8]| {
            ["llvm.", "__ocml_", "__ockl_", "__oclc_"]
                .iter()
                .any(|start| name.starts_with(start.as_bytes()))
        };
        let calls_out = symbols
            .iter()
            .any(|symbol| symbol.is_function && !symbol.is_defined && !is_supplied(symbol.name));
        if calls_out && !self.cc1.has("-fgpu-rdc") {
            return Err(Stop::Distrusted("device code calls a function that it does not define"));
        }
        Ok(())
    }

    /// The pass without the options whose whole effect is in the bitcode.
    fn back_end_command(&self) -> Cc1 {
        self.cc1.without(|option| {
            matches!(
                option.class,
                Class::Macro | Class::Search(_) | Class::ForcedInclude | Class::Library
            )
        })
    }

    fn back_end_key(&self, bitcode: &Path, named_files: &[Digest]) -> Result<Digest> {
        let key = clang::add_environment(Key::new("back end").digest(self.unit.tools));
        let key = self
            .back_end_command()
            .add_to(key)
            .texts(link_words(self.pass))
            .digests(named_files.iter().copied());
        Ok(key.digest(Digest::of_reader(fs_err::File::open(bitcode)?)?).finish())
    }

    /// Generates code. If that took the source, also gives the messages of the whole compile.
    fn back_end(
        &self,
        bitcode: &Path,
        source_command: &Cc1,
        stack: &Stack,
        folder: &Path,
    ) -> std::result::Result<(PathBuf, Option<Vec<u8>>), Stop> {
        let output = folder.join("second");
        if self.cc1.causing(Effect::BackEndNeedsSource).is_none() {
            let command = self.back_end_command().reading("ir", bitcode);
            let finished = self.run_tool("back end", command.program(), command.args(&output))?;
            if finished.status.success() && finished.stderr.is_empty() {
                return Ok((output, None));
            }
            self.unit.cx.explain(
                self.step("back end"),
                "again from the source, which its messages point into",
            );
        }
        let messages = self.run_on_source("compile", source_command, &output, stack)?;
        Ok((output, Some(messages)))
    }

    fn link(&self, object: PathBuf, messages: &mut Vec<u8>) -> std::result::Result<Artifact, Stop> {
        let Some(link) = &self.pass.link else { return Ok(Artifact::open(object)?) };
        let output = object.with_extension("linked");
        let finished =
            self.run_tool("lld", Path::new(&link.program), link.args(&object, &output))?;
        let name = format!(
            "{}-{}.o",
            self.cc1.input().file_stem().unwrap_or_default().display(),
            self.pass.name
        );
        messages.extend(replace(&finished.stderr, object.bytes(), name.as_bytes()));
        match Error::unless_success(&format!("lld, for {},", self.subject), finished.status) {
            Ok(()) => Ok(Artifact::open(output)?),
            Err(error) => Err(Stop::Failed(std::mem::take(messages), error)),
        }
    }

    /// Runs clang on the source, and returns its messages.
    fn run_on_source(
        &self,
        name: &str,
        command: &Cc1,
        output: &Path,
        stack: &Stack,
    ) -> std::result::Result<Vec<u8>, Stop> {
        let finished = self.run_tool(name, command.program(), command.args(output))?;
        if let Err(error) =
            Error::unless_success(&format!("clang, for {},", self.subject), finished.status)
        {
            return Err(Stop::Failed(finished.stderr, error));
        }
        if stack.is_named_in(&finished.stderr) {
            return Err(Stop::Distrusted("a message points into them"));
        }
        Ok(finished.stderr)
    }

    fn run_tool(
        &self,
        name: &str,
        program: &Path,
        args: Vec<std::ffi::OsString>,
    ) -> Result<Finished> {
        let mut job = clang::job(self.unit.cx, format!("{}: {name}", self.subject), program, args)?;
        job.stdin = self.unit.stdin.map(|copy| copy.path().to_owned());
        Ok(self.unit.cx.engine.run(&job)?)
    }
}
