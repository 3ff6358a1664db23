//! OpenCL C to SPIR-V, beside the two commands that PoCL's offline compiler script runs.
//! Neither side optimises.

use crate::measure::{FATCC, Place, medians};
use crate::report::Report;

const PEER: &str = "clang and llvm-spirv";
const DEVICE: &str = "CL_DEVICE_ADDRESS_BITS=64\nCL_DEVICE_EXTENSIONS=\"cl_khr_fp64\"\nCL_DEVICE_IL_VERSION=\"SPIR-V_1.2\"
CL_DEVICE_VERSION=\"OpenCL 3.0\"\nCL_DEVICE_IMAGE_SUPPORT=0\n";

pub fn opencl(place: &Place, report: &mut Report) {
    place.write("device", DEVICE);
    let write = |number: usize| {
        place.write(
            &format!("k{number}.cl"),
            format!(
                "kernel void k(global float *p) {{ p[get_global_id(0)] = sin(*p) + {number}; }}"
            ),
        );
    };
    let both = |number: usize| {
        let theirs = place.time(
            "clang-21",
            &format!("--target=spir64 -cl-std=CL3.0 -Xclang -disable-llvm-passes -emit-llvm -c k{number}.cl -o k.bc"),
        ) + place.time("llvm-spirv-21", "--spirv-max-version=1.2 k.bc -o k.spv");
        let args = format!(
            "opencl --source=k{number}.cl --output=k.spv --cl-device-info=device -- -cl-std=CL3.0 -DN={number}"
        );
        [
            theirs,
            crate::measure::seconds(place.command(FATCC, &args).env("FATCC_CLANG", "clang-21")),
        ]
    };
    (0..31).for_each(write);
    report.row("A new OpenCL kernel", PEER, medians(31, both));
    report.row("The same again", PEER, medians(31, both));
}
