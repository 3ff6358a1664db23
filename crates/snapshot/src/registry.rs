//! Which snapshots are resident. Each has a file in the cache folder, and ends when that is gone.
//! The file's time says when the snapshot was last used.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use fatcc_engine::{Store, Tools, is_suspended, limits};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde::{Deserialize, Serialize};

/// The file of a snapshot that does not answer is left this long: it may be another container's.
const LONGEST_SILENCE: Duration = Duration::from_secs(3600);

/// The name of a snapshot's file and of its socket.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot(String);

pub struct Registry {
    folder: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Resident {
    /// What it is for, and what it has read.
    pub description: String,
    /// The memory that it does not share with the snapshot that it was forked from.
    pub bytes: u64,
    pub pid: i32,
}

impl Snapshot {
    pub(crate) fn socket(&self) -> String {
        format!("fatcc/snapshot/{}", self.0)
    }

    /// A connection, and the process at its other end, which is this user's.
    pub(crate) fn connect(&self) -> io::Result<(UnixStream, Pid)> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        net::connect(&socket, &SocketAddrUnix::new_abstract_name(self.socket().as_bytes())?)?;
        let peer = net::sockopt::socket_peercred(&socket)?;
        if peer.uid != rustix::process::geteuid() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let channel = UnixStream::from(socket);
        channel.set_nonblocking(false).map(|()| (channel, peer.pid))
    }
}

impl Registry {
    pub fn of(store: &Store) -> Self {
        Self { folder: store.root().join("snapshots") }
    }

    /// What all snapshots together may take.
    pub fn memory_limit() -> u64 {
        limits::memory() / 8
    }

    /// The most recently used first.
    pub fn residents(&self) -> Vec<Resident> {
        let entries =
            self.entries().into_iter().filter(|(_, snapshot, _)| snapshot.connect().is_ok());
        entries.filter_map(|(.., resident)| resident).collect()
    }

    /// Ends them all. Their forks go on.
    pub fn clear(&self) {
        self.entries().iter().for_each(|(_, snapshot, _)| self.end(snapshot));
    }

    /// The same, and waits a while until their processes no longer count against a limit.
    pub fn clear_and_wait(&self) {
        let pids: Vec<_> = self
            .entries()
            .iter()
            .filter_map(|(_, snapshot, _)| Some(snapshot.connect().ok()?.1))
            .collect();
        self.clear();
        let deadline = Instant::now() + Duration::from_secs(3);
        while pids.iter().any(|&pid| test_kill_process(pid).is_ok()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn end(&self, snapshot: &Snapshot) {
        let _ = snapshot.connect().map(|(_, pid)| kill_process(pid, Signal::KILL));
        let _ = fs::remove_file(self.path(snapshot));
    }

    /// One that has been stopped is ended, since nothing would ever end it.
    pub fn answers(&self, snapshot: &Snapshot) -> bool {
        let answers =
            snapshot.connect().is_ok_and(|(_, pid)| !is_suspended(pid.as_raw_nonzero().get()));
        if !answers {
            self.end(snapshot);
        }
        answers && self.path(snapshot).exists()
    }

    pub fn mark_used(&self, snapshot: &Snapshot) {
        let _ =
            File::open(self.path(snapshot)).and_then(|file| file.set_modified(SystemTime::now()));
    }

    pub(crate) fn path(&self, snapshot: &Snapshot) -> PathBuf {
        self.folder.join(&snapshot.0)
    }

    /// The name for a snapshot that is about to be made.
    pub(crate) fn reserve(&self) -> io::Result<Snapshot> {
        let snapshot = Snapshot(format!("{:.32}", Tools::unique().digest));
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        File::create_new(self.path(&snapshot))?;
        Ok(snapshot)
    }

    /// Describes a new snapshot, and ends the least recently used others until all fit in `limit`,
    /// and in an eighth of the processes that the user may have.
    pub(crate) fn admit(&self, new: &Snapshot, resident: &Resident, limit: u64) -> io::Result<()> {
        serde_json::to_writer(File::options().write(true).open(self.path(new))?, resident)?;
        let (mut total, mut count) = (resident.bytes, 1);
        for (used, snapshot, other) in
            self.entries().into_iter().filter(|(_, other, _)| other.0 != new.0)
        {
            match other.filter(|_| snapshot.connect().is_ok()) {
                Some(other) => {
                    (total, count) = (total + other.bytes, count + 1);
                    (total > limit || count > limits::tasks() / 8).then(|| self.end(&snapshot));
                }
                None if used.elapsed().is_ok_and(|age| age > LONGEST_SILENCE) => {
                    self.end(&snapshot)
                }
                None => {}
            }
        }
        Ok(())
    }

    fn entries(&self) -> Vec<(SystemTime, Snapshot, Option<Resident>)> {
        let describe = |file: fs::DirEntry| {
            let resident = serde_json::from_slice(&fs::read(file.path()).ok()?).ok();
            Some((
                file.metadata().ok()?.modified().ok()?,
                Snapshot(file.file_name().into_string().ok()?),
                resident,
            ))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(describe)
            .collect();
        entries.sort_by_key(|&(used, ..)| std::cmp::Reverse(used));
        entries
    }
}
