//! Asks the HIP runtime which GPU the calling thread uses.

#![allow(unsafe_code, reason = "calls a C library")]

use std::ffi::{CStr, c_int, c_void};

const RUNTIMES: [&CStr; 3] = [c"libamdhip64.so.7", c"libamdhip64.so.6", c"libamdhip64.so.5"];
/// The device's name comes first in its properties, and may itself start with `gfx`.
const NAME_LEN: usize = 256;

/// The target ID of the current GPU. The runtime is not loaded for this, since it brings LLVM along.
pub fn current_gpu() -> Option<String> {
    // Several times the size of any release's `hipDeviceProp_t`.
    let mut properties = [0u64; 1024];
    // SAFETY: the types are those of hip_runtime_api.h, and the library stays loaded.
    unsafe {
        let mut loaded = RUNTIMES
            .iter()
            .map(|name| libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD));
        let runtime = loaded.find(|runtime| !runtime.is_null())?;
        let function = |name: &CStr| {
            Some(libc::dlsym(runtime, name.as_ptr())).filter(|address| !address.is_null())
        };
        let current = std::mem::transmute::<*mut c_void, extern "C" fn(&mut c_int) -> c_int>(
            function(c"hipGetDevice")?,
        );
        let describe = std::mem::transmute::<*mut c_void, extern "C" fn(*mut u64, c_int) -> c_int>(
            function(c"hipGetDeviceProperties")?,
        );
        let mut device = 0;
        (current(&mut device) == 0 && describe(properties.as_mut_ptr(), device) == 0)
            .then_some(())?;
    }
    let bytes: Vec<u8> =
        properties.iter().flat_map(|word| word.to_ne_bytes()).skip(NAME_LEN).collect();
    let start = bytes.windows(3).position(|part| part == b"gfx")?;
    Some(CStr::from_bytes_until_nul(&bytes[start..]).ok()?.to_str().ok()?.into())
}
