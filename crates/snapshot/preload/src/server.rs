//! Life as a snapshot: waiting for requests, and forking for each.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{RecvFlags, recv, sockopt};

use crate::job::{self, Job, MainFile};
use crate::memory::Memory;
use crate::protocol::{Pause, Report};
use crate::survey::Survey;

const LONGEST_IDLE: Duration = Duration::from_secs(600);
/// How often a snapshot looks at its registration, and how long it waits for a request's first byte.
const TICK: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Frees a newly started tool from the build that has started it, and takes the first request,
/// which waits at standard output.
pub fn detach() -> io::Result<()> {
    if fork()?.is_some() {
        job::leave(0);
    }
    rustix::process::setsid()?;
    let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let inherited: Vec<i32> =
        names.filter_map(|name| name.to_str()?.parse().ok()).filter(|&number| number > 2).collect();
    // SAFETY: the tool has not begun, so no descriptor has an owner yet. All zeros is an empty set.
    let channel = unsafe {
        for descriptor in inherited {
            libc::close(descriptor);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        UnixStream::from_raw_fd(libc::fcntl(1, libc::F_DUPFD_CLOEXEC, 3))
    };

    job::begin(channel, MainFile::default(), None)
}

/// Returns in each fork, and never in the snapshot. The tool's frames start at `stack_top`.
#[inline(never)]
pub fn serve(mut job: Job, pause: Pause, stack_top: usize) -> io::Result<()> {
    check_one_thread()?;
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&pause.socket)?)?;
    let nothing = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&nothing)?;
    rustix::stdio::dup2_stderr(nothing)?;
    rustix::process::chdir("/")?;
    if !pause.is_tied {
        // SAFETY: the command takes a number.
        unsafe { libc::fcntl(job.lifeline.as_raw_fd(), libc::F_SETFL, 0) };
    }
    job.report(&Report::Paused(job::used(), private_bytes()?));
    let (main_file, lifeline) =
        (job.main_file.clone(), pause.is_tied.then(|| job.lifeline.try_clone()));
    drop(job);

    let mut registration = Registration::new(pause.registration);
    let (mut survey, mut accounted) = (None, job::used().cpu_microseconds);
    on_child_end(libc::SIG_IGN);
    loop {
        let is_asked = poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&TICK)) == Ok(1);
        registration.leave_if_lapsed();
        let Some((channel, needs_survey)) = is_asked.then(|| accept(&listener)).flatten() else {
            continue;
        };
        if let (true, None, Some(stand_in)) = (needs_survey, &survey, &main_file.stand_in) {
            survey =
                Some(Survey::of(Memory::of_tool(stack_top)?, main_file.buffer.clone(), stand_in));
        }
        let before = std::mem::replace(&mut accounted, job::used().cpu_microseconds);
        if let Ok(None) = fork() {
            job::INHERITED_MICROSECONDS.store(accounted - before, Ordering::Relaxed);
            on_child_end(libc::SIG_DFL);
            drop((listener, lifeline));
            return job::begin(channel, main_file, survey.as_ref().filter(|_| needs_survey));
        }
    }
}

/// A connection from this user, and whether its request needs the survey.
fn accept(listener: &UnixListener) -> Option<(UnixStream, bool)> {
    let (channel, _) = listener.accept().ok()?;
    let is_ours = sockopt::socket_peercred(&channel).ok()?.uid == rustix::process::geteuid();
    (is_ours && poll(&mut [PollFd::new(&channel, PollFlags::IN)], Some(&TICK)) == Ok(1))
        .then_some(())?;
    let mut first = [0];
    let (len, _) = recv(&channel, &mut first, RecvFlags::PEEK).ok()?;
    (len == 1).then_some((channel, first == [1]))
}

struct Registration {
    path: PathBuf,
    /// The file's time, and when that was first seen. Its own clock may be a file server's.
    touched: (i64, Instant),
}

impl Registration {
    fn new(path: Vec<u8>) -> Self {
        Self { path: OsString::from_vec(path).into(), touched: (0, Instant::now()) }
    }

    fn leave_if_lapsed(&mut self) {
        let Ok(status) = rustix::fs::stat(&self.path) else { job::leave(0) };
        if status.st_mtime != self.touched.0 {
            self.touched = (status.st_mtime, Instant::now());
        } else if self.touched.1.elapsed() > LONGEST_IDLE {
            let _ = fs::remove_file(&self.path);
            job::leave(0);
        }
    }
}

/// A fork would have none of the other threads, and their locks for ever.
pub fn check_one_thread() -> io::Result<()> {
    (fs::read_dir("/proc/self/task")?.count() == 1)
        .then_some(())
        .ok_or(io::ErrorKind::Unsupported.into())
}

/// The child's ID, or `None` in the child.
pub fn fork() -> io::Result<Option<i32>> {
    // SAFETY: the process has one thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        child => Ok(Some(child)),
    }
}

pub fn on_child_end(action: libc::sighandler_t) {
    // SAFETY: the action is one of the kernel's own.
    unsafe { libc::signal(libc::SIGCHLD, action) };
}

fn private_bytes() -> io::Result<u64> {
    let summary = fs::read_to_string("/proc/self/smaps_rollup")?;
    let kilobytes = summary.lines().find_map(|line| {
        line.strip_prefix("Private_Dirty:")?.strip_suffix("kB")?.trim().parse::<u64>().ok()
    });
    Ok(kilobytes.unwrap_or_default() << 10)
}
