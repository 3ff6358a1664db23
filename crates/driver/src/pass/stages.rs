//! Gets a back end's result from the cache, a related GPU or a worker. What none of those has, the
//! pass's own clang does, so that its messages keep their positions and nothing is done twice.

use std::cell::RefCell;
use std::io;

use fatcc_engine::{FileId, Outcome, Plainly, Unrecordable, Work};

use super::back_end::{BackEnd, Part};
use super::disguise::Disguise;
use super::forked::Forked;
use super::paused::{Paused, Reached};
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
        let recipe = |whole: &Work| match self.in_parts(bitcode, &disguise)? {
            Some(outcome) => Ok(outcome),
            None => Ok(self.paused.borrow_mut().finish(whole, &disguise)?),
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
        let disguise = match self.forked.job.has_known_options() && !cc1.writes_text() {
            true => Disguise::put_on_inputs(
                &mut pieces,
                Gpu::of(cc1).map(|gpu| [gpu, self.forked.prober().head(gpu, stage)]),
            ),
            false => Disguise::default(),
        };
        let [bitcode] = pieces;
        (disguise, bitcode)
    }

    /// `None` if nothing is gained by that, or if the pass's own clang must do the rest.
    fn in_parts(&self, bitcode: &[u8], disguise: &Disguise) -> io::Result<Option<Outcome>> {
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
        let bitcode = disguise.put_on(early.take_off(fs_err::read(output.path())?)?)?;
        let action = self.back_end.action(Part::CodeGeneration, disguise, bitcode);
        let mut outcome = lane.run(&action, &|work: &Work| self.generate(work, disguise))?;
        if !outcome.status.success() && self.paused.borrow().reached != Reached::End {
            return Ok(None);
        }
        outcome.printed.answer = optimised.printed.answer;
        Ok(Some(Outcome {
            unrecordable: optimised.unrecordable.or(outcome.unrecordable),
            ..outcome
        }))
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
