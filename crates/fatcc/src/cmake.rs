//! What CMake asks fatcc, directly and through fatcc's packages.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use fatcc_driver::{
    CompilerKind, Error, Installation, Platform, Result, installed_gpus, installed_nvidia_gpus,
    variable,
};

use fatcc_engine::{Digest, Lock};

use crate::install;

/// Prints a `set` command for each fact that the packages need.
pub fn print_facts(compiler: &Path) -> Result<()> {
    let (found, kind) = Installation::around(compiler)?;
    let runtime = found.runtime.clone().ok_or_else(|| {
        Error::user(
            format!(
                "there is no runtime library under {}",
                found.toolkit.as_ref().unwrap_or(&found.hip_root).display()
            ),
            "install libamdhip64-dev, or for NVIDIA cuda-cudart-static",
        )
    })?;
    let ask = |args: &[&str]| {
        let answer = Command::new(&found.clang)
            .args(args)
            .output()
            .ok()
            .filter(|answer| answer.status.success());
        answer.map(|answer| OsStr::from_bytes(answer.stdout.trim_ascii()).to_owned())
    };
    let builtins = ask(&["-print-libgcc-file-name", "--rtlib=compiler-rt"])
        .filter(|path| Path::new(path).is_file());
    let takes_jobs = kind == CompilerKind::Fatcc
        || ask(&["-parallel-jobs=1", "-fsyntax-only", "-xc++", "/dev/null"]).is_some();
    let list = |words: Vec<OsString>| words.join(";".as_ref());
    let switch = |on: bool| OsString::from(if on { "TRUE" } else { "FALSE" });
    let rocm_path = found
        .options
        .iter()
        .filter(|option| option.as_bytes().starts_with(b"--rocm-path="))
        .cloned();
    let [platform, runtime_name, language] = found.platform.names();
    let (definition, gpus, libraries, link_options) = match found.platform {
        Platform::Amd => (
            "__HIP_PLATFORM_AMD__=1",
            variable("HCC_AMDGPU_TARGET").unwrap_or_else(|| installed_gpus().join(";").into()),
            builtins.unwrap_or_default(),
            ["--hip-link".into()].into_iter().chain(rocm_path).collect(),
        ),
        Platform::Nvidia => (
            "__HIP_PLATFORM_NVIDIA__=",
            installed_nvidia_gpus().join(";").into(),
            "dl;rt;pthread".into(),
            found.options[..1].to_vec(),
        ),
    };
    let facts: [(&str, OsString); 18] = [
        ("version", found.hip_version.clone().unwrap_or_default().into()),
        ("platform", platform.into()),
        ("runtime_name", runtime_name.into()),
        ("language", language.into()),
        ("definitions", definition.into()),
        ("gpus", gpus),
        ("hip_root", found.hip_root.clone().into()),
        ("rocm_root", found.rocm_root.clone().into()),
        (
            "include_folders",
            list(found.include_folders().into_iter().map(OsString::from).collect()),
        ),
        ("runtime", runtime.into()),
        ("support_libraries", libraries),
        ("clang_root", found.clang_folder().parent().unwrap_or(Path::new("/")).into()),
        ("clang_headers", found.clang_resources.join("include").into()),
        ("clang_banner", ask(&["--version"]).unwrap_or_default()),
        ("device_options", list(found.options.clone())),
        ("link_options", list(link_options)),
        ("compiles_hip", switch(kind != CompilerKind::Other || compiler.ends_with("hipcc"))),
        ("takes_parallel_jobs", switch(takes_jobs && kind != CompilerKind::Other)),
    ];
    let lines = facts.map(|(name, value)| {
        [format!("set(_fatcc_{name} \"").as_bytes(), &escaped(&value), b"\")\n"].concat()
    });
    Ok(std::io::stdout().write_all(&lines.concat())?)
}

fn escaped(text: &OsStr) -> Vec<u8> {
    text.as_bytes()
        .iter()
        .flat_map(|&byte| b"\\\"$".contains(&byte).then_some(b'\\').into_iter().chain([byte]))
        .collect()
}

/// CMake learns from `-v -print-targets` where to look for the package `hip-lang`, and takes the
/// first place that is named.
pub fn announce_package(args: &[OsString]) -> Result<()> {
    let Some(prefix) = (args == ["-v", "-print-targets"]).then(package_prefix).flatten() else {
        return Ok(());
    };
    Ok(std::io::stderr().write_all(
        &[b"Found HIP installation: ", prefix.as_os_str().as_bytes(), b", by way of fatcc\n"]
            .concat(),
    )?)
}

/// A fatcc that is not installed keeps its packages with the user's data: build folders remember
/// the place, so it must outlast the cache.
fn package_prefix() -> Option<PathBuf> {
    if let Some(prefix) = install::own_prefix().ok()? {
        return Some(prefix);
    }
    let program = Digest::of(std::env::current_exe().ok()?.as_os_str().as_bytes());
    let prefix = fatcc_driver::data_folder().ok()?.join(format!("cmake-{program:.12}"));
    let _turn = Lock::take_any(&[program]);
    install::link_into(&prefix).ok().map(|()| prefix)
}
