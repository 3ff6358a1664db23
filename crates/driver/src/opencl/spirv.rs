//! The pass from OpenCL C to SPIR-V.
//!
//! LLVM's optimiser does not run. It makes integer widths and operations that SPIR-V lacks, and
//! the device's driver optimises the module anyway. Only where the translator cannot do without,
//! as when a barrier's flags pass through a variable, is there a second attempt with it.

use std::ffi::OsString;

use fatcc_engine::{Arg, Command, FileId, Lane, Tools};

use super::Compile;
use super::device::Device;
use super::options::Language;
use crate::bytes::{Word, contains, os, words};
use crate::error::{Error, Result};
use crate::pass::{PassResult, VirtualFile};
use crate::toolchain;

const PRELUDE: &str = "/fatcc/device.h";
/// Inlines all that it can, without the passes that most often make what SPIR-V lacks.
const INLINING: [&str; 7] = [
    "-O2",
    "-mllvm",
    "-inline-threshold=100000",
    "-mllvm",
    "-replexitval=never",
    "-fno-vectorize",
    "-fno-slp-vectorize",
];
/// An OpenCL extension, the SPIR-V extension that it allows, and the first translator to know that.
const EXTENSIONS: [(&str, &str, u32); 12] = [
    ("cl_ext_float_atomics", "SPV_EXT_shader_atomic_float_add", 15),
    ("cl_ext_float_atomics", "SPV_EXT_shader_atomic_float_min_max", 15),
    ("cl_ext_float_atomics", "SPV_EXT_shader_atomic_float16_add", 18),
    ("cl_intel_subgroups", "SPV_INTEL_subgroups", 15),
    ("cl_khr_expect_assume", "SPV_KHR_expect_assume", 15),
    ("cl_khr_extended_bit_ops", "SPV_KHR_bit_instructions", 15),
    ("cl_khr_integer_dot_product", "SPV_KHR_integer_dot_product", 15),
    ("cl_khr_kernel_clock", "SPV_KHR_shader_clock", 19),
    ("cl_khr_spirv_linkonce_odr", "SPV_KHR_linkonce_odr", 15),
    ("cl_khr_spirv_no_integer_wrap_decoration", "SPV_KHR_no_integer_wrap_decoration", 15),
    ("cl_khr_subgroup_rotate", "SPV_KHR_subgroup_rotate", 15),
    ("cl_khr_work_group_uniform_arithmetic", "SPV_KHR_uniform_group_instructions", 15),
];

pub(super) fn compile(compile: &Compile, device: &Device) -> Result<PassResult> {
    let Compile { options, source, .. } = compile;
    let language = options.language(device)?;
    let mut plain = words!["-Xclang", "-disable-llvm-passes"];
    // At -O0 clang would drop the body of an `inline` function.
    if options.others.iter().any(|option| option == "-cl-opt-disable") {
        plain.extend(words!["-O1", "-fno-inline"]);
    }
    let mut compiled = attempt(compile, device, &language, plain)?;
    if compiled.output.is_err() && !has_source_errors(&compiled.messages) {
        compiled = attempt(compile, device, &language, INLINING.map(Into::into).into())?;
    }
    if let Err(Error::Reported(_)) = compiled.output
        && let missing @ [_, ..] = &language.missing_for(os(&compile.text()?))[..]
    {
        let cause = format!(
            "{} did not compile, and may need {}, which the device lacks",
            source.display(),
            missing.join(" or ")
        );
        compiled.output =
            Err(Error::user(cause, "choose another device with --device or --cl-device-info"));
    }
    Ok(compiled)
}

/// clang counts its errors in a last line.
fn has_source_errors(messages: &[u8]) -> bool {
    contains(messages, "error generated") || contains(messages, "errors generated")
}

fn attempt(
    compile: &Compile,
    device: &Device,
    language: &Language,
    optimisation: Vec<OsString>,
) -> Result<PassResult> {
    let (clang, translator) = toolchain::spirv::find()?;
    let triple = if device.address_bits == 32 { "spir" } else { "spir64" };
    let mut args = words![
        format!("--target={triple}-unknown-unknown"),
        "-c",
        "-emit-llvm",
        "-cl-kernel-arg-info"
    ];
    args.extend(words!["-Xclang", "-disable-lifetime-markers"]);
    args.extend(optimisation.into_iter().chain(language.options.clone()));
    let (mut pass, _) = compile.plan(&clang, "SPIR-V", args, language.macros.clone())?;
    // spirv-val refuses the translator's debug information.
    pass.cc1 = pass.cc1.without(|option| option.name.begins("-debug-info-kind="));
    pass.cc1 = pass.cc1.with_first(words!["-include", PRELUDE]);

    let mut args: Vec<Arg> =
        translator_options(device, clang.version)?.into_iter().map(Arg::from).collect();
    args.extend([
        FileId::Intermediate(0).into(),
        OsString::from("-o").into(),
        FileId::Output(0).into(),
    ]);
    pass.link = Some(Command::new(&translator, args));
    let tools = Tools::of(
        &Lane::new(&compile.session.executor),
        &[pass.cc1.program().into(), translator.into()],
    );
    let header = std::fs::read_to_string(clang.resource_folder.join("include/opencl-c-base.h"))
        .unwrap_or_default();
    let prelude = [VirtualFile { path: PRELUDE.into(), text: language.prelude(&header).into() }];
    compile.run(&pass, &tools, &prelude)
}

fn translator_options(device: &Device, release: u32) -> Result<Vec<OsString>> {
    let Some(highest) = device.spirv else {
        return Err(Error::user(
            "the device takes no SPIR-V: CL_DEVICE_IL_VERSION names no version",
            "use --mode=binary",
        ));
    };
    let (major, minor) = highest.min(if release < 19 { (1, 4) } else { (1, 6) });
    let allowed = EXTENSIONS.iter().filter(|&&(extension, _, first)| {
        release >= first && device.extensions.contains(extension)
    });
    let list: String = allowed.map(|(_, name, _)| format!(",+{name}")).collect();
    Ok(words![format!("--spirv-max-version={major}.{minor}"), format!("--spirv-ext=-all{list}")])
}
