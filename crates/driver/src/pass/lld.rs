//! lld as a job of its own: it generates and links one GPU's code, here or on a worker.

use std::io;
use std::path::Path;

use fatbin::Data;
use fatcc_engine::{
    Action, ActionInput, Command, Digest, FileId, Label, Lane, Outcome, Reach, Tools, Unrecordable,
    Work,
};
use fatcc_snapshot::{Event, Task};

use super::Passes;
use super::disguise::Disguise;
use super::lld_kernels;
use crate::bytes::{Word, contains};
use crate::clang;
use crate::headers::opened_files;
use crate::plan::lld_is_self_contained;
use crate::related::{Gpu, LLD_OPTION, Prober, Stage};

/// Bitcode or an object for one GPU.
#[derive(Clone)]
pub(crate) struct Piece {
    /// Where it comes from, for messages.
    pub name: String,
    pub data: Data,
    pub digest: Digest,
}

impl Piece {
    pub fn new(name: String, data: Data) -> io::Result<Self> {
        Ok(Self { name, digest: Digest::of_reader(data.reader())?, data })
    }

    fn input(&self) -> ActionInput {
        let data = self.data.clone();
        ActionInput::of_writer(&self.name, self.digest, move |file| data.write_to(file))
    }

    /// The assembler may read a file that the bitcode names.
    fn may_read_files(&self) -> bool {
        self.data.to_vec().map_or(true, |code| fatbin::bitcode::assembly_reads_files(&code))
    }
}

impl Passes {
    /// `pieces` are the inputs of `command`.
    pub fn run_lld(
        &self,
        lane: &Lane,
        label: Label,
        command: Command,
        tools: &Tools,
        pieces: &[Piece],
    ) -> io::Result<Outcome> {
        let Some((disguise, disguised)) = self.disguised(lane, &command, tools, pieces)? else {
            return self.run_as_given(lane, label, command, tools, pieces);
        };
        let outcome = self.run_as_given(
            lane,
            label.clone(),
            disguise.command(command.clone()),
            tools,
            &disguised,
        )?;
        let spare = lane.executor.scratch_folder()?.join("code");
        let outputs =
            outcome.outputs.iter().map(|output| disguise.take_off_file(output, &spare)).collect();
        match outputs {
            // A message may name the GPU.
            Ok(outputs) if !contains(&outcome.printed.messages, "gfx") => {
                Ok(Outcome { outputs, ..outcome })
            }
            _ => self.run_as_given(lane, label, command, tools, pieces),
        }
    }

    /// The pieces in a disguise, under which related GPUs and edited sources share the job.
    fn disguised(
        &self,
        lane: &Lane,
        command: &Command,
        tools: &Tools,
        pieces: &[Piece],
    ) -> io::Result<Option<(Disguise, Vec<Piece>)>> {
        let args = || command.args.iter().map(|arg| &arg.text);
        let is_plain = lld_is_self_contained(command)
            && !args().any(|arg| arg.begins("--compress"))
            && pieces.iter().all(|piece| piece.data.starts_with(fatcc_ir::MAGIC));
        let Some(launcher) = self.launcher(lane.executor).filter(|_| is_plain) else {
            return Ok(None);
        };
        let mut contents =
            pieces.iter().map(|piece| piece.data.to_vec()).collect::<io::Result<Vec<_>>>()?;
        let gpus = || {
            let name = args().rev().find_map(|arg| arg.after(LLD_OPTION))?.to_str()?;
            let gpu = Gpu::named(name, fatcc_ir::llvm_version(contents.first()?).ok()?)?;
            let clang = Path::new(&command.program).with_file_name("clang");
            Some([
                gpu,
                Prober { lane, launcher, clang: &clang, tools }.head(gpu, Stage::CodeGeneration),
            ])
        };
        let gpus = gpus();
        let disguise = Disguise::put_on_inputs(&mut contents, gpus);
        if disguise.is_empty() {
            return Ok(None);
        }
        let disguised = pieces
            .iter()
            .zip(contents)
            .map(|(piece, bytes)| Piece::new(piece.name.clone(), bytes.into()));
        Ok(Some((disguise, disguised.collect::<io::Result<_>>()?)))
    }

    fn run_as_given(
        &self,
        lane: &Lane,
        label: Label,
        command: Command,
        tools: &Tools,
        pieces: &[Piece],
    ) -> io::Result<Outcome> {
        let may_read_files = || pieces.iter().any(Piece::may_read_files);
        let reach = match lld_is_self_contained(&command) {
            false => Reach::Uncached,
            true if lane.executor.has_workers() && !may_read_files() => Reach::Worker,
            true => Reach::Shared,
        };
        let action = Action {
            label,
            commands: vec![command],
            environment: clang::tool_environment(),
            tools: tools.clone(),
            inputs: pieces.iter().map(Piece::input).collect(),
            reach,
            ..Action::default()
        };
        let recipe = |work: &Work| {
            if let Some(launcher) = self.launcher(lane.executor).filter(|_| reach > Reach::Uncached)
            {
                let contents = pieces
                    .iter()
                    .map(|piece| piece.data.to_vec())
                    .collect::<io::Result<Vec<_>>>()?;
                if let Some(Ok(finished)) = lld_kernels::may_cut(&action, &contents)
                    .then(|| lld_kernels::link(work, launcher, &contents))
                {
                    return work.outcome(finished);
                }
            }
            let process = work.process(&action.commands[0]);
            let observed = self
                .launcher(lane.executor)
                .filter(|_| reach > Reach::Uncached)
                .and_then(|launcher| {
                    let mut task = Task::new().ok()?;
                    task.request.reports_accesses = true;
                    let mut fork = launcher.fork_tool(work, &process, task).ok()?;
                    let Event::Ended(finished) = fork.wait(|_| work.job_name(&process)).ok()?
                    else {
                        return None;
                    };
                    let is_given = |path: &Path| {
                        (0..pieces.len()).any(|number| path == work.path(FileId::Input(number)))
                    };
                    let reads_files = opened_files(&fork.accesses)
                        .any(|(path, _)| !is_given(path) && !path.starts_with(&work.folder));
                    Some((finished, reads_files))
                });
            let (finished, reads_files) = match observed {
                Some(observed) => observed,
                None => (work.run(process)?, may_read_files()),
            };
            let unrecordable =
                reads_files.then(|| Unrecordable("its assembly reads a file".into()));
            Ok(Outcome { unrecordable, ..work.outcome(finished)? })
        };
        lane.run(&action, &recipe)
    }
}
