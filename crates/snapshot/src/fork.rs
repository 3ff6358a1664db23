//! One process that the preloaded library runs for fatcc.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IoSlice, PipeWriter, Write};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use fatcc_engine::{
    Capture, Finished, JobName, Lane, Running, Supervised, Usage, is_suspended, locked,
};
use rustix::fs::{Mode, OFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use crate::protocol::{
    self, Access, Complaint, DESCRIPTORS, Order, Report, Request, Selection, Used,
};

/// How long a snapshot may take to fork.
const PATIENCE: Duration = Duration::from_secs(10);
/// How often to look whether a fork has been stopped.
const TICK: Duration = Duration::from_secs(1);

/// Why a job must be done in another way.
#[derive(Debug)]
pub enum NoFork {
    /// Nothing has run.
    Refused(String),
    /// A process has failed, or its result cannot be trusted.
    Lost(String),
}

/// What a fork is to do.
pub struct Task {
    pub request: Request,
    pub stdin: File,
    /// Takes its standard output, which is otherwise collected.
    pub stdout: Option<File>,
    pub bitcode: Option<File>,
    /// Where it works, if not in the working folder.
    pub folder: Option<PathBuf>,
    contents: Capture,
    contents_len: u64,
}

pub enum Event {
    /// It has become a snapshot, with this much memory of its own.
    Paused(u64),
    AtCheckpoint,
    /// With all that it has printed.
    Ended(Finished),
}

pub struct Fork<'a> {
    lane: &'a Lane<'a>,
    channel: BufReader<UnixStream>,
    /// The fork dies when this is closed, however fatcc ends.
    pub(crate) lifeline: Option<PipeWriter>,
    supervision: Option<(Supervised, Running<'a>)>,
    stdout: Capture,
    stderr: Capture,
    /// When the part of its work that has no record yet began, and its CPU time then.
    unrecorded: (SystemTime, Duration),
    /// In their order, if the request asks for them. Its own files are left out.
    pub accesses: Vec<Access>,
    pub findings: Findings,
}

/// What the library has seen in the tool.
#[derive(Default)]
pub struct Findings {
    /// The warnings and errors that LLVM has raised since the first checkpoint, shown or not.
    /// `None` for one that cannot be repeated.
    pub complaints: Vec<Option<Complaint>>,
    /// How many bytes clang has printed for those.
    pub complaints_len: u64,
    /// Those of the watched words that the preprocessor has made, if that can be told.
    pub composed: Option<Vec<Vec<u8>>>,
    pub alike_versions: Vec<u32>,
    pub are_equal: bool,
    pub use_orders: Vec<u128>,
}

impl Task {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            request: Request::default(),
            stdin: File::open("/dev/null")?,
            stdout: None,
            bitcode: None,
            folder: None,
            contents: Capture::new()?,
            contents_len: 0,
        })
    }

    /// Adds a file that exists only for the fork.
    pub fn add_file(&mut self, path: &Path, text: &[u8]) -> io::Result<()> {
        let place = self.add_contents(text)?;
        self.request.files.push((path.as_os_str().as_bytes().into(), place));
        Ok(())
    }

    /// The place of `text` in what the fork is sent.
    pub fn add_contents(&mut self, text: &[u8]) -> io::Result<Range<u64>> {
        self.contents.0.write_all(text)?;
        self.contents_len += text.len() as u64;
        Ok(self.contents_len - text.len() as u64..self.contents_len)
    }
}

impl<'a> Fork<'a> {
    /// Sends `task` to whatever is at the other end of `channel`, and waits until that has begun.
    pub(crate) fn begin(
        lane: &'a Lane<'a>,
        channel: UnixStream,
        task: &Task,
    ) -> Result<Self, NoFork> {
        channel.set_read_timeout(Some(TICK)).and(channel.set_write_timeout(Some(PATIENCE)))?;
        let (lifeline_end, lifeline) = io::pipe()?;
        let (stdout, stderr) = (Capture::new()?, Capture::new()?);
        let folder = rustix::fs::open(
            task.folder.as_deref().unwrap_or(".".as_ref()),
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        )
        .map_err(io::Error::from)?;
        let [output, bitcode] =
            [&task.stdout, &task.bitcode].map(|file| file.as_ref().unwrap_or(&stdout.0).as_fd());
        let descriptors: [_; DESCRIPTORS] = [
            folder.as_fd(),
            task.stdin.as_fd(),
            output,
            stderr.0.as_fd(),
            lifeline_end.as_fd(),
            task.contents.0.as_fd(),
            bitcode,
        ];
        let needs_survey = task.request.source.is_some() || !task.request.unseen.is_empty();
        let unrecorded = (SystemTime::now(), Duration::ZERO);
        send_descriptors(&channel, needs_survey.into(), &descriptors)?;
        send(&channel, &task.request)?;

        let (channel, lifeline) = (BufReader::new(channel), Some(lifeline));
        let mut fork = Self {
            lane,
            channel,
            lifeline,
            supervision: None,
            stdout,
            stderr,
            unrecorded,
            accesses: Vec::new(),
            findings: Findings::default(),
        };
        match fork.report()? {
            Report::Started { pid } => {
                fork.supervision = Some((Supervised::adopt(pid)?, lane.turn.running(pid)))
            }
            Report::Refused(why) => return Err(NoFork::Refused(why)),
            other => return Err(NoFork::Lost(format!("it began with {other:?}"))),
        }
        Ok(fork)
    }

    /// Waits for the next event, and records the work up to it under the name that `name` gives it.
    pub fn wait(&mut self, name: impl Fn(&Event) -> JobName) -> Result<Event, NoFork> {
        let (event, used) = loop {
            match self.report()? {
                Report::Accessed(access) => self.accesses.push(access),
                Report::Complained(complaint, len) => {
                    self.findings.complaints.push(complaint);
                    self.findings.complaints_len += len;
                }
                Report::Composed(words) => self.findings.composed = Some(words),
                Report::AlikeVersions(versions) => self.findings.alike_versions = versions,
                Report::UseOrders(digests) => self.findings.use_orders = digests,
                Report::Compared(are_equal) => self.findings.are_equal = are_equal,
                Report::Paused(used, bytes) => break (Event::Paused(bytes), used),
                Report::AtCheckpoint(used) => break (Event::AtCheckpoint, used),
                Report::Ended(used, code @ (0 | 1)) => {
                    let (stdout, stderr) = (self.stdout.contents()?, self.messages()?);
                    self.disown();
                    let status = ExitStatus::from_raw(code << 8);
                    break (
                        Event::Ended(Finished { status, stdout, stderr, ..Finished::default() }),
                        used,
                    );
                }
                _ => return Err(NoFork::Lost("the tool crashed".into())),
            }
        };
        let Used { cpu_microseconds, peak_bytes } = used;
        let ((start, cpu_before), cpu) = (self.unrecorded, Duration::from_micros(cpu_microseconds));
        self.lane.record(
            name(&event),
            start,
            Usage { cpu: cpu.saturating_sub(cpu_before), memory: peak_bytes, is_fork: true },
        );
        self.unrecorded.1 = cpu;
        Ok(event)
    }

    /// Lets it go on from its checkpoint.
    pub fn resume(&mut self, order: &Order) -> io::Result<()> {
        self.lane.take_slot()?;
        self.unrecorded.0 = SystemTime::now();
        send(self.channel.get_ref(), order)
    }

    /// For while it waits before code generation.
    pub fn forker(&self) -> io::Result<Forker> {
        Ok(Forker(Mutex::new(self.channel.get_ref().try_clone()?)))
    }

    /// What it has written to its standard error so far.
    pub fn messages(&self) -> io::Result<Vec<u8>> {
        self.stderr.contents()
    }

    /// Its process ID. From now on no signal to fatcc and no failure of another job stops it.
    pub(crate) fn disown(&mut self) -> i32 {
        self.supervision.take().map_or(0, |(process, _)| process.pid())
    }

    fn pid(&self) -> Option<i32> {
        self.supervision.as_ref().map(|(process, _)| process.pid())
    }

    fn report(&mut self) -> Result<Report, NoFork> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.channel.fill_buf() {
                Ok([]) => {
                    return Err(NoFork::Lost(
                        "the process was killed, or cannot be preloaded".into(),
                    ));
                }
                Ok(_) => return Ok(protocol::receive(&mut self.channel)?),
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                    ) => {}
                Err(error) => return Err(error.into()),
            }
            if self.pid().map_or(Instant::now() > deadline, is_suspended) {
                return Err(NoFork::Lost("the process was stopped".into()));
            }
        }
    }
}

/// Makes forks of a tool that waits before code generation, from any thread.
pub struct Forker(Mutex<UnixStream>);

impl Forker {
    pub fn fork<'a>(
        &self,
        lane: &'a Lane<'a>,
        selection: Selection,
        task: &Task,
    ) -> Result<Fork<'a>, NoFork> {
        lane.take_slot()?;
        let ((channel, other_end), parent) = (UnixStream::pair()?, locked(&self.0));
        send(&parent, &Order::Fork(selection))?;
        send_descriptors(&parent, 0, &[other_end.as_fd()])?;
        drop((parent, other_end));
        Fork::begin(lane, channel, task)
    }
}

fn send(channel: &UnixStream, message: &impl serde::Serialize) -> io::Result<()> {
    let mut bytes = Vec::new();
    protocol::frame(&mut bytes, message)?;
    protocol::send(channel, &bytes)
}

/// They travel with one byte.
fn send_descriptors(channel: &UnixStream, byte: u8, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    Ok(sendmsg(channel, &[IoSlice::new(&[byte])], &mut control, SendFlags::NOSIGNAL).map(drop)?)
}

impl Access {
    pub fn lies_in(&self, folder: &Path) -> bool {
        match self {
            Self::Opened(path, _)
            | Self::Examined(path, _)
            | Self::Folder(path, _)
            | Self::Missed(path) => {
                Path::new(std::ffi::OsStr::from_bytes(path)).starts_with(folder)
            }
            Self::Clock => false,
        }
    }
}

impl From<io::Error> for NoFork {
    fn from(error: io::Error) -> Self {
        Self::Lost(error.to_string())
    }
}

impl From<NoFork> for io::Error {
    fn from(failure: NoFork) -> Self {
        Self::other(failure.to_string())
    }
}

impl fmt::Display for NoFork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused(why) | Self::Lost(why)) = self;
        f.write_str(why)
    }
}
