//! What every command does about its output, before and after the work.

use std::path::Path;

use fatbin::Data;
use fatcc_engine::Stamp;

use crate::error::{Error, Result};

/// Finds out before the compile, not after it, that its result would be lost or would destroy
/// an input.
pub(crate) fn check_output<'a>(
    output: &Path,
    mut inputs: impl Iterator<Item = &'a Path>,
) -> Result<()> {
    let stamp = |path: &Path| Stamp::at(path).filter(|_| path.is_file());
    if let Some(existing) = stamp(output)
        && inputs.any(|input| stamp(input).is_some_and(|input| input.is_same_file(&existing)))
    {
        return Err(Error::user(
            format!("the output {} is also an input", output.display()),
            "give -o another name",
        ));
    }
    let folder = crate::headers::folder_of(output);
    folder.join(".").metadata().map(drop).map_err(|error| {
        Error::user(
            format!("cannot write {}: {error}", output.display()),
            format!("create the folder {} first", folder.display()),
        )
    })
}

/// As clang does after a failure: a build must not go on with the result of an earlier run.
pub(crate) fn remove_old_output(output: &Path) {
    if output != Path::new("-") && output.symlink_metadata().is_ok_and(|status| status.is_file()) {
        let _ = std::fs::remove_file(output);
    }
}

/// The same, where anything but a result may be a source that was named as the output by mistake.
pub(crate) fn remove_old_result(output: &Path, is_result: impl FnOnce(Data) -> bool) {
    if output.is_file() && Data::open(output).is_ok_and(is_result) {
        remove_old_output(output);
    }
}
