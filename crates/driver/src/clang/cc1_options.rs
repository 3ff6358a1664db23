//! What the options of `clang -cc1` mean for caching and for each shortcut.

use serde::{Deserialize, Serialize};

/// The part that an option plays. Jobs are made by leaving classes out and adding others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Class {
    /// What to produce.
    Action,
    Output,
    Colour,
    Macro,
    Search(SearchKind),
    ForcedInclude,
    /// Bitcode that the front end links in.
    Library,
    /// Its whole effect is in the bitcode, and clang warns of it when it reads bitcode.
    HipOnly,
    /// Tells this translation unit from others; no header's meaning depends on it.
    UnitName,
    FatBinary,
    Other,
}

/// In the order in which clang searches them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum SearchKind {
    Quote,
    User,
    System,
    Toolchain,
    After,
}

/// What an option rules out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Effect {
    /// It reads or writes something that the cache cannot follow, so clang does the whole job.
    Unsupported,
    /// It is a language option that steers the back end, and clang ignores language options when
    /// its input is bitcode.
    BackEndNeedsSource,
    /// The host's output depends on the fat binary in more than its bytes.
    NeedsRealFatBinary,
}

use Class::*;
use Effect::*;

/// A name that ends in `*` is a prefix. The first match counts.
#[rustfmt::skip]
const OPTIONS: &[(Class, &[Effect], &[&str])] = &[
    (Action, &[], &["-emit-obj", "-emit-llvm-uselists"]),
    (Action, &[BackEndNeedsSource, NeedsRealFatBinary], &["-emit-llvm-bc", "-emit-llvm", "-S"]),
    (Output, &[], &["-o"]),
    (Colour, &[], &["-fcolor-diagnostics", "-fno-color-diagnostics", "-fdiagnostics-color*"]),
    (Macro, &[], &["-D*", "-U*"]),
    (Search(SearchKind::Quote), &[], &["-iquote"]),
    (Search(SearchKind::User), &[], &["-I*"]),
    (Search(SearchKind::System), &[], &["-isystem", "-cxx-isystem"]),
    (Search(SearchKind::Toolchain), &[], &["-internal-isystem", "-internal-externc-isystem"]),
    (Search(SearchKind::After), &[], &["-idirafter"]),
    (ForcedInclude, &[], &["-include", "-imacros"]),
    (Library, &[], &["-mlink-builtin-bitcode", "-mlink-bitcode-file"]),
    (HipOnly, &[], &["--gpu-max-threads-per-block*", "-fgpu-allow-device-init"]),
    (FatBinary, &[], &["-fcuda-include-gpubinary", "-fembed-offload-object=*"]),
    (UnitName, &[], &[
        "-main-file-name", "-cuid=*", "-fdebug-compilation-dir*", "-fcoverage-compilation-dir*",
        "-dwarf-debug-flags", "-record-command-line", "-object-file-name*", "-dumpdir",
    ]),
    (Other, &[], &["-c-isystem", "-objc-isystem", "-objcxx-isystem", "-isysroot", "-inline-asm=*", "-fmodules-local-submodule-visibility"]),
    (Other, &[Unsupported], &[
        // Other actions, and other outputs.
        "-E*", "-emit-*", "-ast-*", "-dump-*", "-fsyntax-only", "-analyze*", "-verify*", "-rewrite-*", "-fixit*",
        "-H", "-v", "-M*", "-sys-header-deps", "-dependency-*", "-header-include-*", "-split-dwarf-*", "-stack-usage-file",
        "-opt-record-*", "-serialize-diagnostic-file", "-diagnostic-log-file", "-stats-file*", "-print-stats",
        "-ftime-*", "-coverage-*", "-ftest-coverage", "-fprofile-arcs", "-fthin-link-bitcode*",
        "-fdiagnostics-format=sarif", "-index-store-path", "-fdump-*", "-gsplit-dwarf*",
        // Other ways to find headers.
        "-i*", "-F*", "-fms-compatibility", "-fmodule*", "-fprebuilt-*", "-fimplicit-module*", "-remap-file",
        "-chain-include", "-vfsoverlay*", "-working-directory*", "-pch-through-*", "-fapinotes*",
        // Further options, from a file.
        "@*",
        // Code that could do anything.
        "-load", "-plugin*", "-add-plugin", "-fpass-plugin*", "-fthinlto-index*",
    ]),
    (Other, &[BackEndNeedsSource, NeedsRealFatBinary], &[
        "-fsanitize*", "-fprofile*", "-fmemory-profile*", "-fcoverage-mapping", "-fembed-*", "-fxray*",
        "-fopenmp-targets*", "--hipstdpar*", "-ffat-lto-objects",
    ]),
    (Other, &[BackEndNeedsSource], &["-fopenmp*"]),
    (Other, &[NeedsRealFatBinary], &["-mcmodel*", "-mlarge-data-threshold*"]),
    (Other, &[BackEndNeedsSource], &[
        "-ffp-contract=fast", "-ffast-math", "-funsafe-math-optimizations", "-menable-unsafe-fp-math",
        "-ffinite-math-only", "-menable-no-*", "-fno-signed-zeros", "-fapprox-func", "-mreassociate",
        "-freciprocal-math", "-cl-*", "-mthread-model", "-mlink-builtin-bitcode-postopt", "-flto*", "-R*",
        "-disable-llvm-passes", "-disable-llvm-optzns",
    ]),
];

/// Options whose value is the next argument even if that starts with a dash.
const VALUE_FOLLOWS: [&str; 12] = [
    "-mllvm",
    "-target-feature",
    "-aux-target-feature",
    "-D",
    "-U",
    "-I",
    "-o",
    "-include",
    "-main-file-name",
    "-dwarf-debug-flags",
    "-record-command-line",
    "-dumpdir",
];

pub(super) fn value_follows(name: &[u8]) -> bool {
    VALUE_FOLLOWS.iter().any(|known| known.as_bytes() == name)
}

/// A pattern that ends in `*` is a prefix.
pub(super) fn matches_pattern(name: &[u8], pattern: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(name == pattern.as_bytes(), |start| name.starts_with(start.as_bytes()))
}

pub(super) fn describe(name: &[u8]) -> (Class, &'static [Effect]) {
    let row = OPTIONS
        .iter()
        .find(|(.., patterns)| patterns.iter().any(|pattern| matches_pattern(name, pattern)));
    row.map_or((Other, &[]), |&(class, effects, _)| (class, effects))
}
