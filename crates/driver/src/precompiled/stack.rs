//! Precompiled headers, each on top of the one before, and how a compile uses them.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatcc_engine::{Artifact, Digest, Entry, InputFile, Inputs};

use super::layer::Layer;
use crate::bytes::{Word, contains, joined, words};
use crate::clang::{Cc1, Cc1Option, Class};
use crate::context::Context;
use crate::prefix_map;

/// The name of the file that a layer is compiled from. It exists only in clang's view.
pub(super) const MAIN_FILE: &str = ".fatcc-prefix";
/// What clang's driver includes before every HIP or CUDA source.
const WRAPPERS: [&str; 2] = ["__clang_hip_runtime_wrapper.h", "__clang_cuda_runtime_wrapper.h"];
/// What stands for the toolchain's headers in a compile at run time.
pub(crate) const BUILTINS: &str = "/fatcc/builtins.h";

#[derive(Clone, Default)]
pub(crate) struct Stack {
    /// Each finds the one below by its path.
    headers: Vec<Artifact>,
    /// The inputs of all layers. A result that was made with them has these too.
    pub inputs: Vec<Arc<Inputs>>,
    /// The files whose names a precompiled header changes: as it has them, and as clang found them.
    renamed: Vec<(OsString, OsString)>,
    /// See [`Reading::steering_files`](crate::headers::Reading::steering_files).
    pub steering_files: Vec<Digest>,
    /// What pragmas have said about macros, which precompiled headers forget.
    pub(super) annotations: Vec<(String, Vec<u8>)>,
    /// For each layer, the file that says it again. A message that results points there, and is not trusted.
    annotating_files: Vec<Artifact>,
    /// The macros of the command line that no layer has seen yet.
    pub(super) pending_macros: Vec<Vec<u8>>,
}

pub(super) fn is_clangs_wrapper(option: &Cc1Option) -> bool {
    option.class == Class::ForcedInclude && WRAPPERS.iter().any(|name| option.value() == *name)
}

/// Whether it includes what the first layer holds.
pub(super) fn is_wrapper(option: &Cc1Option) -> bool {
    is_clangs_wrapper(option)
        || (option.class == Class::ForcedInclude && option.value() == BUILTINS)
}

impl Stack {
    pub fn is_empty(&self) -> bool {
        self.headers.is_empty()
    }

    pub(super) fn top(&self) -> Option<&Artifact> {
        self.headers.last()
    }

    /// With one more layer, which has seen all macros but `pending_macros`.
    pub(super) fn and(&self, mut layer: Entry<Layer>, pending_macros: Vec<Vec<u8>>) -> Self {
        let annotating_file =
            (!layer.value.annotations.is_empty()).then(|| layer.artifacts.remove(0));
        Self {
            annotating_files: self
                .annotating_files
                .iter()
                .cloned()
                .chain(annotating_file)
                .collect(),
            annotations: layer.value.annotations,
            renamed: [self.renamed.clone(), layer.value.renamed].concat(),
            headers: [self.headers.clone(), layer.artifacts].concat(),
            inputs: [self.inputs.clone(), layer.inputs].concat(),
            steering_files: [self.steering_files.clone(), layer.value.steering_files].concat(),
            pending_macros,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &InputFile> {
        self.inputs.iter().flat_map(|inputs| &inputs.files)
    }

    /// `cc1`, starting from these headers. The source stays as it is: when it includes them
    /// again, their guards make clang skip them.
    pub fn apply(&self, cc1: &Cc1) -> Cc1 {
        let Some(top) = self.top() else { return cc1.clone() };
        // clang would set a macro again after the headers, undoing what they did to it.
        let has_seen = |name: &[u8]| !self.pending_macros.iter().any(|pending| pending == name);
        let rest = cc1.without(|option| {
            is_wrapper(option) || (option.class == Class::Macro && has_seen(option.macro_name()))
        });
        // fatcc has checked the inputs, and by their contents, where clang would go by their times.
        let mut options = words!["-include-pch", top.path(), "-fno-validate-pch"];
        // `__builtin_FILE` and a lambda's `__PRETTY_FUNCTION__` would show the changed names.
        for (absolute, spelled) in &self.renamed {
            let users_pairs =
                cc1.options.iter().filter_map(|option| option.name.after("-fmacro-prefix-map="));
            let shown = prefix_map::apply(users_pairs, spelled);
            options.push(joined(joined("-fmacro-prefix-map=", absolute), joined("=", shown)));
        }
        // Any such map would also make clang drop `./` from every file's name.
        let drops_dots = ["-fmacro-prefix-map=", "-ffile-reproducible", "-ffile-compilation-dir="];
        if !self.renamed.is_empty() && drops_dots.iter().all(|option| cc1.find(option).is_none()) {
            options.push("-fno-file-reproducible".into());
        }
        let annotating = self
            .annotating_files
            .last()
            .into_iter()
            .flat_map(|file| words!["-include", file.path()]);
        rest.with_first(annotating.collect()).with(options)
    }

    /// The paths in a dependency file that are not simply those of these headers.
    pub fn other_files(&self, listed: Vec<PathBuf>) -> Vec<PathBuf> {
        let here = std::env::current_dir().unwrap_or_default();
        let ours: HashSet<PathBuf> =
            self.files().flat_map(|file| [file.path.clone(), here.join(&file.path)]).collect();
        listed
            .into_iter()
            .filter(|path| {
                !ours.contains(path) && !path.ends_with(MAIN_FILE) && !self.is_annotating_file(path)
            })
            .collect()
    }

    pub(super) fn is_annotating_file(&self, path: &Path) -> bool {
        self.annotating_files.iter().any(|file| file.path() == path)
    }

    /// Whether restoring the name of one of these headers would also change the name of `other`.
    pub fn would_rename(&self, other: &Path) -> bool {
        self.renamed.iter().any(|(absolute, _)| other.bytes().starts_with(absolute.bytes()))
    }

    /// Whether `messages` may point into these headers. clang would then name the files, and the
    /// includes that led to them, differently than it does without them.
    pub fn is_named_in(&self, messages: &[u8]) -> bool {
        let paths = self
            .files()
            .map(|file| &*file.path)
            .chain(self.annotating_files.iter().map(Artifact::path));
        let mut names = paths.filter_map(Path::file_name).chain([MAIN_FILE.as_ref()]);
        !messages.is_empty()
            && (contains(messages, "<built-in>")
                || contains(messages, BUILTINS)
                || names.any(|name| contains(messages, [b"/", name.bytes()].concat())))
    }

    /// Whether any of these headers could be affected by one of `macros`.
    pub(super) fn mentions(&self, cx: &Context, macros: &[Vec<u8>]) -> bool {
        let names: Vec<&[u8]> = macros.iter().map(Vec::as_slice).collect();
        !names.is_empty()
            && self
                .files()
                .any(|file| cx.sources.mentions(&file.path, file.digest, &names).unwrap_or(true))
    }
}
