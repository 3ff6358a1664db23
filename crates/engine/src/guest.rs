//! Living in a program that has its own ideas about children: it may ignore them, reap them all,
//! or fork while a compile is under way.

#![allow(unsafe_code, reason = "the standard library has no such calls")]

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::io;

use crate::system::locked;
use crate::{lock, signals};

const STACK_LEN: usize = 1 << 20;

/// Runs `work`, which starts a process and waits for it, where its exit status cannot be lost.
///
/// If the program has set SIGCHLD to anything, `work` runs in a helper: a process that shares this
/// one's memory and files but has its own signal actions, and whose end raises no signal. This
/// thread is suspended meanwhile, which lends the helper its thread-local storage.
pub fn as_parent<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    extern "C" fn enter(task: *mut c_void) -> c_int {
        // SAFETY: `task` is the reference below, whose owner is suspended.
        unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            (*task.cast::<&mut dyn FnMut()>())();
        }
        0
    }

    let action = signals::action_for(libc::SIGCHLD);
    if action.sa_sigaction == libc::SIG_DFL && action.sa_flags & libc::SA_NOCLDWAIT == 0 {
        return work();
    }
    let (mut work, mut result) = (Some(work), None);
    let mut task = || result = work.take().map(|work| work());
    let mut task: &mut dyn FnMut() = &mut task;
    let mut stack = vec![0u128; STACK_LEN / size_of::<u128>()];
    // SAFETY: the stack and the task outlive the helper, since `clone` returns only once that has
    // ended. All signals are blocked in it, so none of the program's handlers runs there.
    unsafe {
        let [mut all, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::CLONE_FS;
        let helper =
            libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut task).cast());
        if helper > 0 {
            libc::waitpid(helper, std::ptr::null_mut(), libc::__WALL);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
    result.unwrap_or_else(|| Err(io::Error::other("cannot start a helper process")))
}

/// From now on a forked child finds the engine's mutexes free, and holds none of its parent's locks.
pub fn survive_forks() {
    type Guards = (Box<dyn std::any::Any>, std::sync::MutexGuard<'static, Vec<c_int>>);
    thread_local! {
        static HELD: RefCell<Option<Guards>> = const { RefCell::new(None) };
    }
    extern "C" fn before() {
        HELD.set(Some((Box::new(signals::freeze()), locked(&lock::SOCKETS))));
    }
    extern "C" fn in_parent() {
        HELD.take();
    }
    extern "C" fn in_child() {
        for socket in HELD.take().iter_mut().flat_map(|(_, sockets)| sockets.drain(..)) {
            // SAFETY: its owner is a thread that the child does not have.
            unsafe { libc::close(socket) };
        }
    }
    // SAFETY: the handlers only take and free mutexes, and close descriptors.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
