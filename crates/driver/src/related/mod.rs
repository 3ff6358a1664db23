//! GPUs for which a stage of LLVM gives the same result, but for their names.

mod classes;
mod probe;

use fatcc_engine::Command;

pub(crate) use self::classes::{Gpu, Stage};
pub(crate) use self::probe::Prober;
use crate::bytes::{Word, joined, os};

/// Makes a command of clang or lld for the GPU `old` one for `new`.
pub(crate) fn retarget(command: &mut Command, old: Gpu, new: Gpu) {
    let mut is_processor = false;
    for arg in command.args.iter_mut().map(|arg| &mut arg.text) {
        let follows_option = std::mem::replace(&mut is_processor, *arg == "-target-cpu");
        if follows_option && *arg == old.name {
            *arg = new.name.into();
        } else if arg.after(LLD_OPTION).is_some_and(|name| name == old.name) {
            *arg = joined(LLD_OPTION, new.name);
        } else if let Some(folder) = arg.bytes().strip_suffix(old.library().as_bytes()) {
            *arg = joined(os(folder), new.library());
        }
    }
}

/// How lld is told the GPU.
pub(crate) const LLD_OPTION: &str = "-plugin-opt=mcpu=";
