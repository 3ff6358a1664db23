//! A clang that is newer than any tested may ask for files or the time in ways that fatcc does not
//! see. Its results are stored only once a probe has shown otherwise.

use std::path::Path;

use fatcc_engine::{Entry, Key, Process, Work};
use fatcc_snapshot::{Access, Launcher, NoFork, Task};

use crate::bytes::words;
use crate::clang::Cc1;
use crate::explanation::topics;
use crate::toolchain::NEWEST_TESTED;

const PROBE: &[u8] =
    b"#if __has_include(\"/fatcc-absent.h\")\n#endif\n#include \"/dev/null\"\n__TIME__\n";

pub(super) fn check(work: &Work, launcher: &Launcher, cc1: &Cc1) -> Result<(), NoFork> {
    let Some(release) = cc1.release().filter(|&release| release > NEWEST_TESTED) else {
        return Ok(());
    };
    let (executor, key) =
        (work.lane.executor, Key::new("is observable").digest(work.action.tools.digest).finish());
    executor.journal.note(
        &work.action.label,
        topics::UNTESTED,
        format_args!("clang {release} is newer than any tested, so each shortcut is checked"),
    );
    if executor.cache().get::<()>(key).is_ok() {
        return Ok(());
    }
    let (source, mut task) = (Path::new("/fatcc/probe.c"), Task::new()?);
    task.add_file(source, PROBE)?;
    task.request.reports_accesses = true;
    let process = Process {
        args: words!["-cc1", "-E", source],
        stdin: None,
        ..work.process(&work.action.commands[0])
    };
    let mut fork = launcher.fork_tool(work, &process, task)?;
    fork.wait(|_| work.action.label.job("probe"))?;
    let kinds: [fn(&Access) -> bool; 4] = [
        |access| matches!(access, Access::Missed(path) if path == b"/fatcc-absent.h"),
        |access| matches!(access, Access::Opened(path, _) if path == b"/dev/null"),
        |access| matches!(access, Access::Folder(path, _) if path == b"/dev"),
        |access| matches!(access, Access::Clock),
    ];
    if !kinds.iter().all(|kind| fork.accesses.iter().any(kind)) {
        return Err(NoFork::Refused(format!("fatcc cannot see all that clang {release} reads")));
    }
    let _ = executor.cache().put(key, &mut Entry::of((), Vec::new()));
    Ok(())
}
