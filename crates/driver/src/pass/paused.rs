//! A pass's clang, from where it waits after its front end.

use std::io;

use fatcc_engine::{FileId, Finished, Outcome, Unrecordable, Work, decode, encode};
use fatcc_snapshot::{Complaint, Event, Fork, NoFork, Order};

use super::disguise::Disguise;
use super::vetting::Vetting;
use crate::bytes::Word;
use crate::headers::opened_files;
use crate::messages::{has_error, without_colour, without_summary};

#[derive(PartialEq, Eq)]
pub(super) enum Reached {
    Optimiser,
    CodeGeneration,
    End,
}

pub(super) struct Paused<'a> {
    vetting: &'a Vetting<'a>,
    fork: Fork<'a>,
    pub reached: Reached,
    /// Until it is asked for.
    end: Option<Finished>,
    /// How much the front end has printed.
    said: usize,
}

impl<'a> Paused<'a> {
    pub fn new(vetting: &'a Vetting, fork: Fork<'a>) -> io::Result<Self> {
        let said = fork.messages()?.len();
        Ok(Self { vetting, fork, reached: Reached::Optimiser, end: None, said })
    }

    /// The clang, once it has optimised. `None` if it has ended, or had better go on by itself.
    pub fn optimised(&mut self) -> Result<Option<&mut Fork<'a>>, NoFork> {
        if self.reached == Reached::Optimiser {
            self.go_on(&Order::Optimise, "optimiser")?;
        }
        Ok((self.reached == Reached::CodeGeneration && !has_error(&self.fork.messages()?))
            .then_some(&mut self.fork))
    }

    /// The outcome of `work`, which is the optimiser.
    pub fn optimise(&mut self, work: &Work, disguise: &Disguise) -> Result<Outcome, NoFork> {
        if self.optimised()?.is_none() {
            return Ok(Outcome::failed());
        }
        self.go_on(&Order::Write, "bitcode")?;
        let bitcode = fs_err::read(self.vetting.forked.bitcode())?;
        fs_err::write(work.path(FileId::Output(0)), disguise.put_on(bitcode)?)?;
        self.with_complaints(work.outcome(Finished::default())?)
    }

    /// The outcome of `work`, which is all that is left to do.
    pub fn finish(&mut self, work: &Work, disguise: &Disguise) -> Result<Outcome, NoFork> {
        match self.reached {
            Reached::Optimiser => self.go_on(&Order::Finish, "back end")?,
            Reached::CodeGeneration => self.go_on(&Order::Finish, "code generation")?,
            Reached::End => {}
        }
        let finished = self.end.take().ok_or(NoFork::Lost("clang has not ended".into()))?;
        let (forked, object) = (self.vetting.forked, self.vetting.forked.job.object());
        if finished.status.success() {
            self.vetting.check_output(&forked.work.path(object))?;
            fs_err::rename(forked.work.path(object), work.path(object))?;
            disguise.put_on_file(&work.path(object))?;
        }
        self.with_complaints(forked.link(work, Finished { stderr: Vec::new(), ..finished })?)
    }

    pub fn complaint_count(&self) -> usize {
        self.fork.findings.complaints.len()
    }

    /// All that clang has to say. If another process has optimised, `complaints` are that one's.
    pub fn messages(&mut self, complaints: &[u8]) -> Result<Vec<u8>, NoFork> {
        let complaints: Vec<Complaint> =
            if complaints.is_empty() { Vec::new() } else { decode(complaints)? };
        self.vetting.check_lookups(&self.fork.accesses, &complaints)?;
        if self.reached == Reached::Optimiser && !complaints.is_empty() {
            self.go_on(&Order::Repeat(complaints), "warnings")?;
            if has_error(&self.fork.messages()?) {
                return Err(NoFork::Lost("a stored warning is an error here".into()));
            }
        }
        Ok(without_summary(&self.vetting.messages(self.fork.messages()?)?))
    }

    /// As `.incbin` makes it do, however that word is spelt in the source.
    pub fn has_read_file(&self) -> Option<Unrecordable> {
        let (file, _) = opened_files(&self.fork.accesses).next()?;
        Some(Unrecordable::because(file, "is read by the back end"))
    }

    fn go_on(&mut self, order: &Order, part: &str) -> Result<(), NoFork> {
        self.fork.resume(order)?;
        match self.fork.wait(|_| self.vetting.forked.work.action.label.job(part))? {
            Event::Ended(finished) => (self.reached, self.end) = (Reached::End, Some(finished)),
            _ if matches!(order, Order::Optimise) => self.reached = Reached::CodeGeneration,
            _ => {}
        }
        Ok(())
    }

    /// The answer is what LLVM has raised so far. It may be stored if that accounts for all that
    /// clang has printed, or might have printed for another source.
    pub fn with_complaints(&self, mut outcome: Outcome) -> Result<Outcome, NoFork> {
        let findings = &self.fork.findings;
        let printed = self.fork.messages()?;
        let rest = printed.get(self.said + findings.complaints_len as usize..).unwrap_or_default();
        let asks_for_remarks =
            self.vetting.forked.job.pass.cc1.options.iter().any(|option| option.name.begins("-R"));
        let is_all = without_colour(&without_summary(rest)).is_empty()
            && !asks_for_remarks
            && outcome.printed.messages.is_empty();
        let complaints: Option<Vec<&Complaint>> =
            findings.complaints.iter().map(Option::as_ref).collect();
        match complaints.filter(|_| is_all) {
            Some(complaints) if complaints.is_empty() => {}
            Some(complaints) => outcome.printed.answer = encode(&complaints)?,
            None => {
                outcome.unrecordable =
                    Some(Unrecordable("its messages depend on the source".into()))
            }
        }
        Ok(Outcome { unrecordable: self.has_read_file().or(outcome.unrecordable), ..outcome })
    }
}
