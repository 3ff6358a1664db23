//! Has a fork of the waiting tool generate the code of some kernels. It has the very settings and
//! the very module that the tool would have gone on with.

use std::fs::File;
use std::io;

use fatcc_engine::{Action, ActionInput, Digest, JobName, Lane, Plainly};
use fatcc_ir::{Kernel, PRIVATE_NAME};
use fatcc_snapshot::{Event, Forker, Order, Selection, Task};

use crate::explanation::KERNEL_BATCH;
use crate::messages::{without_colour, without_summary};
use crate::pass::disguise::Disguise;

/// Where lld is told to leave its object, in its working folder. clang writes to its standard output.
pub(in crate::pass) const LLD_OBJECT: &str = "object";

/// What is known of the tool that waits.
pub(in crate::pass) struct Tool<'a> {
    /// Stands for it and its options.
    pub identity: Digest,
    /// It is put on all that the tool writes.
    pub disguise: &'a Disguise,
    /// The action, but for its input, that generates code from bitcode on a worker.
    pub on_worker: Option<Action>,
    /// Whether it gives each function a section.
    pub has_function_sections: bool,
}

pub(in crate::pass) struct Generator<'a> {
    pub forker: Forker,
    pub subject: &'a str,
    pub tool: Tool<'a>,
    pub hides_private: bool,
}

impl Generator<'_> {
    /// `set_apart` is for [`Selection`].
    pub(super) fn object(
        &self,
        lane: &Lane,
        kernels: &[&Kernel],
        set_apart: Vec<Vec<u8>>,
    ) -> io::Result<Vec<u8>> {
        let (folder, mut task) = (lane.executor.scratch_folder()?, Task::new()?);
        let output = folder.join(LLD_OBJECT);
        (task.stdout, task.bitcode) =
            (Some(File::create(&output)?), Some(File::create(folder.join("bitcode"))?));
        task.folder = Some(folder.clone());
        let selection = Selection {
            kernels: kernels.iter().map(|kernel| kernel.name.clone()).collect(),
            set_apart,
            private_name: self.hides_private.then(|| PRIVATE_NAME.into()),
        };
        let mut fork = self.forker.fork(lane, selection, &task)?;
        let name = |stage| {
            JobName::new(self.subject, stage).with(format_args!("for {} kernels", kernels.len()))
        };
        fork.wait(|_| name("cutting"))?;

        let (succeeded, messages) = if let Some(action) = &self.tool.on_worker {
            fork.resume(&Order::Write)?;
            fork.wait(|_| name("cutting"))?;
            drop(fork);
            let bitcode = self.tool.disguise.put_on(fs_err::read(folder.join("bitcode"))?)?;
            let outcome = lane.run(
                &Action {
                    inputs: vec![ActionInput::of_bytes("bitcode", bitcode)],
                    ..action.clone()
                },
                &Plainly,
            )?;
            if let (Some(object), []) = (outcome.outputs.first(), &outcome.printed.messages[..]) {
                return fs_err::read(object.path());
            }
            (false, Vec::new())
        } else {
            fork.resume(&Order::Finish)?;
            let Event::Ended(finished) = fork.wait(|_| name(KERNEL_BATCH))? else {
                return Err(io::Error::other("the tool has not ended"));
            };
            (finished.status.success() && fork.findings.complaints.is_empty(), finished.stderr)
        };
        if !succeeded || !without_colour(&without_summary(&messages)).is_empty() {
            return Err(io::Error::other(fatbin::Error::Unsupported(
                "generating its code raises a message".into(),
            )));
        }
        self.tool.disguise.put_on(fs_err::read(output)?)
    }
}
