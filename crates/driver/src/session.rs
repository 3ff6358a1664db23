//! Sets up and ends one command. Only the ways in hold a session; they hand on the parts that
//! the rest needs.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use fatcc_engine::{Action, Executor, Options, Outcome, Remote, SlotPool};
use fatcc_snapshot::Lifetime;

use crate::args::is_linkers_input;

use crate::clang::{self, Planned};
use crate::console::Console;
use crate::error::{Error, Result};
use crate::explanation::topics::LEFT_TO_CLANG;
use crate::pass::{Passes, SnapshotPolicy};
use crate::plan::{self, Declined, Graph, Pass};
use crate::settings::Settings;
use crate::toolchain::Compiler;

/// For a launcher that is about to become `program`, to which fatcc has nothing to add.
pub fn note_unchanged(settings: &Settings, program: &Path, args: &[OsString], reason: &str) {
    let is_source = |(before, arg): &(&OsString, &OsString)| {
        !["-o", "-MF", "-MT", "-include"].iter().any(|option| before == option)
            && !is_linkers_input(arg.as_ref())
            && Path::new(arg).is_file()
    };
    let none = OsString::new();
    // A question or a link is no part of what fatcc could have compiled.
    let Some((_, source)) = [&none].into_iter().chain(args).zip(args).filter(is_source).last()
    else {
        return;
    };
    let subject = source.display().to_string();
    let session = Session::new(settings, SlotPool::Serial, None, None);
    session.left_to_clang(&subject, &reason.into());
    session.finish(&format!("{} {subject}", program.display()));
}

pub(crate) struct Session {
    pub executor: Executor,
    pub console: Arc<Console>,
    pub passes: Passes,
    pub verify: bool,
}

impl Session {
    /// `job_limit` and `colour` are what the command line asks for.
    pub fn new(
        settings: &Settings,
        pool: SlotPool,
        job_limit: Option<NonZero<usize>>,
        colour: Option<bool>,
    ) -> Self {
        Self::with(
            settings,
            pool,
            job_limit,
            Console::printing(settings, colour),
            Lifetime::UntilIdle,
        )
    }

    fn with(
        settings: &Settings,
        pool: SlotPool,
        job_limit: Option<NonZero<usize>>,
        console: Console,
        lifetime: Lifetime,
    ) -> Self {
        let console = Arc::new(console);
        let executor = Executor::new(Options {
            store: match settings.cache {
                true => settings.open_store().map_err(|error| error.to_string()),
                false => Err("the cache is off".into()),
            },
            server: settings.server.clone(),
            pool,
            job_limit: job_limit.into_iter().chain(settings.jobs).min(),
            memory_limit: settings.memory,
            listener: console.clone(),
            trace: settings.trace.clone(),
        });
        let passes = Passes::new(SnapshotPolicy {
            holds_headers: settings.snapshots,
            lifetime: if settings.snapshots { lifetime } else { Lifetime::ThisProcess },
            memory_limit: settings.snapshot_memory,
        });
        Self { executor, console, passes, verify: settings.verify }
    }

    /// Does `work` without printing, and returns its result and its messages.
    pub fn quietly<T>(name: &str, work: impl FnOnce(&Self) -> Result<T>) -> (Option<T>, String) {
        let mut log = String::new();
        let result = Settings::from_environment().and_then(|settings| {
            let session = Self::with(
                &settings,
                SlotPool::Machine,
                None,
                Console::logging(&settings),
                Lifetime::ThisProcess,
            );
            let result = work(&session);
            session.executor.journal.with_events(|events| session.console.explain_files(events));
            log += &String::from_utf8_lossy(&session.console.take_log());
            let _ = session.executor.finish(name);
            result
        });
        if let Some(error) =
            result.as_ref().err().filter(|error| !matches!(error, Error::Reported(_)))
        {
            log += &format!("error: {error}\n");
            log.extend(error.remedy().map(|remedy| format!("hint: {remedy}\n")));
        }
        (result.ok(), log)
    }

    /// Runs an action and prints its messages. It is an error if the action fails.
    pub fn run_aloud(&self, action: &Action) -> Result<Outcome> {
        let outcome = self.executor.run(action)?;
        self.console.print(&outcome.printed.messages);
        Error::unless_success(&action.label.to_string(), outcome.status).map(|()| outcome)
    }

    /// The plan of a command that is one pass. `refusal` puts into words why it is something else.
    pub fn plan_one_pass(
        &self,
        subject: &str,
        clang: &Compiler,
        args: &[OsString],
        refusal: impl FnOnce(Declined) -> Error,
    ) -> Result<Planned<Pass>> {
        let recognise = |listing: &_| plan::plan(listing, clang.version);
        let Some(Planned { plan, tools }) =
            clang::planned(&self.executor, subject, clang, args, recognise)?
        else {
            let (messages, error) = clang::refusal(&self.executor, clang, args);
            self.console.print(&messages);
            return Err(error);
        };
        let plan = plan.inspect(|graph| self.console.print(&graph.messages));
        Ok(Planned { plan: plan.and_then(Graph::into_only_pass).map_err(refusal)?, tools })
    }

    pub fn left_to_clang(&self, subject: &str, reason: &Declined) {
        self.executor.journal.count(LEFT_TO_CLANG, &reason.to_string());
        self.executor.journal.explain(subject, format_args!("left to clang: {reason}"));
        self.executor.journal.note_quietly(subject, LEFT_TO_CLANG, reason);
    }

    /// Explains a command that has ended, and saves its record, its statistics and its timeline.
    pub fn finish(self, command_name: &str) {
        self.executor.journal.with_events(|events| self.console.explain_files(events));
        self.executor.log(command_name);
        self.finish_unrecorded(command_name);
    }

    /// For a command that is no part of a build.
    pub fn finish_unrecorded(self, command_name: &str) {
        let warn =
            |text: String| self.console.print(format!("fatcc: warning: {text}\n").as_bytes());
        if let Some(fault) = self.executor.remote().and_then(Remote::warning) {
            warn(format!("going on without the remote {fault}"));
        }
        if let Err(error) = self.executor.finish(command_name) {
            warn(format!("cannot write FATCC_TRACE: {error}"));
        }
    }
}
