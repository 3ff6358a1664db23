//! Files that exist only in clang's view, so that their names never reach the file system.

use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

use fatcc_engine::{Digest, Key};
use serde_json::json;

use crate::bytes::words;

#[derive(Clone, Debug)]
pub(crate) struct VirtualFile {
    /// Absolute.
    pub path: PathBuf,
    pub text: Vec<u8>,
}

impl VirtualFile {
    pub(super) fn digest(&self) -> Digest {
        Key::new("virtual file").text(&self.path).bytes(&self.text).finish()
    }

    pub(super) fn is_at(&self, path: &Path) -> bool {
        normal(&self.path) == normal(path)
    }
}

/// Without `.` and `..`, as clang's overlay looks paths up.
fn normal(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(result.pop()),
            other => result.push(other),
        }
    }
    result
}

/// The options that make clang see `files`, whose contents it writes to `folder`.
pub(crate) fn overlay_options(folder: &Path, files: &[VirtualFile]) -> io::Result<Vec<OsString>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let mut roots = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let real = folder.join(index.to_string());
        fs_err::write(&real, &file.text)?;
        roots.push(json!({"type": "file", "name": normal(&file.path).to_string_lossy(), "external-contents": index.to_string()}));
    }
    // clang wants these settings before the files, and a JSON object would be sorted.
    let overlay = format!(
        r#"{{"version": 0, "use-external-names": false, "overlay-relative": true, "roots": {}}}"#,
        json!(roots)
    );
    fs_err::write(folder.join("overlay"), overlay)?;
    Ok(words!["-ivfsoverlay", folder.join("overlay")])
}
