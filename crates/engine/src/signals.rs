//! What must be undone if a signal ends the process: children and temporary files.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::system::locked;

/// How long children get to tidy up after themselves.
const GRACE: Duration = Duration::from_millis(500);

/// Set in the handler itself: Ctrl-C reaches the children too, and their deaths must not be
/// reported as failures.
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static CHILDREN: Mutex<Vec<i32>> = Mutex::new(Vec::new());
static TEMPORARIES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static SLOTS_HELD: AtomicUsize = AtomicUsize::new(0);

/// From now on SIGINT, SIGTERM and SIGHUP stop all children, return their jobserver tokens and
/// remove all temporary files before they end the process.
pub fn clean_up_on_signals() -> io::Result<()> {
    let signals: Vec<_> =
        [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&s| !is_ignored(s)).collect();
    let mut arrivals = signal_hook::iterator::Signals::new(&signals)?;
    for signal in signals {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    // With a handler, a write past `ulimit -f` fails like one to a full disk.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    std::thread::Builder::new().spawn(move || arrivals.forever().for_each(end_by)).map(drop)
}

/// As under `nohup`.
fn is_ignored(signal: i32) -> bool {
    action_for(signal).sa_sigaction == libc::SIG_IGN
}

#[allow(unsafe_code)]
pub(crate) fn action_for(signal: i32) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    }
}

/// Keeps other threads from starting children and making temporary files, until it is dropped.
pub(crate) fn freeze() -> impl Sized + 'static {
    (locked(&CHILDREN), locked(&TEMPORARIES))
}

fn end_by(signal: i32) {
    INTERRUPTED.store(true, Ordering::SeqCst);
    for stop in [Signal::TERM, Signal::KILL] {
        let victims = with_descendants(locked(&CHILDREN).clone());
        for pid in victims.iter().copied().filter_map(Pid::from_raw) {
            let _ = kill_process(pid, stop);
        }
        let alive = |&pid: &i32| process_status(pid).is_some_and(|status| status.state != 'Z');
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline
            && (SLOTS_HELD.load(Ordering::SeqCst) > 0 || victims.iter().any(alive))
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    // The lock is kept, so that no thread makes another.
    let temporaries = locked(&TEMPORARIES);
    temporaries.iter().for_each(|path| remove(path));
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal);
}

pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::SeqCst)
}

/// After a signal, waits for the thread that is ending the process.
pub(crate) fn halt_if_interrupted() {
    while is_interrupted() {
        std::thread::park();
    }
}

/// Makes a signal wait until this is dropped. A thread that gives one up after a signal halts.
pub(crate) struct HeldSlot(());

impl HeldSlot {
    pub fn new() -> Self {
        SLOTS_HELD.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for HeldSlot {
    fn drop(&mut self) {
        SLOTS_HELD.fetch_sub(1, Ordering::SeqCst);
        halt_if_interrupted();
    }
}

/// A process that a signal to this one stops, for as long as this lasts.
pub struct Supervised(i32);

impl Supervised {
    /// The caller waits for the child.
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        Self::with(|| Ok(command.spawn()?.id() as i32))
    }

    /// For a process that works for this one, but is another's child.
    pub fn adopt(pid: i32) -> io::Result<Self> {
        Self::with(|| Ok(pid))
    }

    fn with(start: impl FnOnce() -> io::Result<i32>) -> io::Result<Self> {
        let mut children = locked(&CHILDREN);
        if is_interrupted() {
            return Err(io::Error::other("interrupted"));
        }
        start().inspect(|&pid| children.push(pid)).map(Self)
    }

    pub fn pid(&self) -> i32 {
        self.0
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        locked(&CHILDREN).retain(|&other| other != self.0);
    }
}

/// A file or folder that is removed when this is dropped or a signal arrives.
pub struct Temporary(PathBuf);

impl Temporary {
    const FILE_PREFIX: &str = ".fatcc-";

    /// Whether [`file_in`](Self::file_in) may have made it.
    pub(crate) fn is_one(path: &Path) -> bool {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(Self::FILE_PREFIX.as_bytes()))
    }

    pub fn folder_in(parent: &Path) -> io::Result<Self> {
        let mut temporaries = locked(&TEMPORARIES);
        let mut builder = tempfile::Builder::new();
        let path = builder
            .prefix("fatcc-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?
            .keep();
        temporaries.push(path.clone());
        Ok(Self(path))
    }

    /// `mode` is narrowed by the umask.
    pub fn file_in(folder: &Path, mode: u32) -> io::Result<(Self, File)> {
        let mut temporaries = locked(&TEMPORARIES);
        let create = |path: &Path| {
            use std::os::unix::fs::OpenOptionsExt;
            File::options().read(true).write(true).create_new(true).mode(mode).open(path)
        };
        let (file, path) =
            tempfile::Builder::new().prefix(Self::FILE_PREFIX).make_in(folder, create)?.keep()?;
        temporaries.push(path.clone());
        Ok((Self(path), file))
    }

    pub(crate) fn adopt(path: &Path) -> Self {
        locked(&TEMPORARIES).push(path.into());
        Self(path.into())
    }

    pub(crate) fn keep(mut self) {
        let kept = std::mem::take(&mut self.0);
        locked(&TEMPORARIES).retain(|path| *path != kept);
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove(&self.0);
        locked(&TEMPORARIES).retain(|path| *path != self.0);
    }
}

fn remove(path: &Path) {
    if fs::remove_file(path).is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
        // Another thread may be putting a last file into the folder.
        let _ = (0..10).find(|_| fs::remove_dir_all(path).is_ok());
    }
}

pub fn is_suspended(pid: i32) -> bool {
    process_status(pid).is_some_and(|status| status.state == 'T')
}

struct ProcessStatus {
    state: char,
    parent: i32,
}

fn process_status(pid: i32) -> Option<ProcessStatus> {
    let text = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let mut fields = text.rsplit_once(')')?.1.split_whitespace();
    Some(ProcessStatus {
        state: fields.next()?.chars().next()?,
        parent: fields.next()?.parse().ok()?,
    })
}

/// clang's driver does not pass a signal on to its own children. A process group would reach
/// them, but would take them out of the reach of the terminal's Ctrl-Z.
fn with_descendants(mut pids: Vec<i32>) -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let parents: Vec<(i32, i32)> =
        all.filter_map(|pid| Some((pid, process_status(pid)?.parent))).collect();
    let mut next = 0;
    while let Some(&ancestor) = pids.get(next) {
        pids.extend(parents.iter().filter(|&&(_, parent)| parent == ancestor).map(|&(pid, _)| pid));
        next += 1;
    }
    pids
}
