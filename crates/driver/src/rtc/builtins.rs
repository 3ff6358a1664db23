//! The builtins header: HIP's device headers as one text that includes nothing.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use fatbin::{Data, Processor, TargetId, constants};
use fatcc_engine::{
    Action, ActionInput, Digest, Reach, SlotPool, Work, side_by_side, write_output,
};

use crate::args::Request;
use crate::bytes::{Word, joined, replace, words};
use crate::clang::{self, Cc1, Class, Listing, Planned};
use crate::error::{Error, Result};
use crate::pass::VirtualFile;
use crate::persona::Persona;
use crate::scratch::scratch_file;
use crate::session::Session;
use crate::settings::{Settings, variable};
use crate::targets;
use crate::toolchain::{Toolchain, host_architecture, on_path};

/// Where the header seems to be.
pub(super) const BUILTINS: &str = "/fatcc/builtins.h";
pub(super) const SHIM_FOLDER: &str = "/fatcc/include";
/// Defined last on the command line, so that it marks where the headers begin.
const LAST_BUILT_IN: &str = "__FATCC_HEADERS_FOLLOW";
const SECTION: &str = ".hipRTC_header";

/// What AMD's library gives a kernel, as far as a release has it. At run time these headers leave
/// out their own includes, so the order matters.
const HEADERS: &str = "hip_version hip_runtime hip_bfloat16 hip_common amd_detail/device_library_decls amd_detail/hip_assert \
    library_types driver_types surface_types amd_detail/amd_channel_descriptor texture_types amd_detail/ockl_image \
    amd_detail/texture_fetch_functions amd_detail/texture_indirect_functions amd_detail/amd_surface_functions \
    amd_detail/amd_hip_complex amd_detail/amd_hip_math_constants amd_detail/math_fwd amd_detail/amd_warp_functions \
    amd_detail/amd_device_functions amd_detail/amd_warp_sync_functions amd_detail/hip_cooperative_groups_helper \
    amd_detail/amd_hip_cooperative_groups amd_detail/amd_hip_unsafe_atomics amd_detail/amd_hip_atomic \
    amd_detail/amd_math_functions amd_detail/hip_fp16_math_fwd hip_fp16";
/// These follow. They take a third of the time, and few kernels use them.
const NARROW_FLOAT_HEADERS: &str = "amd_detail/amd_hip_bf16 amd_detail/amd_hip_fp8";
/// Those of them that HIP 5 can give.
const OLD_HEADERS: &str = "hip_version hip_runtime amd_detail/amd_warp_functions hip_fp16";

fn source(toolchain: &Toolchain, has_narrow_floats: bool) -> String {
    let names = match has_narrow_floats {
        _ if toolchain.hip_release() < Some((6, 0)) => OLD_HEADERS.into(),
        true => format!("{HEADERS} {NARROW_FLOAT_HEADERS}"),
        false => HEADERS.into(),
    };
    let include =
        |name| format!("#if __has_include(<hip/{name}.h>)\n#include <hip/{name}.h>\n#endif\n");
    let limits = "#define CHAR_BIT __CHAR_BIT__\n#define INT_MAX __INT_MAX__\n";
    let types = "typedef long clock_t;\ntypedef __PTRDIFF_TYPE__ ptrdiff_t;\nnamespace std { using ::clock_t; using ::ptrdiff_t; }\n";
    format!(
        "{limits}#if !__HIP_NO_STD_DEFS__\n{types}#endif\n{}",
        names.split(' ').map(include).collect::<String>()
    )
}

/// The standard of kernels that do not choose one.
pub(super) fn default_standard(toolchain: &Toolchain) -> &'static str {
    if toolchain.hip_release() < Some((7, 0)) { "-std=c++14" } else { "-std=c++17" }
}

/// Whether HIP's headers may read this option of a compile.
pub(super) fn depends_on(option: &[OsString]) -> bool {
    let word: OsString = option.iter().map(OsString::as_os_str).collect();
    let starts = [
        "-std=",
        "-mwave",
        "-mno-wave",
        "-munsafe",
        "-D_",
        "-DHIP",
        "-DOCML",
        "-DNDEBUG",
        "-U_",
        "-UHIP",
        "-UNDEBUG",
    ];
    starts.iter().any(|start| word.begins(start))
}

/// HIP declares a few of the C++ library's templates itself. In a namespace of their own they give
/// way to the real ones, if a kernel includes those.
const OPENING: &str = "namespace __hip_std {}\nnamespace std { using namespace __hip_std; }\n";

/// The builtins for kernels that cannot live with that namespace: as AMD has them, for one that
/// specialises those templates, and out of sight, for one that says `using namespace std`.
pub(super) fn variants(text: &[u8]) -> [Vec<u8>; 2] {
    let hidden = replace(text, b"using namespace __hip_std;", b"");
    [
        replace(text, b"namespace __hip_std", b"namespace std"),
        replace(&hidden, b"std::", b"__hip_std::"),
    ]
}

pub enum BuiltinsFormat {
    Text,
    Elf,
    Coff,
    SharedLibrary,
}

/// Headers that come before the installed ones. HIP's 64-bit types are `long long`, where glibc's
/// are `long`, and its own headers need not be installed.
pub(super) fn shims() -> impl Iterator<Item = VirtualFile> {
    let integers = |sign: &str, u: &str| {
        let types = [("char", 8), ("short", 16), ("int", 32), ("long long", 64)];
        let definitions =
            types.map(|(name, bits)| format!("typedef {sign} {name} {u}int{bits}_t;\n"));
        format!("#include <bits/types.h>\n{}", definitions.concat())
    };
    let texts = [
        ("bits/stdint-intn.h", integers("signed", "")),
        ("bits/stdint-uintn.h", integers("unsigned", "u")),
        ("hip/hip_runtime.h", String::new()),
        ("hip/hip_fp16.h", String::new()),
    ];
    texts.into_iter().map(|(name, text)| VirtualFile {
        path: Path::new(SHIM_FOLDER).join(name),
        text: text.into(),
    })
}

/// The header for one compile.
pub(super) fn for_compile(
    session: &Session,
    toolchain: &Toolchain,
    target: &TargetId,
    options: Vec<OsString>,
    has_narrow_floats: bool,
) -> Result<Vec<u8>> {
    match variable("FATCC_RTC_BUILTINS") {
        Some(path) => Ok(fs_err::read(path)?),
        None => Ok([
            opening(),
            text(session, toolchain, &target.processor, options, has_narrow_floats)?
                .ok_or_else(|| targets::unsupported(target, toolchain.clang.version))?,
        ]
        .concat()),
    }
}

/// The line marker makes the text a system header, wherever it stands.
fn opening() -> Vec<u8> {
    let marker = format!(
        "#pragma clang diagnostic push\n#pragma clang diagnostic ignored \"-Weverything\"\n# 1 \"{BUILTINS}\" 3\n#pragma clang diagnostic pop\n"
    );
    (marker + OPENING).into_bytes()
}

/// The declarations and macros for one processor. `None` if clang does not know that.
fn text(
    session: &Session,
    toolchain: &Toolchain,
    processor: &str,
    options: Vec<OsString>,
    has_narrow_floats: bool,
) -> Result<Option<Vec<u8>>> {
    let mut args =
        [toolchain.options(&Request::default()), words![default_standard(toolchain)], options]
            .concat();
    let source_text = source(toolchain, has_narrow_floats);
    args.extend(words![
        "-O3",
        "-nogpulib",
        "-D__HIPCC_RTC__",
        "--cuda-device-only",
        format!("--offload-arch={processor}")
    ]);
    // HIP's headers refuse waves of 64 on other generations, but AMD's library takes them.
    args.extend(args.contains(&"-mwavefrontsize64".into()).then(|| "-D__GFX7__".into()));
    args.extend(words!["-cuid=0", "-c", "-x", "hip", "-"]);
    let first_pass = |listing: &Listing| listing.commands.iter().find_map(Cc1::parse);
    let Some(Planned { plan: Some(cc1), tools }) =
        clang::planned(&session.executor, "builtins", &toolchain.clang, &args, first_pass)?
    else {
        return Ok(None);
    };
    let cc1 = cc1.without(|option| {
        matches!(option.class, Class::Action | Class::Output | Class::Colour | Class::UnitName)
    });
    // With -dD the compiler's own macros come first. Only -dM shows what `pop_macro` has left.
    let cc1 = cc1.with(words!["-E", "-w", "-D", LAST_BUILT_IN]);
    let args = cc1.args("-".as_ref());
    let mut action = Action {
        tools,
        inputs: vec![ActionInput::of_bytes("<stdin>", source_text.clone().into())],
        reach: Reach::Local,
        ..clang::action(processor, "builtins", cc1.program(), args)
    };
    action.commands[0].stdin = Some(0);
    let preprocess = |work: &Work| {
        let run = |options: Vec<OsString>| {
            let mut process = work.process(&action.commands[0]);
            process.args.extend(options);
            session.passes.run_observed(work, &cc1, process)
        };
        let mut outcome = run(words!["-P", "-dD"])?;
        let macros = run(words!["-dM"])?;
        if !macros.status.success() {
            return Ok(macros);
        }
        outcome.printed.answer = rearranged(&outcome.printed.answer, &macros.printed.answer);
        outcome.discovered.extend(macros.discovered);
        outcome.unrecordable = outcome.unrecordable.or(macros.unrecordable);
        Ok(outcome)
    };
    let outcome = session.executor.run_by(&action, &preprocess)?;
    session.console.print(&outcome.printed.messages);
    Error::unless_success("clang", outcome.status)?;
    Ok(Some(outcome.printed.answer))
}

/// From the preprocessor's output: the declarations, then the macros that the headers have left defined.
fn rearranged(preprocessed: &[u8], all_macros: &[u8]) -> Vec<u8> {
    let lines = |text| <[u8]>::split_inclusive(text, |&byte| byte == b'\n');
    let marker = format!("#define {LAST_BUILT_IN} 1\n");
    let built_in = lines(preprocessed).take_while(|line| *line != marker.as_bytes());
    let built_in: BTreeSet<_> = built_in.chain([marker.as_bytes()]).collect();
    let macros: BTreeSet<_> = lines(all_macros).filter(|line| !built_in.contains(line)).collect();
    let is_code = |line: &&[u8]| {
        !line.starts_with(b"#define ") && !line.starts_with(b"#undef ") && *line != b"\n"
    };
    let declarations: Vec<u8> = lines(preprocessed).filter(is_code).flatten().copied().collect();
    let declarations =
        [&b"namespace std {"[..], b"namespace std\n"].iter().fold(declarations, |text, opening| {
            replace(&text, opening, &replace(opening, b"std", b"__hip_std"))
        });
    [declarations, macros.into_iter().flatten().copied().collect()].concat()
}

/// Writes a header for the targets in these lists, or for every GPU that clang knows.
pub fn write_builtins(
    lists: &[String],
    format: BuiltinsFormat,
    output: &Path,
    settings: &Settings,
    pool: SlotPool,
) -> Result<()> {
    crate::output::check_output(output, [].into_iter())?;
    let session = Session::new(settings, pool, None, None);
    let result = portable(&session, lists, format, output)
        .and_then(|data| Ok(write_output(output, |file| data.write_to(file))?));
    session.finish("fatcc rtc-builtins");
    result
}

fn portable(
    session: &Session,
    lists: &[String],
    format: BuiltinsFormat,
    output: &Path,
) -> Result<Data> {
    let args = words!["-nogpulib", "-x", "hip", "-"]
        .into_iter()
        .chain(lists.iter().map(|list| joined("--offload-arch=", list)));
    let request = Request::parse(args.collect(), Persona::Clang { cxx: true })?;
    let toolchain = Toolchain::for_request(&request)?;
    let text = for_all(session, &toolchain, &targets::choose(&request)?)?;
    let (with_nul, len) = ([&text[..], &[0]].concat(), (text.len() as u32).to_le_bytes());
    let named = [("__hipRTC_header", &with_nul[..]), ("__hipRTC_header_size", &len[..])];
    let elf = || constants::elf(&host_architecture(), SECTION, &named);
    match format {
        BuiltinsFormat::Text => Ok(text.into()),
        BuiltinsFormat::Elf => Ok(elf()?),
        BuiltinsFormat::Coff => Ok(constants::coff(SECTION, &named)?),
        BuiltinsFormat::SharedLibrary => {
            let object = scratch_file(&session.executor, "builtins.o", &elf()?)?;
            let library = object.with_extension("so");
            let lld =
                toolchain.clang.own_lld().or_else(|| on_path("lld").next()).unwrap_or("lld".into());
            let args = words![
                "-flavor",
                "gnu",
                "-shared",
                "-soname",
                output.file_name().unwrap_or_default(),
                object,
                "-o",
                library
            ];
            session.run_aloud(&clang::action("builtins", "lld", &lld, args))?;
            Ok(Data::open(&library)?)
        }
    }
}

/// Preprocessing settles the wave size and the GPU's features, so each text that results stands
/// under a condition of its own.
fn for_all(session: &Session, toolchain: &Toolchain, targets: &[TargetId]) -> Result<Vec<u8>> {
    let names: BTreeSet<&str> = match targets {
        // HIP's headers refuse the oldest generation.
        [] => Processor::all()
            .iter()
            .map(|processor| processor.name)
            .filter(|name| !name.begins("gfx6"))
            .collect(),
        _ => targets.iter().map(|target| target.processor.as_str()).collect(),
    };
    let names = Vec::from_iter(names);
    let texts = side_by_side(&names, |name| text(session, toolchain, name, Vec::new(), true));
    let mut groups: Vec<(Digest, Vec<String>, Vec<u8>)> = Vec::new();
    for (name, text) in names.iter().zip(texts) {
        let text = match (text?, targets.iter().find(|target| target.processor == *name)) {
            (Some(text), _) => text,
            (None, Some(named)) => {
                return Err(targets::unsupported(named, toolchain.clang.version));
            }
            (None, None) => continue,
        };
        // From gfx10 on, the headers are for waves of 32.
        let wave = if name.begins("gfx1") { " && __AMDGCN_WAVEFRONT_SIZE != 64" } else { "" };
        let condition = format!("(defined(__{}__){wave})", name.replace('-', "_"));
        let digest = Digest::of(&text);
        match groups.iter_mut().find(|(other, ..)| *other == digest) {
            Some((_, conditions, _)) => conditions.push(condition),
            None => groups.push((digest, vec![condition], text)),
        }
    }
    let mut header = [
        &opening()[..],
        b"#if !defined(__HIP_DEVICE_COMPILE__)\n#error these builtins are for device code\n",
    ]
    .concat();
    for (_, conditions, text) in groups {
        header.extend(
            format!("#elif {}\n", conditions.join(" || ")).into_bytes().into_iter().chain(text),
        );
    }
    Ok([
        &header[..],
        b"#else\n#error these builtins were not made for this GPU or wave size\n#endif\n",
    ]
    .concat())
}
