//! A CUDA toolkit, in NVIDIA's layout, a conda prefix or NVIDIA's wheels.

use std::path::{Path, PathBuf};

use fatcc_engine::Digest;

use super::compiler::on_path;
use super::host_architecture;
use crate::bytes::Word;
use crate::error::{Error, Result};
use crate::settings::{data_folder, variable};

const NEEDED: [&str; 4] = ["bin/ptxas", "bin/fatbinary", "nvvm/libdevice", "include/cuda.h"];
const RUNTIME: &str = "libcudart_static.a";

#[derive(Clone, Debug)]
pub struct Toolkit {
    /// In the layout that clang knows.
    pub root: PathBuf,
    /// `libcudart_static.a`
    pub runtime: Option<PathBuf>,
}

impl Toolkit {
    pub(crate) fn find(named: Option<&Path>) -> Result<Self> {
        let stated = named
            .map(Path::to_owned)
            .or_else(|| variable("CUDA_PATH").or_else(|| variable("CUDA_HOME")).map(PathBuf::from));
        let prefixes = stated.map_or_else(likely_prefixes, |prefix| vec![prefix]);
        let mut tried = String::new();
        for prefix in prefixes.iter().flat_map(|prefix| with_wheels(prefix)) {
            let prefix = std::path::absolute(prefix)?;
            // conda keeps headers and libraries apart from the tools.
            let apart = prefix
                .join(format!("targets/{}-linux", host_architecture().replace("aarch64", "sbsa")));
            let missing = |also: &Path| {
                NEEDED
                    .into_iter()
                    .find(|part| !prefix.join(part).exists() && !also.join(part).exists())
            };
            let root = match (missing(&prefix), missing(&apart)) {
                (None, _) => prefix.clone(),
                (_, None) => linked_together(&prefix, &apart)?,
                (_, Some(part)) => {
                    tried += &format!("\n  {}: has no {part}", prefix.display());
                    continue;
                }
            };
            let mut libraries = [&prefix, &apart]
                .into_iter()
                .flat_map(|base| super::library_folders(base))
                .map(|folder| folder.join(RUNTIME));
            return Ok(Self { root, runtime: libraries.find(|path| path.is_file()) });
        }
        Err(Error::user(
            format!("found no CUDA toolkit. Tried:{tried}"),
            "set CUDA_PATH to NVIDIA's toolkit, to a conda prefix with cuda-nvcc, cuda-cudart-static and libcurand-dev, or to a Python environment with the wheels of CUDA 13",
        ))
    }
}

fn likely_prefixes() -> Vec<PathBuf> {
    let around_ptxas = on_path("ptxas")
        .filter_map(|ptxas| Some(ptxas.canonicalize().ok()?.ancestors().nth(2)?.to_owned()));
    let environments =
        ["CONDA_PREFIX", "VIRTUAL_ENV"].into_iter().filter_map(variable).map(PathBuf::from);
    around_ptxas
        .chain(environments)
        .chain(["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"].map(PathBuf::from))
        .collect()
}

/// `prefix`, then the toolkits among its Python packages.
fn with_wheels(prefix: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let packages = entries
        .filter(|entry| entry.file_name().begins("python"))
        .map(|entry| entry.path().join("site-packages"));
    let wheels = packages
        .chain([prefix.into()])
        .map(|folder| folder.join("nvidia/cu13"))
        .filter(|folder| folder.is_dir());
    [prefix.into()].into_iter().chain(wheels).collect()
}

fn linked_together(prefix: &Path, apart: &Path) -> Result<PathBuf> {
    let root = data_folder()?.join(format!("cuda-{:.12}", Digest::of(prefix.bytes())));
    fs_err::create_dir_all(&root)?;
    for (name, target) in [
        ("bin", prefix.join("bin")),
        ("nvvm", prefix.join("nvvm")),
        ("include", apart.join("include")),
        ("lib64", apart.join("lib")),
    ] {
        match fs_err::os::unix::fs::symlink(target, root.join(name)) {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => {
                return Err(error.into());
            }
            _ => {}
        }
    }
    Ok(root)
}
