//! Builds the preloaded library, so that it can travel inside the program.

use std::io;
use std::path::PathBuf;
use std::process::Command;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=preload\ncargo::rerun-if-changed=src/protocol.rs");
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    let folder = PathBuf::from(variable("OUT_DIR"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--package", "fatcc-preload", "--profile", "preload", "--target"]);
    cargo.arg(variable("TARGET")).arg("--target-dir").arg(&folder);
    // The outer build's linter and instrumentation are not for code that lives inside clang.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env("CARGO_ENCODED_RUSTFLAGS", "");
    if !cargo.status()?.success() {
        return Err(io::Error::other("the preloaded library does not build"));
    }
    let library = folder.join(variable("TARGET")).join("preload/libfatcc_preload.so");
    println!("cargo::rustc-env=FATCC_PRELOAD_LIBRARY={}", library.display());
    Ok(())
}
