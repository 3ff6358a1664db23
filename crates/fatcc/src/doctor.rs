//! `fatcc doctor`

use std::fmt::Display;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anstyle::{AnsiColor, Style};
use fatcc_driver::{
    Error, Installation, NEWEST_TESTED, Platform, Result, Settings, installed_gpus,
    installed_nvidia_gpus, variable,
};
use fatcc_snapshot::Registry;

use crate::terminal::size;

const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();

const KERNEL: &str = "__global__ void wave(float *out) { out[threadIdx.x] = sinf(threadIdx.x); }
int main() { wave<<<1, 64>>>(nullptr); }
";

#[derive(Default)]
struct Report {
    problems: usize,
}

impl Report {
    fn line(&mut self, subject: &str, finding: Result<impl Display>) -> Result<()> {
        let mut out = anstream::stdout();
        match finding {
            Ok(text) => writeln!(out, "{GOOD}ok{GOOD:#}       {subject:18}{text}")?,
            Err(error) => {
                self.problems += 1;
                writeln!(out, "{BAD}problem{BAD:#}  {subject:18}{error}")?;
                error
                    .remedy()
                    .map_or(Ok(()), |remedy| writeln!(out, "{:9}{:18}{remedy}", "", "  remedy"))?;
            }
        }
        Ok(())
    }
}

pub fn run(settings: &Settings) -> Result<()> {
    let mut report = Report::default();
    let found = Installation::find();
    let platform = found.as_ref().ok().map(|found| found.platform);
    let has_nvidia_hip =
        found.as_ref().is_ok_and(|found| found.hip_root.join("include/hip/nvidia_detail").is_dir());
    match found {
        Ok(found) => toolchain(&mut report, &found)?,
        Err(error) => report.line("toolchain", Err::<&str, _>(error))?,
    }
    report.line("GPUs", gpus())?;
    report.line("cache", cache(settings))?;
    report.line("snapshots", Ok(snapshots(settings)))?;
    if settings.server.is_some() {
        report.line("remote", fatcc_driver::check_remote(settings))?;
    }
    if let Some(platform) = platform {
        report.line(
            "test kernel",
            test_kernel(platform, platform == Platform::Amd || has_nvidia_hip),
        )?;
        report.line("shortcuts", shortcuts(platform))?;
    }
    if report.problems == 0 { Ok(()) } else { Err(Error::Reported(1)) }
}

fn toolchain(report: &mut Report, found: &Installation) -> Result<()> {
    let shown = |path: Option<&Path>, remedy: String| {
        path.map(|path| path.display().to_string()).ok_or_else(|| Error::user("not found", remedy))
    };
    let untested = if found.clang_version > NEWEST_TESTED {
        ", newer than any that fatcc is tested with"
    } else {
        ""
    };
    report.line(
        "clang",
        Ok(format!("{} (version {}{untested})", found.clang.display(), found.clang_version)),
    )?;
    if let Some(toolkit) = &found.toolkit {
        report
            .line("platform", Ok(format!("NVIDIA, with the toolkit in {}", toolkit.display())))?;
        let version = found.hip_version.as_deref().unwrap_or("unknown");
        let has_hip = found.hip_root.join("include/hip/nvidia_detail").is_dir();
        let hip = if has_hip {
            format!("{} (version {version})", found.hip_root.display())
        } else {
            "none for NVIDIA; plain CUDA works, and HIP_PATH names the headers".into()
        };
        report.line("HIP", Ok(hip))?;
        return report
            .line("runtime", shown(found.runtime.as_deref(), "install cuda-cudart-static".into()));
    }
    report
        .line("lld", shown(found.lld.as_deref(), format!("install lld-{}", found.clang_version)))?;
    let version = found.hip_version.as_deref().unwrap_or("unknown");
    report.line("HIP", Ok(format!("{} (version {version})", found.hip_root.display())))?;
    let libraries = found.device_libraries.as_deref().unwrap_or(Path::new("where a variable says"));
    report.line("device libraries", Ok(libraries.display()))?;
    report.line(
        "runtime",
        shown(found.runtime.as_deref(), "to link programs, install libamdhip64-dev".into()),
    )
}

fn gpus() -> Result<String> {
    let gpus = installed_gpus();
    if let nvidias @ [_, ..] = &installed_nvidia_gpus()[..]
        && gpus.is_empty()
    {
        return Ok(nvidias.join(", "));
    }
    if gpus.is_empty() {
        return Ok("none; name targets with --offload-arch or HCC_AMDGPU_TARGET".into());
    }
    match std::fs::File::options().read(true).write(true).open("/dev/kfd") {
        Ok(_) => Ok(gpus.join(", ")),
        Err(error) => Err(Error::user(
            format!("{}, but /dev/kfd cannot be opened: {error}", gpus.join(", ")),
            "join the group `render`; in a container, pass /dev/kfd and /dev/dri",
        )),
    }
}

fn cache(settings: &Settings) -> Result<String> {
    if !settings.cache {
        return Ok("off (FATCC_CACHE)".into());
    }
    let store = settings.open_store()?;
    Ok(format!(
        "{}, {} of {}",
        store.root().display(),
        size(store.measure().1),
        size(store.limit())
    ))
}

fn snapshots(settings: &Settings) -> String {
    match (settings.cache && settings.snapshots).then(|| settings.open_store().ok()).flatten() {
        Some(store) => crate::cache::summary(&Registry::of(&store).residents(), settings),
        None => "off (FATCC_SNAPSHOTS, or no cache)".into(),
    }
}

fn own_command(platform: Platform) -> Command {
    let has_targets = platform == Platform::Nvidia
        || !installed_gpus().is_empty()
        || variable("HCC_AMDGPU_TARGET").is_some();
    let mut command = Command::new("/proc/self/exe");
    command.arg0("fatcc").args((!has_targets).then_some("--offload-arch=gfx906"));
    command
}

/// Compiles a file with a cache of its own, and says what kept fatcc from its quickest way.
fn shortcuts(platform: Platform) -> Result<String> {
    let folder = fatcc_engine::Temporary::folder_in(&std::env::temp_dir())?;
    let source = folder.path().join("empty.hip");
    std::fs::write(&source, "")?;
    let mut command = own_command(platform);
    command
        .args(["-nogpuinc", "-c", "-o", "/dev/null"])
        .arg(source)
        .env("FATCC_CACHE_DIR", folder.path());
    let variables = [
        ("FATCC_EXPLAIN", "2"),
        ("FATCC_CACHE", "1"),
        ("FATCC_SNAPSHOTS", "1"),
        ("FATCC_REMOTE", ""),
    ];
    let finished = command.envs(variables).output()?;
    let said = String::from_utf8_lossy(&finished.stderr);
    let obstacles = [
        ("left to clang: ", "none"),
        ("as a plain process: ", "only parallel passes"),
        ("pass: not stored: ", "no cache"),
        ("from the text: ", "all but snapshots"),
    ];
    let first = obstacles.iter().find_map(|(sign, left)| {
        Some(format!("{left}: {}", said.split_once(sign)?.1.lines().next()?))
    });
    Ok(first.unwrap_or_else(|| {
        if finished.status.success() { "all apply" } else { "unknown: nothing compiles" }.into()
    }))
}

/// Builds a program as a user would, and without the cache, which could hide a broken tool.
fn test_kernel(platform: Platform, with_hip: bool) -> Result<String> {
    let folder = fatcc_engine::Temporary::folder_in(&std::env::temp_dir())?;
    let source = folder.path().join("wave.hip");
    std::fs::write(
        &source,
        [if with_hip { "#include <hip/hip_runtime.h>\n" } else { "" }, KERNEL].concat(),
    )?;
    let finished = own_command(platform)
        .arg(&source)
        .arg("-o")
        .arg(source.with_extension(""))
        .env("FATCC_CACHE", "0")
        .output()?;
    if finished.status.success() {
        return Ok("compiles and links".into());
    }
    let said = String::from_utf8_lossy(&finished.stderr);
    let remedy = match said.lines().find_map(|line| line.strip_prefix("fatcc: hint: ")) {
        Some(hint) => hint,
        None if said.contains("'cmath' file not found") || said.contains("-lstdc++") => {
            "install the C++ library of the newest GCC on this machine (libstdc++-N-dev, or g++)"
        }
        None if said.contains("amdhip64") => {
            "install libamdhip64-dev, or set HIP_LIB_PATH to the folder of libamdhip64.so"
        }
        None => {
            "this clang and this HIP may not belong together: unset FATCC_CLANG and HIP_CLANG_PATH, or set ROCM_PATH"
        }
    };
    let errors: Vec<&str> = said
        .lines()
        .filter(|line| line.contains("error") || line.contains("cannot"))
        .take(3)
        .collect();
    Err(Error::user(errors.join("\n"), remedy))
}
