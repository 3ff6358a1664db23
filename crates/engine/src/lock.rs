//! Locks between the processes of one user.
//!
//! A lock is a name in Linux's abstract socket namespace. It needs no writable folder, leaves no
//! file behind, and is freed however its holder ends. A waiter connects to the name and wakes when
//! the connection is dropped, so it can wait for whichever of several locks comes free first.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Mutex;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::digest::Digest;
use crate::signals::is_suspended;
use crate::system::locked;

/// A holder that is suspended, or is another user, is passed over by moving to the next name.
const NAMES_PER_LOCK: usize = 8;
/// How often a waiter looks whether a holder has been suspended.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
/// How soon to try again when a lock is taken but its holder could not be reached.
const RETRY: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

/// Held until dropped. These locks only save work, so where sockets are refused, all are granted.
pub struct Lock {
    socket: Option<OwnedFd>,
}

/// The sockets of the locks that this process holds, which a forked child must close.
pub(crate) static SOCKETS: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

impl Drop for Lock {
    fn drop(&mut self) {
        let mut sockets = locked(&SOCKETS);
        if let Some(socket) = self.socket.take() {
            sockets.retain(|&other| other != socket.as_raw_fd());
        }
    }
}

enum Attempt {
    Taken(Lock),
    /// With a connection that ends when the holder lets go.
    Busy(Option<OwnedFd>),
}

impl Lock {
    pub fn try_take(name: Digest) -> Option<Self> {
        match attempt(name) {
            Attempt::Taken(lock) => Some(lock),
            Attempt::Busy(_) => None,
        }
    }

    /// Whether somebody has it, as far as can be told without taking it.
    pub(crate) fn is_held(name: Digest) -> bool {
        let held = || Some(holder(new_socket().ok()?, &address(name, 0).ok()?)?.is_some());
        held() == Some(true)
    }

    /// Waits until somebody lets go of one of these, or for a short while.
    pub(crate) fn wait_for_release(names: &[Digest]) {
        let connection = |&name: &Digest| holder(new_socket().ok()?, &address(name, 0).ok()?)?;
        let holders: Vec<OwnedFd> = names.iter().filter_map(connection).collect();
        wait_for_end(&holders, holders.len() == names.len());
    }

    /// Waits for any one of these locks.
    pub fn take_any(names: &[Digest]) -> Self {
        Self::take_any_unless(names, || false).unwrap_or(Self { socket: None })
    }

    /// The same, but asks a few times a second whether to give up.
    pub(crate) fn take_any_unless(names: &[Digest], gives_up: impl Fn() -> bool) -> Option<Self> {
        while !gives_up() {
            let mut holders = Vec::new();
            for &name in names {
                match attempt(name) {
                    Attempt::Taken(lock) => return Some(lock),
                    Attempt::Busy(connection) => holders.extend(connection),
                }
            }
            wait_for_end(&holders, holders.len() == names.len());
        }
        None
    }
}

fn wait_for_end(connections: &[OwnedFd], are_all: bool) {
    let mut waits: Vec<_> = connections.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let _ = poll(&mut waits, Some(if are_all { &PATIENCE } else { &RETRY }));
}

fn address(name: Digest, index: usize) -> Result<SocketAddrUnix, Errno> {
    let name = format!("fatcc/{}/{name:.32}/{index}", rustix::process::geteuid().as_raw());
    SocketAddrUnix::new_abstract_name(name.as_bytes())
}

fn new_socket() -> Result<OwnedFd, Errno> {
    net::socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
        None,
    )
}

/// `None` if nobody answers. Otherwise the connection, unless the holder is to be passed over.
fn holder(socket: OwnedFd, address: &SocketAddrUnix) -> Option<Option<OwnedFd>> {
    net::connect(&socket, address).ok()?;
    // A holder in another PID namespace has no credentials that can be read here.
    let ignored = net::sockopt::socket_peercred(&socket).is_ok_and(|holder| {
        holder.uid != rustix::process::geteuid() || is_suspended(holder.pid.as_raw_nonzero().get())
    });
    Some((!ignored).then_some(socket))
}

fn attempt(name: Digest) -> Attempt {
    let try_name = |index: usize| -> Result<Option<Attempt>, Errno> {
        let (address, mut sockets) = (address(name, index)?, locked(&SOCKETS));
        let socket = new_socket()?;
        match net::bind(&socket, &address) {
            Ok(()) => {
                net::listen(&socket, i32::MAX)?;
                sockets.push(socket.as_raw_fd());
                Ok(Some(Attempt::Taken(Lock { socket: Some(socket) })))
            }
            Err(Errno::ADDRINUSE) => Ok(holder(socket, &address)
                .map_or(Some(None), |counts| counts.map(Some))
                .map(Attempt::Busy)),
            Err(error) => Err(error),
        }
    };
    let first = (0..NAMES_PER_LOCK).find_map(|index| try_name(index).transpose());
    first.and_then(Result::ok).unwrap_or(Attempt::Taken(Lock { socket: None }))
}
