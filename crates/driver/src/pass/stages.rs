//! Gets a back end's result from the cache, a related GPU or a worker. What none of those has, the
//! pass's own clang does, so that its messages keep their positions and nothing is done twice.

use std::cell::RefCell;
use std::fs::File;
use std::io;

use fatcc_engine::{FileId, Finished, Outcome, Plainly, Unrecordable, Work};

use fatcc_snapshot::{Event, Generator, Task};

use super::back_end::{BackEnd, Part};
use super::disguise::Disguise;
use super::forked::Forked;
use super::kernels::{self, Tool};
use super::paused::{Paused, Reached};
use crate::plan::FatBinary;
use crate::related::{Gpu, Stage};

pub(super) struct Stages<'a, 'p> {
    pub forked: &'a Forked<'a>,
    pub back_end: BackEnd<'a>,
    pub paused: &'a RefCell<Paused<'p>>,
}

impl Stages<'_, '_> {
    /// The pass's outcome, whose answer is the optimiser's complaints.
    pub fn run(&self, bitcode: &[u8]) -> io::Result<Outcome> {
        let Forked { job, work, .. } = self.forked;
        let stage = if job.pass.cc1.writes_ir() { Stage::Optimiser } else { Stage::CodeGeneration };
        let (disguise, disguised) = self.disguised(bitcode.to_vec(), stage);
        let recipe = |whole: &Work| {
            let outcome = match self.optimised_apart(bitcode)? {
                Some((optimised, output)) => {
                    self.after_optimiser(whole, &disguise, optimised, disguise.put_on(output)?)?
                }
                None if self.back_end.may_cut(bitcode) => {
                    self.by_kernels(whole, &disguise, None)?
                }
                None => None,
            };
            outcome.map_or_else(|| Ok(self.paused.borrow_mut().finish(whole, &disguise)?), Ok)
        };
        let mut outcome =
            work.lane.run(&self.back_end.action(Part::Whole, &disguise, disguised), &recipe)?;
        for output in &mut outcome.outputs {
            *output = disguise.take_off_file(output, &work.path(FileId::Output(0)))?;
        }
        Ok(outcome)
    }

    fn disguised(&self, bitcode: Vec<u8>, stage: Stage) -> (Disguise, Vec<u8>) {
        let (cc1, mut pieces) = (&self.forked.job.pass.cc1, [bitcode]);
        // Embedded device code has the checksums too, and bitcode for ThinLTO has a hash of itself.
        let is_fixed =
            matches!(self.forked.job.pass.fat_binary, FatBinary::Of(_)) || cc1.has("-flto=thin");
        let disguise = match self.forked.job.has_known_options() && !cc1.writes_text() && !is_fixed
        {
            true => Disguise::put_on_inputs(
                &mut pieces,
                Gpu::of(cc1).map(|gpu| [gpu, self.forked.prober().head(gpu, stage)]),
            ),
            false => Disguise::default(),
        };
        let [bitcode] = pieces;
        (disguise, bitcode)
    }

    /// The optimiser's outcome and its bitcode, if a related GPU or a worker makes that worth having.
    fn optimised_apart(&self, bitcode: &[u8]) -> io::Result<Option<(Outcome, Vec<u8>)>> {
        let Forked { job, work: Work { lane, .. }, .. } = self.forked;
        let is_wanted = job.shares_optimiser || lane.executor.has_workers();
        let may_be_stored = Gpu::of(&job.pass.cc1)
            .is_some_and(|gpu| gpu.class(Stage::Optimiser) != gpu.class(Stage::CodeGeneration));
        if !(is_wanted || may_be_stored) || !self.back_end.needs_only(bitcode) {
            return Ok(None);
        }
        let (early, disguised) = self.disguised(bitcode.to_vec(), Stage::Optimiser);
        let action = self.back_end.action(Part::Optimiser, &early, disguised);
        if !is_wanted && lane.peek(&action, &Plainly).is_none() {
            return Ok(None);
        }
        let optimised = lane
            .run(&action, &|work: &Work| Ok(self.paused.borrow_mut().optimise(work, &early)?))?;
        let Some(output) = optimised.outputs.first() else { return Ok(None) };
        let output = early.take_off(fs_err::read(output.path())?)?;
        Ok(Some((optimised, output)))
    }

    /// `bitcode` is the optimiser's, in `disguise`. `None` if the pass's own clang must do the rest.
    fn after_optimiser(
        &self,
        whole: &Work,
        disguise: &Disguise,
        optimised: Outcome,
        bitcode: Vec<u8>,
    ) -> io::Result<Option<Outcome>> {
        let may_cut = bitcode.len() >= kernels::FEWEST_BYTES && self.back_end.may_cut(&bitcode);
        let action = self.back_end.action(Part::CodeGeneration, disguise, bitcode.clone());
        let cut = if may_cut { self.by_kernels(whole, disguise, Some(&bitcode))? } else { None };
        let mut outcome = cut.map_or_else(
            || whole.lane.run(&action, &|work: &Work| self.generate(work, disguise)),
            Ok,
        )?;
        if !outcome.status.success() && self.paused.borrow().reached != Reached::End {
            return Ok(None);
        }
        outcome.printed.answer = optimised.printed.answer;
        Ok(Some(Outcome {
            unrecordable: optimised.unrecordable.or(outcome.unrecordable),
            ..outcome
        }))
    }

    /// `optimised` is the bitcode, in `disguise`, if that needs nothing else. `None` if it is not cut.
    fn by_kernels(
        &self,
        whole: &Work,
        disguise: &Disguise,
        optimised: Option<&[u8]>,
    ) -> io::Result<Option<Outcome>> {
        let (forked, action) =
            (self.forked, self.back_end.action(Part::Kernels, disguise, Vec::new()));
        let on_worker =
            (optimised.is_some() && whole.lane.executor.has_workers()).then(|| action.clone());
        let has_function_sections = forked.job.pass.cc1.has("-ffunction-sections");
        let (tool, mut paused) = (
            Tool { identity: action.key(), disguise, on_worker, has_function_sections },
            self.paused.borrow_mut(),
        );
        let object = match optimised.filter(|_| paused.reached == Reached::Optimiser) {
            Some(bitcode) => {
                let (input, written) =
                    (whole.folder.join("optimised"), whole.folder.join("bitcode"));
                fs_err::write(&input, bitcode)?;
                let place =
                    |file| if file == FileId::Input(0) { input.clone() } else { "-".into() };
                let mut task = Task::new()?;
                (task.request.generator, task.bitcode) =
                    (Some(Generator::Clang), Some(File::create(&written)?));
                task.stdout = Some(File::create(whole.path(forked.job.object()))?);
                let mut fork = forked.launcher.fork_tool(
                    whole,
                    &action.commands[0].process(&action.environment, place),
                    task,
                )?;
                match fork.wait(|_| action.label.job("cutting").with("after reading bitcode"))? {
                    Event::AtCheckpoint => kernels::generate(
                        whole,
                        &mut fork,
                        &written,
                        Tool { disguise: &Disguise::default(), ..tool },
                        &[],
                    )?,
                    _ => None,
                }
            }
            None => paused.optimised()?.map_or(Ok(None), |fork| {
                kernels::generate(whole, fork, &forked.bitcode(), tool, &[])
            })?,
        };
        let Some(object) = object else { return Ok(None) };
        object.write_to(&mut File::create(whole.path(forked.job.object()))?)?;
        let linked = forked.link(whole, Finished::default())?;
        // A message would name the joined object.
        let is_clean = linked.status.success() && linked.printed.messages.is_empty();
        Ok(if is_clean { Some(paused.with_complaints(linked)?) } else { None })
    }

    fn generate(&self, work: &Work, disguise: &Disguise) -> io::Result<Outcome> {
        let mut paused = self.paused.borrow_mut();
        if paused.reached != Reached::CodeGeneration {
            // This clang has not seen the source, so its messages would lack their positions.
            let outcome =
                work.run_commands(|_, process| self.forked.launcher.run_tool(work, process))?;
            return Ok(if outcome.printed.messages.is_empty() {
                outcome
            } else {
                Outcome::failed()
            });
        }
        let earlier = paused.complaint_count();
        let mut outcome = paused.finish(work, disguise)?;
        outcome.printed.answer.clear();
        if paused.complaint_count() > earlier {
            outcome.unrecordable = Some(Unrecordable("it raises a warning".into()));
        }
        Ok(outcome)
    }
}
