use std::path::PathBuf;

/// Programs look for the library under the major version of the HIP that they were built with.
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Its handlers for `fork` must outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libhiprtc.so.6,-z,nodelete");
    let own_folder = PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default());
    for (version, products) in (5..=7).zip(own_folder.ancestors().nth(3).into_iter().cycle()) {
        let _ = std::os::unix::fs::symlink(
            "libhiprtc.so",
            products.join(format!("libhiprtc.so.{version}")),
        );
    }
}
