//! What a process inherits. A snapshot serves only commands that would pass on the same, so a fork
//! has its caller's rights, view of the files, priority, affinity and limits.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use fatcc_engine::{Digest, Key};

const INHERITED: [&str; 9] = [
    "Uid",
    "Gid",
    "Groups",
    "Umask",
    "Cap",
    "NoNewPrivs",
    "Seccomp",
    "Cpus_allowed",
    "Mems_allowed",
];
const NAMESPACES: [&str; 4] = ["mnt", "net", "pid", "user"];

pub(crate) fn digest() -> io::Result<Digest> {
    let own = Path::new("/proc/thread-self");
    let status = fs::read(own.join("status"))?;
    let lines = status.split(|&byte| byte == b'\n');
    let inherited =
        lines.filter(|line| INHERITED.iter().any(|name| line.starts_with(name.as_bytes())));
    let mut key = inherited.fold(Key::new("world"), Key::bytes);
    for file in ["limits", "cgroup", "oom_score_adj", "attr/current"] {
        key = key.bytes(&fs::read(own.join(file)).unwrap_or_default());
    }
    let namespaces =
        NAMESPACES.iter().filter_map(|name| fs::read_link(own.join("ns").join(name)).ok());
    let root = fs::metadata("/")?;
    let place = (root.dev(), root.ino(), rustix::process::getpriority_process(None)?, scheduling());
    Ok(key.texts(namespaces).text(format!("{place:?}")).finish())
}

/// The policies that `chrt` and `ionice` set.
#[allow(unsafe_code, reason = "no library has the second call")]
fn scheduling() -> (i32, i64) {
    const THIS_PROCESS: [i32; 2] = [1, 0];
    // SAFETY: both take numbers, and change nothing.
    unsafe {
        (
            libc::sched_getscheduler(0),
            libc::syscall(libc::SYS_ioprio_get, THIS_PROCESS[0], THIS_PROCESS[1]),
        )
    }
}
