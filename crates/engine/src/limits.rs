//! How much memory, and how many processes and open files, the system allows.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A cgroup's controller, and the files with its limit in versions 2 and 1.
type Controller = (&'static str, [&'static [&'static str]; 2]);

const MEMORY: Controller = ("memory", [&["memory.max", "memory.high"], &["memory.limit_in_bytes"]]);
const TASKS: Controller = ("pids", [&["pids.max"]; 2]);

/// The machine's memory, or the least that a cgroup around this process allows.
pub fn memory() -> u64 {
    static LIMIT: LazyLock<u64> = LazyLock::new(|| {
        let machine = rustix::system::sysinfo();
        own_cgroup_limit(MEMORY).min(machine.totalram * u64::from(machine.mem_unit))
    });
    *LIMIT
}

/// What other programs leave of the machine's memory just now.
pub(crate) fn available_memory() -> u64 {
    let figures = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let kilobytes = figures.lines().find_map(|line| {
        line.strip_prefix("MemAvailable:")?.strip_suffix("kB")?.trim().parse::<u64>().ok()
    });
    kilobytes.map_or(u64::MAX, |kilobytes| kilobytes << 10)
}

/// The most processes and threads of this user, or of this cgroup.
pub fn tasks() -> u64 {
    static LIMIT: LazyLock<u64> = LazyLock::new(|| {
        own_cgroup_limit(TASKS).min(getrlimit(Resource::Nproc).current.unwrap_or(u64::MAX))
    });
    *LIMIT
}

pub(crate) fn open_files() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Raises the limit on open files as far as it goes.
pub fn allow_many_open_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Whether the cause may be a lack of processes, open files or memory.
pub fn is_shortage(error: &io::Error) -> bool {
    [libc::EAGAIN, libc::EMFILE, libc::ENOMEM]
        .iter()
        .any(|&code| io::Error::from_raw_os_error(code).kind() == error.kind())
}

fn own_cgroup_limit(controller: Controller) -> u64 {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limit(Path::new("/sys/fs/cgroup"), &groups, controller)
}

fn cgroup_limit(mount: &Path, groups: &str, (name, [unified, separate]): Controller) -> u64 {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (top, files) = match controllers {
            "" => (mount.to_owned(), unified),
            _ if controllers == name => (mount.join(name), separate),
            _ => return None,
        };
        let folders = Path::new(group).ancestors().map(|group| top.join(group));
        let files = folders.flat_map(|folder| files.iter().map(move |file| folder.join(file)));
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
        let limit = |groups| cgroup_limit(mount.path(), groups, MEMORY);
        assert_eq!(
            ["0::/a/b\n", "3:cpu:/a\n4:memory:/docker/x\n", "0::/other\n"].map(limit),
            [900, 70, u64::MAX]
        );
    }
}
