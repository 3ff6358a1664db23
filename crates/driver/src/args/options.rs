//! The driver options that fatcc must recognise: those it acts on, and those whose value is the
//! next argument and must not be taken for an input. All others go to clang as they are.

use std::ffi::{OsStr, OsString};

use super::Mode;
use crate::bytes::{Word, contains, joined, os};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// `-c`
    Flag,
    /// `-std=c++17`
    Joined,
    /// `-Xclang value`
    Separate,
    /// `-ofile` or `-o file`
    JoinedOrSeparate,
    /// `-Xarch_host value`
    JoinedAndSeparate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Goes to every run of clang.
    General,
    /// Matters only to the link.
    Linker,
    Stops(Mode),
    /// Leaves out the host pass, and so the link.
    DeviceOnly,
    HostOnly,
    BothSides,
    Output,
    Language,
    AddTargets,
    RemoveTargets,
    /// `-MD` and `-M` list system headers too; `-MMD` and `-MM` do not.
    Dependencies {
        system: bool,
        only: bool,
    },
    DependencyFile,
    DependencyTarget {
        quoted: bool,
    },
    PhonyTargets,
    MissingHeadersAreGenerated,
    Compress(bool),
    CompressionLevel,
    Jobs,
    DryRun,
    Relocatable(bool),
    /// Names the CUDA toolkit, in a layout that clang may not know.
    Toolkit,
    /// hipcc has it, and clang does not.
    Hipccs,
    /// clang's driver does something of its own for this option, which its plan does not show.
    NeedsDriver,
    /// Asks clang about itself, even if there are inputs.
    Query,
}

use Kind::*;
use Shape::*;

#[rustfmt::skip]
const OPTIONS: &[(Kind, Shape, &[&str])] = &[
    (Stops(Mode::Object), Flag, &["-c", "--compile"]),
    (Stops(Mode::Assembly), Flag, &["-S", "--assemble"]),
    (Stops(Mode::Check), Flag, &["-fsyntax-only", "--analyze", "-emit-ast", "--precompile"]),
    (Stops(Mode::Preprocess), Flag, &["-E", "--preprocess"]),
    (DeviceOnly, Flag, &["--genco", "--cuda-device-only", "--offload-device-only"]),
    (HostOnly, Flag, &["--cuda-host-only", "--offload-host-only"]),
    (BothSides, Flag, &["--cuda-compile-host-device", "--offload-host-device"]),
    (Output, JoinedOrSeparate, &["-o"]),
    (Output, Joined, &["--output="]),
    (Output, Separate, &["--output"]),
    (Language, JoinedOrSeparate, &["-x"]),
    (Language, Joined, &["--language="]),
    (Language, Separate, &["--language"]),
    (AddTargets, Joined, &["--offload-arch=", "--cuda-gpu-arch=", "--amdgpu-target="]),
    (AddTargets, Separate, &["--offload-arch"]),
    (RemoveTargets, Joined, &["--no-offload-arch=", "--no-cuda-gpu-arch="]),
    (Dependencies { system: true, only: true }, Flag, &["-M", "--dependencies"]),
    (Dependencies { system: false, only: true }, Flag, &["-MM", "--user-dependencies"]),
    (Dependencies { system: true, only: false }, Flag, &["-MD", "--write-dependencies"]),
    (Dependencies { system: false, only: false }, Flag, &["-MMD", "--write-user-dependencies"]),
    (DependencyFile, JoinedOrSeparate, &["-MF"]),
    (DependencyTarget { quoted: false }, JoinedOrSeparate, &["-MT"]),
    (DependencyTarget { quoted: true }, JoinedOrSeparate, &["-MQ"]),
    (PhonyTargets, Flag, &["-MP"]),
    (MissingHeadersAreGenerated, Flag, &["-MG"]),
    (Compress(true), Flag, &["--offload-compress"]),
    (Compress(false), Flag, &["--no-offload-compress"]),
    (CompressionLevel, Joined, &["--offload-compression-level="]),
    (Jobs, Joined, &["-parallel-jobs=", "--offload-jobs="]),
    (DryRun, Flag, &["-###"]),
    (Toolkit, Joined, &["--cuda-path="]),
    (Relocatable(true), Flag, &["-fgpu-rdc", "-fcuda-rdc"]),
    (Relocatable(false), Flag, &["-fno-gpu-rdc", "-fno-cuda-rdc"]),
    (Hipccs, Flag, &["--short-version", "--cxxflags", "--ldflags", "-use-staticlib", "-use-sharedlib", "-use_fast_math"]),
    (Hipccs, Joined, &["--hipcc", "--hipcc-verbose=", "--amdhsa-code-object-version="]),
    (NeedsDriver, Flag, &["-v", "--verbose", "-time", "-MV"]),
    (NeedsDriver, Joined, &["-save-temps", "--save-temps", "-fproc-stat-report", "-gen-reproducer", "-ccc-print-", "-fuse-cuid=random"]),
    (NeedsDriver, JoinedOrSeparate, &["-MJ"]),
    (NeedsDriver, Separate, &["-gen-cdb-fragment-path", "-working-directory"]),
    (NeedsDriver, Joined, &["-working-directory="]),
    (Query, Flag, &["--version", "--help", "-help", "--help-hidden", "-dumpversion", "-dumpmachine"]),
    (Query, Joined, &["-print-", "--print-", "--autocomplete="]),
    (Linker, JoinedOrSeparate, &["-l", "-L"]),
    (Linker, Joined, &["-Wl,"]),
    (Linker, Separate, &["-Xlinker", "--for-linker", "-rpath", "-z", "-T", "-u", "-e", "--library-directory"]),
    (Linker, Flag, &["--hip-link", "--emit-static-lib", "-shared", "-r", "-fhip-dump-offload-linker-script"]),
    (General, JoinedAndSeparate, &["-Xarch_", "-Xoffload-linker", "-Xoffload-compiler", "-Xopenmp-target"]),
    // These only look like -o.
    (General, Joined, &["-object-file-name=", "-objcmt-"]),
    (General, Separate, &[
        "-A", "-B", "-D", "-F", "-G", "-I", "-U", "-Xanalyzer", "-Xassembler", "-Xclang", "-Xclangas",
        "-Xcuda-fatbinary", "-Xcuda-ptxas", "-Xpreprocessor", "-arch", "-ccc-gcc-name", "-ccc-install-dir",
        "-cxx-isystem", "-dependency-dot", "-dependency-file", "-dumpdir", "-fdebug-compilation-dir",
        "-fmodules-user-build-path", "-ftrapv-handler", "-idirafter", "-iframework", "-iframeworkwithsysroot",
        "-imacros", "-imultilib", "-include", "-include-pch", "-iprefix", "-iquote", "-isysroot", "-isystem",
        "-isystem-after", "-ivfsoverlay", "-iwithprefix", "-iwithprefixbefore", "-iwithsysroot", "-meabi",
        "-mllvm", "-mmlir", "-module-dependency-dir", "-mthread-model", "-object-file-name", "-resource-dir",
        "-serialize-diagnostics", "-stdlib++-isystem", "-target", "-vfsoverlay", "--analyzer-output", "--config",
        "--define-macro", "--imacros", "--include", "--include-directory", "--include-directory-after",
        "--no-system-header-prefix", "--param", "--prefix", "--rtlib", "--serialize-diagnostics", "--std",
        "--stdlib", "--sysroot", "--system-header-prefix", "--undefine-macro", "--vfsoverlay",
    ]),
];

/// An option's kind and shape, and the part of `word` that follows its spelling.
pub(super) fn recognise(word: &OsStr) -> (Kind, Shape, &OsStr) {
    let spellings = OPTIONS
        .iter()
        .flat_map(|&(kind, shape, names)| names.iter().map(move |name| (kind, shape, *name)));
    spellings
        .filter_map(|(kind, shape, name)| Some((kind, shape, word.after(name)?)))
        .filter(|(_, shape, rest)| rest.is_empty() || !matches!(shape, Flag | Separate))
        .min_by_key(|(.., rest)| rest.len())
        .unwrap_or((General, Flag, OsStr::new("")))
}

/// The driver's own words for a `-Wp,` list that has options for dependency files.
pub(super) fn unwrap_dependency_options(word: &OsStr) -> Option<Vec<OsString>> {
    let list =
        word.after("-Wp,").filter(|list| list.begins("-M") || contains(list.bytes(), ",-M"))?;
    let mut parts = list.bytes().split(|&byte| byte == b',').map(os);
    let mut words = Vec::new();
    while let Some(part) = parts.next() {
        match part.bytes() {
            b"-MD" | b"-MMD" => words.extend(
                [part.into()].into_iter().chain(parts.next().map(|file| joined("-MF", file))),
            ),
            b"-MF" | b"-MT" | b"-MQ" => {
                words.extend([part].into_iter().chain(parts.next()).map(OsString::from))
            }
            _ if part.begins("-M") => words.push(part.into()),
            _ => words.push(joined("-Wp,", part)),
        }
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_spelling_stands_twice() {
        let names: Vec<_> = super::OPTIONS.iter().flat_map(|(.., names)| *names).collect();
        assert_eq!(names.iter().collect::<std::collections::HashSet<_>>().len(), names.len());
    }
}
