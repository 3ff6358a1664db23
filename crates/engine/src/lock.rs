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
            let mut waits: Vec<_> =
                holders.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
            let timeout = if holders.len() == names.len() { PATIENCE } else { RETRY };
            let _ = poll(&mut waits, Some(&timeout));
        }
        None
    }
}

fn attempt(name: Digest) -> Attempt {
    let user = rustix::process::geteuid();
    let try_name = |index: usize| -> Result<Option<Attempt>, Errno> {
        let name = format!("fatcc/{}/{name:.32}/{index}", user.as_raw());
        let address = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let mut sockets = locked(&SOCKETS);
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        match net::bind(&socket, &address) {
            Ok(()) => {
                net::listen(&socket, i32::MAX)?;
                sockets.push(socket.as_raw_fd());
                return Ok(Some(Attempt::Taken(Lock { socket: Some(socket) })));
            }
            Err(Errno::ADDRINUSE) => {}
            Err(error) => return Err(error),
        }
        if net::connect(&socket, &address).is_err() {
            return Ok(Some(Attempt::Busy(None)));
        }
        // A holder in another PID namespace has no credentials that can be read here.
        let ignored = net::sockopt::socket_peercred(&socket).is_ok_and(|holder| {
            holder.uid != user || is_suspended(holder.pid.as_raw_nonzero().get())
        });
        Ok((!ignored).then_some(Attempt::Busy(Some(socket))))
    };
    let first = (0..NAMES_PER_LOCK).find_map(|index| try_name(index).transpose());
    first.and_then(Result::ok).unwrap_or(Attempt::Taken(Lock { socket: None }))
}
