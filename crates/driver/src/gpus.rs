//! The GPUs of this machine.

use std::fs;
use std::path::Path;

const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology/nodes";

const NVIDIA_DRIVER: &str = "/dev/nvidiactl";

pub(crate) fn are_only_nvidias() -> bool {
    Path::new(NVIDIA_DRIVER).exists()
        && installed().is_empty()
        && crate::settings::variable("HCC_AMDGPU_TARGET").is_none()
}

/// The target names of NVIDIA's, each once.
pub fn nvidias() -> Vec<String> {
    let mut command = std::process::Command::new("nvidia-smi");
    command.args(["--query-gpu=compute_cap", "--format=csv,noheader"]);
    let answer = Path::new(NVIDIA_DRIVER).exists().then(|| command.output().ok()).flatten();
    let text = String::from_utf8_lossy(&answer.map(|answer| answer.stdout).unwrap_or_default())
        .replace('.', "");
    let numbers: std::collections::BTreeSet<u32> =
        text.lines().filter_map(|line| line.trim().parse().ok()).collect();
    numbers.iter().map(|number| format!("sm_{number}")).collect()
}

/// The processor names of AMD's, each once, from the kernel driver's own list.
pub fn installed() -> Vec<String> {
    listed_in(Path::new(TOPOLOGY))
}

fn listed_in(topology: &Path) -> Vec<String> {
    let nodes = fs::read_dir(topology).into_iter().flatten().flatten();
    let mut names: Vec<_> = nodes
        .filter_map(|node| processor(&fs::read_to_string(node.path().join("properties")).ok()?))
        .collect();
    names.sort();
    names.dedup();
    names
}

/// 90010 stands for gfx90a. A CPU's node has 0.
fn processor(properties: &str) -> Option<String> {
    let version = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?;
    let version: u32 = version.trim().parse().ok().filter(|&version| version != 0)?;
    Some(format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_each_gpu_once_and_no_cpu() {
        let topology = tempfile::tempdir().unwrap();
        for (node, version) in [0, 90010, 110501, 90010].into_iter().enumerate() {
            let folder = topology.path().join(node.to_string());
            fs::create_dir(&folder).unwrap();
            fs::write(
                folder.join("properties"),
                format!("simd_count 4\ngfx_target_version {version}\n"),
            )
            .unwrap();
        }
        assert_eq!(listed_in(topology.path()), ["gfx1151", "gfx90a"]);
    }
}
