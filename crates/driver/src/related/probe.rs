//! Confirms, once for each toolchain, that two GPUs are as alike as the lists say. AMD's builds of
//! LLVM differ from upstream's.

use std::fs::File;

use std::path::Path;

use fatcc_engine::{Action, Lane, Outcome, Plainly, Process, Reach, Tools, Work};
use fatcc_snapshot::{Checkpoint, Event, LIBRARY_PATH, Launcher, NoFork, Order, Task};

use super::classes::{Gpu, Stage};
use crate::bytes::{Word, joined, replace, words};
use crate::clang;

const TRIPLE: &str = "amdgcn-amd-amdhsa";
const SOURCE: &str = "__attribute__((global)) void probe(float *x, int n) {
    __attribute__((shared)) float part[64];
    part[__builtin_amdgcn_workitem_id_x()] = x[n];
    __builtin_amdgcn_s_barrier();
    for (int i = 0; i < n; i++) x[i] = x[i] * part[i] + 1 / part[n];
}";

pub(crate) struct Prober<'a> {
    pub lane: &'a Lane<'a>,
    pub launcher: &'a Launcher,
    pub clang: &'a Path,
    pub tools: &'a Tools,
}

impl Prober<'_> {
    /// The GPU that does this stage for all of its class, or else `gpu` itself.
    pub fn head(&self, gpu: Gpu, stage: Stage) -> Gpu {
        let head = gpu.class(stage)[0];
        if head == gpu {
            return gpu;
        }
        let (subject, args) = (
            format!("{} and {}", gpu.name, head.name),
            words![gpu.name, head.name, format!("{stage:?}")],
        );
        let action = Action {
            tools: self.tools.clone(),
            reach: Reach::Local,
            ..clang::action(subject, "probe", self.clang, args)
        };
        let recipe = |work: &Work| {
            let difference = self.difference(work, [gpu, head], stage)?;
            Ok(Outcome::answering(difference.unwrap_or_default().into()))
        };
        let outcome =
            self.lane.peek(&action, &Plainly).map_or_else(|| self.lane.run(&action, &recipe), Ok);
        let why = match outcome {
            Ok(outcome) if outcome.printed.answer.is_empty() => return head,
            Ok(outcome) => {
                format!("this clang gives them other {}", outcome.printed.answer.escape_ascii())
            }
            Err(error) => error.to_string(),
        };
        self.lane
            .executor
            .journal
            .explain(&action.label, format_args!("they share nothing: {why}"));
        gpu
    }

    fn difference(
        &self,
        work: &Work,
        [gpu, head]: [Gpu; 2],
        stage: Stage,
    ) -> Result<Option<&'static str>, NoFork> {
        let source = work.folder.join("probe.hip");
        fs_err::write(&source, SOURCE)?;
        let process = |gpu: Gpu, action: &[&str]| {
            let mut args = words![
                "-cc1",
                "-triple",
                TRIPLE,
                "-target-cpu",
                gpu.name,
                "-fcuda-is-device",
                "-cuid=0",
                "-O3"
            ];
            args.extend(
                action.iter().map(Into::into).chain(words!["-o", "-", "-x", "hip", source]),
            );
            Process { args, leading_args: 1, ..work.process(&work.action.commands[0]) }
        };
        let output = |gpu: Gpu, action: &[&str]| {
            let finished = self.launcher.run_tool(work, process(gpu, action))?;
            finished
                .status
                .success()
                .then_some(finished.stdout)
                .ok_or(NoFork::Lost("clang refuses the probe".into()))
        };
        let is_same = |action: &str| -> Result<bool, NoFork> {
            let renamed = fatbin::rename::processor(&output(gpu, &[action])?, gpu.name, head.name);
            Ok(renamed.ok() == Some(output(head, &[action])?))
        };
        let macros =
            replace(&output(gpu, &["-E", "-dM"])?, gpu.name.as_bytes(), head.name.as_bytes());
        Ok(if macros != output(head, &["-E", "-dM"])? {
            Some("macros")
        } else if !is_same("-emit-llvm-bc")? {
            Some("IR")
        } else if stage == Stage::CodeGeneration && !is_same("-emit-obj")? {
            Some("code")
        } else {
            let order = Order::Compare {
                processors: [gpu, head].map(|gpu| gpu.name.into()),
                features: stage.ignored_features().into(),
            };
            (!self.ask(work, process(gpu, &["-emit-obj"]), &source, gpu.release, &order)?)
                .then_some("features")
        })
    }

    /// Gives the order to a clang at its checkpoint.
    fn ask(
        &self,
        work: &Work,
        mut process: Process,
        source: &Path,
        release: u32,
        order: &Order,
    ) -> Result<bool, NoFork> {
        let mut task = Task::new()?;
        process.args.push(joined("-fpass-plugin=", LIBRARY_PATH));
        task.request.plugin_version = Some(clang::plugin_version(Some(release)));
        task.request.checkpoint = Some(Checkpoint {
            input: source.bytes().into(),
            triple: TRIPLE.into(),
            ..Checkpoint::default()
        });
        task.bitcode = Some(File::create(work.folder.join("bitcode"))?);
        let mut fork = self.launcher.fork_tool(work, &process, task)?;
        if let Event::AtCheckpoint = fork.wait(|_| work.job_name(&process))? {
            fork.resume(order)?;
            fork.wait(|_| work.job_name(&process))?;
        }
        Ok(fork.findings.are_equal)
    }
}
