//! Compiles that must come from a snapshot, and the snapshots that they leave.

use rustix::process::Pid;

use super::{Cmd, Project, Run};

/// Options for one GPU, and sources that use `gpu.h`.
pub const ONE: &str = "-nogpuinc -nogpulib -O2 --offload-arch=gfx906";

impl Project {
    /// Checks that fatcc has clang's verdict and object, and every byte of the messages that plain
    /// runs of clang's passes give.
    #[track_caller]
    pub fn agrees(&self, args: &str) -> Run {
        self.agrees_with(args, |command| command)
    }

    #[track_caller]
    pub fn agrees_with(&self, args: &str, prepare: impl Fn(Cmd) -> Cmd) -> Run {
        let args = format!("-cuid=test {args} -c -o k.o");
        let _ = std::fs::remove_file(self.path("k.o"));
        let object = || std::fs::read(self.path("k.o")).ok();
        let (clangs, expected) = (self.clang(&args).run(), object());
        let plain = self.fatcc(&args).env("FATCC_CACHE", "0").run();
        // The bundler has objcopy lay out a relocatable object, so that is compared part by part.
        let is_relocatable = args.contains("-fgpu-rdc");
        let expected = if is_relocatable { object() } else { expected };
        let _ = std::fs::remove_file(self.path("k.o"));
        let verified =
            self.fatcc(&args).env("FATCC_VERIFY", if is_relocatable { "1" } else { "0" });
        let run = prepare(verified).explained().run();
        let is_message =
            |line: &&str| !line.starts_with("fatcc: ") || line.starts_with("fatcc: note");
        let messages: String = run.stderr.split_inclusive('\n').filter(is_message).collect();
        assert_eq!(run.code, clangs.code, "{args}\n{}\n{}", run.stderr, clangs.stderr);
        assert_eq!(messages, plain.stderr, "{args}\n{}", run.stderr);
        assert!(object() == expected, "not clang's object: {args}\n{}", run.stderr);
        run
    }

    /// Those that have read headers.
    pub fn snapshots(&self) -> Vec<Pid> {
        let stats = self.fatcc("cache stats --json").ok().json();
        let all = stats["snapshots"].as_array().unwrap().iter();
        let of_headers = all.filter(|one| one["description"].as_str().unwrap().contains("up to"));
        of_headers.map(|one| Pid::from_raw(one["pid"].as_i64().unwrap() as i32).unwrap()).collect()
    }
}

impl Run {
    /// Checks that the device's pass came from a snapshot that had read `header`, and ran once.
    #[track_caller]
    pub fn forked_after(&self, header: &str) -> &Self {
        let mut lines = self.stderr.lines().filter(|line| !line.contains("[host]"));
        let used = lines.rfind(|line| line.contains("snapshot: used up to"));
        assert!(
            used.is_some_and(|line| line.contains(&format!("{header}: "))),
            "{header}\n{}",
            self.stderr
        );
        self.counts("from the text", 0)
    }
}

pub fn is_running(pid: Pid) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero()));
    status.is_ok_and(|status| !status.contains(") Z "))
}
