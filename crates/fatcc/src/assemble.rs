//! `fatcc assemble`, and the same under the name `hc-kernel-assemble`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Parser;
use fatcc_driver::{Assembly, Error, Form, Result, Settings, variable};
use fatcc_engine::SlotPool;

#[derive(clap::Args)]
pub struct Args {
    /// Bitcode, IR text, assembly, code objects, or bundles of those
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The object to write
    #[arg(short, long)]
    output: PathBuf,
    /// The GPUs to finalise for [default: those that the inputs were compiled for]
    #[arg(long = "offload-arch", value_name = "ID[,ID]")]
    targets: Vec<String>,
    /// A host object to add the code to. It may also be the output
    #[arg(long, value_name = "OBJECT")]
    host: Option<PathBuf>,
    /// Keep the bitcode, in .kernel_ir [default for one file of IR and no target]
    #[arg(long, group = "form", conflicts_with = "targets")]
    ir: bool,
    /// Bundle a code object for each target, in .kernel
    #[arg(long, group = "form", alias = "finalize")]
    finalise: bool,
    /// Make that bundle the host's .hip_fatbin [default for a host with HIP kernels]
    #[arg(long, group = "form", requires = "host")]
    hip: bool,
    /// Inline every device function
    #[arg(long)]
    inline_all: bool,
    /// Link the object to a program, and make that the output
    #[arg(long)]
    link: bool,
    /// More arguments for that link
    #[arg(last = true, requires = "link")]
    link_args: Vec<OsString>,
}

pub fn run(args: Args, settings: &Settings, pool: SlotPool) -> Result<()> {
    let forms = [(args.ir, Form::Ir), (args.finalise, Form::Kernel), (args.hip, Form::Hip)];
    let assembly = Assembly {
        inputs: args.inputs,
        output: args.output,
        host: args.host,
        form: forms.into_iter().find_map(|(is_chosen, form)| is_chosen.then_some(form)),
        targets: args.targets,
        inline_all: args.inline_all,
        link: args.link.then_some(args.link_args),
        ..Assembly::default()
    };
    fatcc_driver::assemble(&assembly, settings, pool)
}

/// Turns kernel bitcode into a host object.
#[derive(Parser)]
#[command(name = "hc-kernel-assemble", args_override_self = true)]
struct Script {
    kernel_bitcode: PathBuf,
    /// The output. If it exists, it is also the host object
    object: PathBuf,
    /// A GPU to finalise for
    #[arg(long, value_name = "ID")]
    amdgpu_target: Vec<String>,
    /// Bundle code objects in .kernel, in place of bitcode in .kernel_ir
    #[arg(long, alias = "early_finalize")]
    early_finalize: bool,
    /// Keep calls between device functions
    #[arg(long)]
    amdgpu_func_calls: bool,
}

pub fn run_as_script(settings: &Settings, pool: SlotPool) -> Result<()> {
    let script = Script::parse();
    let setting = |name| variable(name).filter(|value| value != "0");
    let finalises = script.early_finalize || setting("AMDGPU_OBJ_CODEGEN").is_some();
    let extra_target =
        setting("HCC_EXTRA_GPU_ARCH").map(|list| list.to_string_lossy().into_owned());
    let targets: Vec<String> = extra_target.into_iter().chain(script.amdgpu_target).collect();
    if finalises && targets.is_empty() {
        return Err(Error::user(
            "there is no target to finalise for",
            "name one with --amdgpu-target=ID",
        ));
    }
    let replacement = setting("HC_REPLACE_GPU_FE_LLVM").map(PathBuf::from);
    if let Some(replacement) = &replacement {
        anstream::println!(
            "Taking the kernel from {}, as HC_REPLACE_GPU_FE_LLVM says",
            replacement.display()
        );
    }
    // The first name is the one that users know; the second is not overwritten in a parallel build.
    let dumps = [Path::new("dump").into(), script.object.clone()]
        .map(|start: PathBuf| with_suffix(&start, ".kernel_input.ll").into());
    let assembly = Assembly {
        ir_name: Some(with_suffix(&script.kernel_bitcode, ".bc")),
        inputs: vec![replacement.unwrap_or(script.kernel_bitcode)],
        host: Some(script.object.clone())
            .filter(|object| object.metadata().is_ok_and(|status| status.len() > 0)),
        output: script.object,
        form: Some(if finalises { Form::Kernel } else { Form::Ir }),
        targets,
        inline_all: !script.amdgpu_func_calls,
        dumps: if setting("KMDUMPLLVM").is_some() { dumps.into() } else { Vec::new() },
        link: None,
    };
    let settings = Settings { echo: setting("KMDBSCRIPT").is_some(), ..settings.clone() };
    fatcc_driver::assemble(&assembly, &settings, pool)
}

fn with_suffix(path: &Path, suffix: &str) -> OsString {
    [path.as_os_str(), suffix.as_ref()].into_iter().collect()
}
