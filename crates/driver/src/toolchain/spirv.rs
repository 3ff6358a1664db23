//! A clang and the SPIR-V translator of the same release.

use std::path::PathBuf;

use super::compiler::{Compiler, on_path};
use super::search::{chosen_clang, clangs};
use crate::bytes::contains;
use crate::error::{Error, Result};

/// The user's clang, or else the newest that has a translator.
pub(crate) fn find() -> Result<(Compiler, PathBuf)> {
    let mut tried = Vec::new();
    let mut pair = |clang: Compiler| {
        tried.push(format!("clang {}", clang.version));
        translator(&clang).map(|translator| (clang, translator))
    };
    let found = match chosen_clang()? {
        Some(clang) => pair(clang),
        None => clangs("clang").find_map(pair),
    };
    found.ok_or_else(|| {
        let cause = match tried.is_empty() {
            true => "found no clang".into(),
            false => format!("found no llvm-spirv of the same release as {}", tried.join(" or ")),
        };
        Error::user(cause, "install clang-N and llvm-spirv-N, with the same N from 15 up")
    })
}

fn translator(clang: &Compiler) -> Option<PathBuf> {
    let versioned = format!("llvm-spirv-{}", clang.version);
    let beside = |name: &str| clang.path.with_file_name(name);
    let is_same_release = |path: &PathBuf| {
        let answer = std::process::Command::new(path).arg("--version").output();
        answer.is_ok_and(|answer| contains(&answer.stdout, format!("version {}.", clang.version)))
    };
    let mut by_name = [beside(&versioned)].into_iter().chain(on_path(&versioned));
    by_name.find(|path| path.is_file()).or_else(|| {
        [beside("llvm-spirv")].into_iter().chain(on_path("llvm-spirv")).find(is_same_release)
    })
}
