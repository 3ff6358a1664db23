//! A folder to build in, and commands that run there.

mod binaries;
mod farm;
mod run;
mod snapshots;
mod toolchain;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use self::binaries::*;
pub use self::farm::Farm;
pub use self::run::{Cmd, Run};
pub use self::snapshots::{ONE, is_running};
pub use self::toolchain::{Toolchain, toolchain};

pub const FATCC: &str = env!("CARGO_BIN_EXE_fatcc");

/// Options for sources that use `gpu.h` in place of HIP's headers, and compile twenty times as fast.
pub const BARE: &str = "-nogpuinc -nogpulib -O2 --offload-arch=gfx906 --offload-arch=gfx1030";

pub const OLD_HIP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/support/old_hip");

const GPU_H: &str = r#"#pragma once
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __constant__ __attribute__((constant))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, struct ihipStream_t *);
extern "C" int hipConfigureCall(dim3, dim3, unsigned long, struct ihipStream_t *);
"#;

/// A source that includes `gpu.h`, then has `before`, then a kernel that stores `value`.
pub fn kernel(before: &str, value: &str) -> String {
    format!(
        "#include \"gpu.h\"\n{before}\nextern \"C\" __global__ void store(int *out) {{ *out = {value}; }}\n"
    )
}

/// A kernel whose optimiser warns.
pub const LOOP_THAT_WARNS: &str = "__global__ void walk(int *p) {\n#pragma unroll\nfor (int i = 0; p[i]; i++) p[i] = p[p[i]]; }\n";

/// Enough instructions to be cut, of a kind that takes little time to generate. `EDITED` changes one kernel.
pub const BALLAST: &str = "template <int N> __device__ __attribute__((always_inline)) void work() {
    #pragma unroll
    for (int i = 0; i < 2400; i++) __builtin_amdgcn_s_sleep(N), __builtin_amdgcn_s_sleep(0), __builtin_amdgcn_s_sleep(1); }
template <int N> __global__ void plain(int *p) { *p = N == EDITED; work<N>(); }
#define KERNEL(n) template __global__ void plain<n>(int *);
";

/// A kernel and its launch, with HIP's own headers.
pub const SAXPY: &str = r#"#include <hip/hip_runtime.h>
extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + sinf(y[i]);
}
void launch(int n, float a, const float *x, float *y) { saxpy<<<n / 256 + 1, 256>>>(n, a, x, y); }
"#;

pub struct Project {
    root: tempfile::TempDir,
}

impl Project {
    /// With `gpu.h`, and a `k.hip` that uses it.
    pub fn new() -> Self {
        let project = Self { root: tempfile::tempdir().unwrap() };
        fs::create_dir(project.outside("tmp")).unwrap();
        project.write("gpu.h", GPU_H).write("k.hip", kernel("", "1"));
        project
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.outside("work").join(name)
    }

    /// A place beside the working folder: `cache`, `tmp` or `home`.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.place(name), contents).unwrap();
        self
    }

    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        // A file that this process has open for writing cannot be run by another test's child.
        self.write("script.txt", format!("#!/bin/sh\n{body}\n"));
        self.command("cp").arg("script.txt").arg(self.place(name)).ok();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self.path(name)
    }

    pub fn link(&self, name: &str, target: impl AsRef<Path>) -> PathBuf {
        let _ = fs::remove_file(self.path(name));
        std::os::unix::fs::symlink(target, self.place(name)).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(&name))
            .unwrap_or_else(|error| panic!("{}: {error}", name.as_ref().display()))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.read(name)).into_owned()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// A command with none of the caller's variables. `TEST_CLANG` chooses the clang for all tests.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        let command = Cmd::new(program, &self.path(""));
        match std::env::var_os("TEST_CLANG") {
            Some(clang) => command.env("FATCC_CLANG", clang).env("CPATH", OLD_HIP),
            None => command,
        }
        .env("HOME", self.outside("home"))
        .env("TMPDIR", self.outside("tmp"))
        .env("FATCC_CACHE_DIR", self.outside("cache"))
    }

    /// `args` are split at spaces.
    pub fn fatcc(&self, args: &str) -> Cmd {
        self.command(FATCC).args(args)
    }

    /// Runs a line of words, the first of which is the program.
    pub fn run(&self, line: &str) -> Run {
        let (program, args) = line.split_once(' ').unwrap_or((line, ""));
        self.command(if self.has(program) { self.path(program) } else { program.into() })
            .args(args)
            .ok()
    }

    pub fn clang(&self, args: &str) -> Cmd {
        toolchain().clang(self).args(args)
    }

    /// Compiles with both, and checks that the objects are equal. fatcc's is `k.o`.
    #[track_caller]
    pub fn same_as_clang(&self, args: &str) -> Run {
        self.same_as_clang_with(args, |command| command)
    }

    #[track_caller]
    pub fn same_as_clang_with(&self, args: &str, prepare: impl Fn(Cmd) -> Cmd) -> Run {
        let args = format!("{args} -cuid=test -c -o k.o");
        prepare(self.clang(&args)).ok();
        let expected = self.read("k.o");
        fs::remove_file(self.path("k.o")).unwrap();
        let run = prepare(self.fatcc(&args)).explained().ok();
        assert!(
            self.read("k.o") == expected,
            "not clang's object: {args}\n{:.400}\n{}",
            self.text("k.hip"),
            run.stderr
        );
        run
    }

    /// Makes `runtime.o`, with which a program saves the fat binaries that it registers.
    pub fn with_runtime(self) -> Self {
        self.write("runtime.c", include_str!("runtime.c")).run("gcc -fPIC -c runtime.c");
        self
    }

    /// Runs a program that was linked with `runtime.o`, and returns its fat binaries.
    pub fn registered(&self, program: &str) -> Vec<Vec<u8>> {
        self.run(program);
        let names =
            (0..).map(|index| format!("registered-{index}")).take_while(|name| self.has(name));
        names.map(|name| (self.read(&name), fs::remove_file(self.path(name)).unwrap()).0).collect()
    }

    /// The kernels that the runtime would find for `gpu` in such a program.
    pub fn kernels_for(&self, program: &str, gpu: &str) -> Vec<String> {
        let bundles = self.registered(program);
        let codes = bundles.iter().filter_map(|bundle| runtimes_choice(bundle, gpu));
        let mut kernels: Vec<_> = codes.flat_map(|code| kernels_of(&code)).collect();
        kernels.sort();
        kernels
    }

    /// fatcc under another name.
    pub fn called(&self, name: &str, args: &str) -> Cmd {
        self.command(self.link(&format!("names/{name}"), FATCC)).args(args)
    }

    pub fn assert_tmp_is_empty(&self) {
        assert_eq!(files_under(&self.outside("tmp")), [] as [PathBuf; 0]);
        assert_eq!(fs::read_dir(self.outside("tmp")).unwrap().count(), 0);
    }

    fn place(&self, name: impl AsRef<Path>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let expand = |entry: fs::DirEntry| match entry.file_type().unwrap().is_dir() {
        true => files_under(&entry.path()),
        false => vec![entry.path()],
    };
    let mut files: Vec<_> = entries.flat_map(expand).collect();
    files.sort();
    files
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Waits until fatcc trusts the status of the files written so far.
pub fn let_files_age() {
    std::thread::sleep(Duration::from_millis(2100));
}

/// A source with enough bitcode to be worth a worker's time.
pub fn heavy_kernel(seed: u32) -> String {
    let steps = (1..2500).map(|step| format!("; ((volatile int *)out)[{step}] *= {step}"));
    kernel("", &format!("{seed}{}", steps.collect::<String>()))
}

/// A source with a kernel called `name`, which stores `value`.
pub fn named_kernel(name: &str, before: &str, value: &str) -> String {
    kernel(before, value).replace("store(", &format!("{name}("))
}
