//! CUDA for three GPUs, beside the faster of clang and nvcc.

use crate::compile::small_source;
use crate::measure::{FATCC, Place, download, medians, seconds};
use crate::report::Report;

const GPUS: [u32; 3] = [80, 86, 90];
const KERNELS: usize = 48;
/// Tells nvcc of NVIDIA's layout, which clang wants too.
const PROFILE: &str =
    "TOP = $(_HERE_)/..\nCICC_PATH = $(TOP)/nvvm/bin\nNVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(_HERE_):\nINCLUDES += \"-I$(TOP)/include\"\n";

pub fn cuda(place: &Place, report: &mut Report) {
    let toolkit = place.path("toolkit");
    std::fs::create_dir_all(toolkit.join("bin")).unwrap();
    let link = |target: std::path::PathBuf, name: &str| {
        std::os::unix::fs::symlink(target, toolkit.join(name)).unwrap()
    };
    for name in ["bin/nvcc", "bin/cudafe++", "bin/ptxas", "bin/fatbinary", "nvvm"] {
        link(download("cuda").join(name), name);
    }
    link(download("cuda/targets/x86_64-linux/include"), "include");
    place.write("toolkit/bin/nvcc.profile", PROFILE);
    let for_clang = format!(
        "-O3 --cuda-path={} {}",
        toolkit.display(),
        GPUS.map(|gpu| format!("--offload-arch=sm_{gpu} ")).concat()
    );
    let for_nvcc = format!(
        "-O3 --threads 2 {}",
        GPUS.map(|gpu| format!("-gencode=arch=compute_{gpu},code=sm_{gpu} ")).concat()
    );
    let mut compare = |work: &'static str, prepare: &dyn Fn(usize) -> String| {
        place.time(FATCC, &format!("{for_clang} -c {}", prepare(0)));
        let peers = [
            ("clang 22", "clang++-22".into(), &for_clang),
            ("nvcc --threads 2", toolkit.join("bin/nvcc"), &for_nvcc),
        ];
        let mut round = 0;
        let results = peers.map(|(name, program, options)| {
            let both = |_| {
                round += 1;
                let file = prepare(round);
                [
                    seconds(&mut place.command(&program, &format!("{options} -c {file}"))),
                    place.time(FATCC, &format!("{for_clang} -c {file}")),
                ]
            };
            (name, medians(3, both))
        });
        let (fastest, times) =
            results.into_iter().min_by(|a, b| a.1[0].total_cmp(&b.1[0])).unwrap();
        report.row(work, fastest, times);
    };
    compare("A new small CUDA file", &|number| {
        place.write(
            &format!("small{number}.cu"),
            small_source(number).replace("hip/hip_runtime.h", "cuda_runtime.h"),
        );
        format!("small{number}.cu")
    });
    let kernel = |number: usize| {
        format!(
            "__global__ void k{number}(double *p) {{ double x = p[threadIdx.x]; *p = pow(x, {number}.5) + sin(x) * erf(x) / tgamma(x); }}\n"
        )
    };
    compare("A host-only edit of a CUDA file with 48 kernels", &|number| {
        place.write(
            "heavy.cu",
            (0..KERNELS).map(kernel).collect::<String>()
                + &format!("int answer() {{ return {number}; }}\n"),
        );
        "heavy.cu".into()
    });
}
