//! The request that this process is carrying out.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSliceMut, Read, Seek, SeekFrom};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Component, Path};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::protocol::{self, Access, DESCRIPTORS, Order, Report, Request, StandIn, Used};
use crate::survey::{STAND_IN_TIME, Survey};
use crate::{composed, server, stand_in};

const F_SETSIG: i32 = 10;
/// Accesses are sent in batches of this many bytes.
const BATCH: usize = 16 << 10;

static JOB: Mutex<Option<Job>> = Mutex::new(None);
static PLUGIN_VERSION: AtomicU32 = AtomicU32::new(1);

/// The CPU time that the snapshot has spent on making this fork.
pub static INHERITED_MICROSECONDS: AtomicU64 = AtomicU64::new(0);

pub struct Job {
    pub request: Request,
    pub lifeline: OwnedFd,
    pub main_file: MainFile,
    channel: UnixStream,
    contents: File,
    pub bitcode: File,
    unsent: Vec<u8>,
}

/// What is known of the stand-in for it, if clang was started with one.
#[derive(Clone, Default)]
pub struct MainFile {
    pub stand_in: Option<StandIn>,
    /// From when clang opens it until it maps it.
    pub descriptor: Option<RawFd>,
    pub buffer: Range<usize>,
}

/// `None` while this process is a snapshot, or is itself at work on the job.
pub fn current() -> MutexGuard<'static, Option<Job>> {
    JOB.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn plugin_version() -> u32 {
    PLUGIN_VERSION.load(Ordering::Relaxed)
}

/// Reads a request and makes this process the one that it asks for.
pub fn begin(
    channel: UnixStream,
    mut main_file: MainFile,
    survey: Option<&Survey>,
) -> io::Result<()> {
    let [folder, stdin, stdout, stderr, lifeline, contents, bitcode] =
        receive_descriptors(&channel)?;
    die_with(&lifeline)?;
    let mut request: Request = protocol::receive(&channel)?;
    rustix::process::fchdir(folder)?;
    rustix::stdio::dup2_stdin(stdin)?;
    rustix::stdio::dup2_stdout(stdout)?;
    rustix::stdio::dup2_stderr(stderr)?;
    main_file.stand_in = request.stand_in.take().or(main_file.stand_in);
    request.plugin_version.inspect(|&version| PLUGIN_VERSION.store(version, Ordering::Relaxed));

    let (contents, bitcode, unsent) =
        (contents.into(), bitcode.into(), Vec::with_capacity(2 * BATCH));
    let mut job = Job { request, lifeline, main_file, channel, contents, bitcode, unsent };
    if let Err(why) = job.prepare(survey) {
        job.report(&Report::Refused(why));
        leave(0);
    }
    job.report(&Report::Started { pid: std::process::id() as i32 });
    *current() = Some(job);
    Ok(())
}

fn receive_descriptors<const N: usize>(channel: &UnixStream) -> io::Result<[OwnedFd; N]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let received: Vec<OwnedFd> = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    received.try_into().map_err(|_| io::ErrorKind::InvalidData.into())
}

/// Has the kernel kill this process when the other end of `pipe` is closed.
fn die_with(pipe: &OwnedFd) -> io::Result<()> {
    let settings = [
        (libc::F_SETOWN, std::process::id() as i32),
        (F_SETSIG, libc::SIGKILL),
        (libc::F_SETFL, libc::O_ASYNC),
    ];
    // SAFETY: each command takes a number.
    let is_armed = settings
        .iter()
        .all(|&(command, value)| unsafe { libc::fcntl(pipe.as_raw_fd(), command, value) } == 0);
    match poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&Timespec::default()))? {
        0 if is_armed => Ok(()),
        _ => Err(io::ErrorKind::BrokenPipe.into()),
    }
}

impl Job {
    fn prepare(&self, survey: Option<&Survey>) -> Result<(), String> {
        let Request { unseen, source, .. } = &self.request;
        match survey {
            Some(survey) => {
                stand_in::check_unseen(survey, unseen)?;
                Ok(source
                    .iter()
                    .try_for_each(|source| stand_in::replace(survey, source, &self.contents))?)
            }
            None if unseen.is_empty() && source.is_none() => Ok(()),
            None => Err("clang's memory cannot be surveyed".into()),
        }
    }

    pub fn report(&mut self, report: &Report) {
        let may_wait = matches!(report, Report::Accessed(_)) && self.unsent.len() < BATCH;
        protocol::frame(&mut self.unsent, report).unwrap_or_else(|_| leave(1));
        if !may_wait {
            protocol::send(&self.channel, &self.unsent).unwrap_or_else(|_| leave(1));
            self.unsent.clear();
        }
    }

    pub fn next_order(&mut self) -> Order {
        protocol::receive(&self.channel).unwrap_or_else(|_| leave(0))
    }

    /// Says whether this is now the fork, and the job the one that has come for that.
    pub fn fork(&mut self) -> io::Result<bool> {
        let [channel] = receive_descriptors(&self.channel)?;
        server::check_one_thread()?;
        server::on_child_end(libc::SIG_IGN);
        if server::fork()?.is_some() {
            return Ok(false);
        }
        INHERITED_MICROSECONDS.store(0, Ordering::Relaxed);
        begin(channel.into(), MainFile::default(), None).unwrap_or_else(|_| leave(1));
        *self = current().take().unwrap_or_else(|| leave(1));
        Ok(true)
    }

    pub fn note(&mut self, access: Access) {
        if self.request.reports_accesses {
            self.report(&Report::Accessed(access));
        }
    }

    /// A descriptor of the request's file at `path`, if it has one there.
    pub fn open_own(&mut self, path: &[u8]) -> Option<RawFd> {
        let wanted = parts(path);
        let (_, place) = self.request.files.iter().find(|(own, _)| parts(own) == wanted)?;
        let is_stand_in = path.ends_with(protocol::STAND_IN_FILLER.as_bytes());
        let copy = || -> io::Result<File> {
            let mut file = File::from(memfd_create("fatcc", MemfdFlags::CLOEXEC)?);
            (&self.contents).seek(SeekFrom::Start(place.start))?;
            io::copy(&mut (&self.contents).take(place.end - place.start), &mut file)?;
            if is_stand_in {
                file.set_modified(UNIX_EPOCH + Duration::from_secs(STAND_IN_TIME as u64))?;
            }
            file.rewind().map(|()| file)
        };
        let descriptor = copy().unwrap_or_else(|_| leave(1)).into_raw_fd();
        if is_stand_in {
            self.main_file.descriptor = Some(descriptor);
        }
        Some(descriptor)
    }

    /// Whether `path` is a folder above one of the request's files.
    pub fn has_folder(&self, path: &[u8]) -> bool {
        let folder = parts(path);
        self.request.files.iter().any(|(own, _)| parts(own).starts_with(&folder))
    }
}

/// Without `.` and `..`, as in clang's overlays.
fn parts(path: &[u8]) -> Vec<Component<'_>> {
    let mut parts = Vec::with_capacity(path.len() / 2 + 2);
    for part in Path::new(OsStr::from_bytes(path)).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if matches!(parts.last(), Some(Component::Normal(_))) => {
                parts.truncate(parts.len() - 1)
            }
            part => parts.push(part),
        }
    }
    parts
}

/// Runs `work` with the job set aside, so that what it asks of the system is not taken for the tool's.
pub fn aside(work: impl FnOnce(&mut Job)) {
    let Some(mut job) = current().take() else { return };
    work(&mut job);
    *current() = Some(job);
}

/// Tells fatcc that the tool has ended. It need not wait until the kernel has freed all that memory.
pub fn end(code: i32) -> ! {
    if let Some(mut job) = { JOB.try_lock().ok().and_then(|mut job| job.take()) } {
        composed::report(&mut job);
        job.report(&Report::Ended(used(), code));
    }
    leave(code)
}

pub fn leave(code: i32) -> ! {
    loop {
        // SAFETY: it takes a number, and does not return.
        unsafe { libc::syscall(libc::SYS_exit_group, code) };
    }
}

pub fn used() -> Used {
    // SAFETY: all zeros is a valid `rusage`, and the call only fills it in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let microseconds = |time: libc::timeval| (time.tv_sec * 1_000_000 + time.tv_usec) as u64;
    Used {
        cpu_microseconds: microseconds(usage.ru_utime)
            + microseconds(usage.ru_stime)
            + INHERITED_MICROSECONDS.load(Ordering::Relaxed),
        peak_bytes: usage.ru_maxrss as u64 * 1024,
    }
}
