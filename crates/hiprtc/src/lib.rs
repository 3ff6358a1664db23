//! Compiles HIP kernels while a program runs, with fatcc's cache and snapshots.
//!
//! As `libhiprtc.so` this has AMD's C interface. From Rust:
//!
//! ```
//! let program = hiprtc::Program {
//!     source: b"template <int N> __global__ void fill(int *p) { *p = N; }".to_vec(),
//!     name_expressions: vec!["fill<3>".into()],
//!     ..Default::default()
//! };
//! let outcome = program.compile(&["--offload-arch=gfx90a".into()], &hiprtc::current_gpu);
//! let compiled = outcome.product.expect(&outcome.log);
//! assert_eq!(compiled.lowered_names["fill<3>"], "_Z4fillILi3EEvPi");
//! ```

mod c_api;
mod device;

pub use fatcc_driver::rtc::{Compiled, Outcome, Program, link};

pub use self::device::current_gpu;
