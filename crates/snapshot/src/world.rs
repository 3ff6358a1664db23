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

/// The machine's memory, or the least that a cgroup around this process allows.
pub(crate) fn memory() -> u64 {
    let machine = rustix::system::sysinfo();
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limit(Path::new("/sys/fs/cgroup"), &groups)
        .min(machine.totalram * u64::from(machine.mem_unit))
}

fn cgroup_limit(mount: &Path, groups: &str) -> u64 {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (top, files) = match controllers {
            "" => (mount.to_owned(), ["memory.max", "memory.high"]),
            "memory" => (mount.join("memory"), ["memory.limit_in_bytes"; 2]),
            _ => return None,
        };
        let files = Path::new(group)
            .ancestors()
            .flat_map(|group| files.map(|file| top.join(group).join(file)));
        files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
    });
    limits.min().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_counts_in_either_version() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("a/b/memory.max", "max\n"),
            ("a/memory.max", "900\n"),
            ("memory/memory.limit_in_bytes", "70\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, limit))
                .unwrap();
        }
        let limit = |groups| cgroup_limit(mount.path(), groups);
        assert_eq!(
            ["0::/a/b\n", "3:cpu:/a\n4:memory:/docker/x\n", "0::/other\n"].map(limit),
            [900, 70, u64::MAX]
        );
    }
}
