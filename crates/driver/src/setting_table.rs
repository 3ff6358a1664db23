//! Every setting, as data. `fatcc config`, the config file's keys, the man page and docs/settings.md come from it.

pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    /// This and the effect are Markdown, with nothing but `code` in it.
    pub default: &'static str,
    pub effect: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// In the config file, it starts from the file's folder.
    Path,
    /// Its value is never printed.
    Secret,
}

use Kind::{Path, Secret, Text};

const fn row(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    effect: &'static str,
) -> Setting {
    Setting { name, kind, default, effect }
}

#[rustfmt::skip]
pub const GROUPS: [(&str, &[Setting]); 5] = [
    ("The cache, jobs and explanations", &[
        row("FATCC_CACHE", Text, "`1`", "`0` turns the cache off"),
        row("FATCC_CACHE_DIR", Path, "`$XDG_CACHE_HOME/fatcc`, or `~/.cache/fatcc`", "The cache's folder. Others must not be able to write to it"),
        row("FATCC_CACHE_SIZE", Text, "`10G`", "The cache's limit, such as `500M`"),
        row("FATCC_SNAPSHOTS", Text, "`1`", "`0` compiles without snapshots, and leaves none behind"),
        row("FATCC_SNAPSHOT_MEMORY", Text, "an eighth of the memory", "What all snapshots together may take, such as `4G`"),
        row("FATCC_JOBS", Text, "none", "The most compilers that one fatcc runs at a time"),
        row("FATCC_MEMORY", Text, "seven eighths of the memory", "What jobs that run side by side may take together, such as `16G`"),
        row("FATCC_EXPLAIN", Text, "`0`", "`1` prints a line for each file, and `2` one for each job"),
        row("FATCC_VERIFY", Text, "`0`", "`1` also runs plain clang, and fails if that gives something else"),
        row("FATCC_TRACE", Path, "none", "A file to which each fatcc adds its timeline, in Chrome's trace format"),
    ]),
    ("A team's cache, or a build farm", &[
        row("FATCC_REMOTE", Text, "none", "`file:FOLDER`, `grpc://HOST:PORT`, `grpcs://HOST:PORT` or `unix:PATH`"),
        row("FATCC_REMOTE_MODE", Text, "`read`", "`read`, `write` or `execute`. Each includes those before it"),
        row("FATCC_REMOTE_SIZE", Text, "`10G`", "The limit of a shared folder"),
        row("FATCC_REMOTE_INSTANCE", Text, "none", "The server's instance name"),
        row("FATCC_REMOTE_PLATFORM", Text, "none", "The workers' properties: `NAME=VALUE,NAME=VALUE`"),
        row("FATCC_REMOTE_HEADERS", Secret, "none", "Headers, in the same form: `authorization=Bearer TOKEN`. They are never printed or stored"),
        row("FATCC_REMOTE_CA", Path, "the system's", "The PEM file of the authority to trust"),
        row("FATCC_REMOTE_CERT", Path, "none", "The client's certificate, as a PEM file"),
        row("FATCC_REMOTE_KEY", Path, "none", "The PEM file with its key"),
        row("FATCC_REMOTE_TIMEOUT", Text, "`5`", "Seconds to wait for an answer. A server must also keep up 128 KiB/s"),
        row("FATCC_REMOTE_PATIENCE", Text, "`60`", "Seconds for a worker to take a job. It may then run for as long again, and once more for each MB of bitcode"),
    ]),
    ("The toolchain", &[
        row("FATCC_CLANG", Text, "found", "The clang to use: a path, or a name on `PATH`"),
        row("HIP_CLANG_PATH", Path, "found", "The folder of the clang to use"),
        row("ROCM_PATH", Path, "found", "The prefix of the HIP installation"),
        row("HIP_PATH", Path, "`ROCM_PATH`", "The prefix of HIP's headers, if they are apart"),
        row("HIP_DEVICE_LIB_PATH", Path, "found", "Folders of device libraries"),
        row("HIP_PLATFORM", Text, "by the targets, else `amd`", "`nvidia` builds for NVIDIA's GPUs"),
        row("CUDA_PATH", Path, "found", "The CUDA toolkit"),
        row("CUDA_HOME", Path, "found", "The same, where `CUDA_PATH` is not set"),
    ]),
    ("Compiling at run time", &[
        row("FATCC_RTC_BUILTINS", Path, "made when needed", "A builtins header for libhiprtc"),
        row("HIPRTC_COMPILE_OPTIONS_APPEND", Text, "none", "Options to add to each compile"),
        row("HIPRTC_LINK_OPTIONS_APPEND", Text, "none", "Options to add to each link"),
    ]),
    ("hipcc's, which have no effect when fatcc stands in for clang", &[
        row("HCC_AMDGPU_TARGET", Text, "the machine's GPUs", "The targets, if the command names none"),
        row("HIP_COMPILE_CXX_AS_HIP", Text, "`1`", "`0` compiles C++ files as plain C++"),
        row("HIPCC_COMPILE_FLAGS_APPEND", Text, "none", "Arguments to add to a command that compiles"),
        row("HIPCC_LINK_FLAGS_APPEND", Text, "none", "Arguments to add to a command that links"),
        row("HIPCC_VERBOSE", Text, "`0`", "The sum of 1 (prints the command), 2 (paths) and 4 (arguments)"),
        row("DEVICE_LIB_PATH", Path, "found", "The folder of the device libraries"),
        row("HIP_LIB_PATH", Path, "found", "The folder of the runtime"),
        row("HIP_CLANG_HCC_COMPAT_MODE", Text, "`0`", "`1` defines `__HIP_HCC_COMPAT_MODE__`"),
    ]),
];

pub fn all() -> impl Iterator<Item = &'static Setting> {
    GROUPS.iter().flat_map(|(_, settings)| *settings)
}

impl Setting {
    /// Its name in the config file, if it can stand there.
    pub fn key(&self) -> Option<String> {
        self.name.strip_prefix("FATCC_").map(str::to_ascii_lowercase)
    }
}
