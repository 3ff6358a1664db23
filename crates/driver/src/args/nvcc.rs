//! nvcc's options, which hipcc hands on when it builds for NVIDIA's GPUs.

use std::ffi::{OsStr, OsString};

use super::options::{self, Shape};
use crate::bytes::{Word, joined, os, words};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
enum Meaning {
    Flag(&'static [&'static str]),
    /// What `true` and `false` stand for.
    Switch([&'static [&'static str]; 2]),
    /// `None` from the function refuses the value.
    Value(fn(&OsStr) -> Option<Vec<OsString>>),
    /// With the remedy.
    Refused(&'static str),
}

use Meaning::*;

const FLUSH: &str = "-fgpu-flush-denormals-to-zero";
const LEAVE_OUT: &str = "leave it out";

/// By their short and long names, without dashes.
#[rustfmt::skip]
const OPTIONS: &[(&[&str], Meaning)] = &[
    (&["arch", "gpu-architecture"], Value(architecture)),
    (&["gencode", "generate-code"], Value(generated_code)),
    (&["use_fast_math"], Flag(&[FLUSH, "-fcuda-approx-transcendentals", "-mllvm", "-nvptx-prec-divf32=0", "-mllvm", "-nvptx-prec-sqrtf32=0"])),
    (&["ftz"], Switch([&[FLUSH], &["-fno-gpu-flush-denormals-to-zero"]])),
    (&["prec-div"], Switch([&["-mllvm", "-nvptx-prec-divf32=2"], &["-mllvm", "-nvptx-prec-divf32=0"]])),
    (&["prec-sqrt"], Switch([&["-mllvm", "-nvptx-prec-sqrtf32=1"], &["-mllvm", "-nvptx-prec-sqrtf32=0"]])),
    (&["fmad"], Switch([&[], &["-Xarch_device", "-ffp-contract=off", "-Xcuda-ptxas", "--fmad=false"]])),
    (&["Xcompiler", "compiler-options"], Value(for_host)),
    (&["Xptxas", "ptxas-options"], Value(|list| Some(parts(list).flat_map(|part| words!["-Xcuda-ptxas", part]).collect()))),
    (&["linker-options"], Value(|list| Some(vec![joined("-Wl,", list)]))),
    (&["maxrregcount"], Value(|count| Some(words!["-Xcuda-ptxas", joined("--maxrregcount=", count)]))),
    (&["res-usage", "resource-usage"], Flag(&["-Xcuda-ptxas", "-v"])),
    (&["rdc", "relocatable-device-code"], Switch([&["-fgpu-rdc"], &["-fno-gpu-rdc"]])),
    (&["dc", "device-c"], Flag(&["-c", "-fgpu-rdc"])),
    (&["dw", "device-w"], Flag(&["-c", "-fno-gpu-rdc"])),
    (&["ptx"], Flag(&["--cuda-device-only", "-S"])),
    (&["cubin"], Flag(&["--cuda-device-only", "-c"])),
    (&["fatbin"], Flag(&["--genco"])),
    (&["G", "device-debug"], Flag(&["-g", "-Xarch_device", "-O0", "--cuda-noopt-device-debug"])),
    (&["lineinfo", "generate-line-info"], Flag(&["-gline-tables-only"])),
    (&["std"], Value(|standard| Some(vec![joined("-std=", standard)]))),
    (&["default-stream"], Value(|kind| Some(vec![joined("-fgpu-default-stream=", if kind == "null" { "legacy".as_ref() } else { kind })]))),
    (&["cudart"], Value(|kind| match kind.to_str()? { "static" => Some(Vec::new()), "none" => Some(words!["-no-hip-rt"]), _ => None })),
    (&["threads"], Value(|_| Some(Vec::new()))),
    // clang behaves like this anyway.
    (&["expt-relaxed-constexpr", "expt-extended-lambda", "extended-lambda", "Wno-deprecated-gpu-targets",
       "forward-unknown-to-host-compiler", "forward-unknown-to-host-linker", "forward-unknown-opts"], Flag(&[])),
    (&["code", "gpu-code"], Refused("name each GPU with -gencode or --offload-arch")),
    (&["ccbin", "compiler-bindir"], Refused("clang compiles the host's code too; FATCC_CLANG chooses it")),
    (&["dlink", "device-link"], Refused("link the program with -rdc=true")),
    (&["lib"], Refused("use --emit-static-lib, or ar")),
    (&["keep", "keep-dir"], Refused("use -save-temps")),
    (&["optf", "options-file"], Refused("write @FILE")),
    (&["Xcudafe", "Xcicc", "diag-suppress", "diag-error", "diag-warn", "display-error-number"], Refused("use clang's -W options")),
    (&["Xnvlink", "nvlink-options", "Xfatbin", "dlto", "dlink-time-opt", "dopt", "run", "dryrun", "cudadevrt", "restrict",
       "extra-device-vectorization", "split-compile", "compress-mode", "allow-unsupported-compiler", "use-local-env",
       "no-host-device-initializer-list", "no-host-device-move-forward", "static-global-template-stub"], Refused(LEAVE_OUT)),
];

/// Whether one of the words names a GPU as only nvcc's options do.
pub(super) fn names_gpus(words: &[OsString]) -> bool {
    let follows_arch = |pair: &[OsString]| {
        pair[0] == "-arch" && (pair[1].begins("sm_") || pair[1].begins("compute_"))
    };
    let starts = ["-gencode", "--generate-code", "-arch=", "--gpu-architecture"];
    words.iter().any(|word| starts.iter().any(|start| word.begins(start)))
        || words.windows(2).any(follows_arch)
}

/// `words`, with clang's options in place of nvcc's.
pub(super) fn translate(words: Vec<OsString>) -> Result<Vec<OsString>> {
    let (mut translated, mut words) = (Vec::new(), words.into_iter());
    while let Some(word) = words.next() {
        let (name, attached) =
            word.around(b'=').map_or((&*word, None), |(name, value)| (name, Some(value)));
        let bare = name.after("--").or(name.after("-")).unwrap_or_default();
        let Some((_, meaning)) =
            OPTIONS.iter().find(|(names, _)| names.iter().any(|known| bare == *known))
        else {
            let takes_next =
                matches!(options::recognise(&word).1, Shape::Separate | Shape::JoinedAndSeparate)
                    || word == "-x";
            let next = takes_next.then(|| words.next()).flatten();
            let next =
                next.map(|next| if word == "-x" && next == "cu" { "cuda".into() } else { next });
            translated.extend([word].into_iter().chain(next));
            continue;
        };
        let refusal = |shown: &OsStr, remedy| {
            Error::user(format!("nvcc's option {} has no equal in clang", shown.display()), remedy)
        };
        let mut value =
            || attached.map(OsStr::to_owned).or_else(|| words.next()).unwrap_or_default();
        let (value, equal) = match *meaning {
            Refused(remedy) => return Err(refusal(name, remedy)),
            Flag(equal) => (OsString::new(), Some(equal.iter().map(Into::into).collect())),
            Switch(equals) => {
                let value = value();
                let index = ["true", "false"].iter().position(|known| value == *known);
                (value, index.map(|index| equals[index].iter().map(Into::into).collect()))
            }
            Value(equal) => {
                let value = value();
                let equal = equal(&value).filter(|_| !value.is_empty());
                (value, equal)
            }
        };
        let remedy = "check its value; GPUs are named like -arch=sm_90, or -gencode arch=compute_90,code=sm_90";
        translated.extend(equal.ok_or_else(|| refusal(&joined(joined(name, "="), value), remedy))?);
    }
    Ok(translated)
}

fn parts(list: &OsStr) -> impl Iterator<Item = &OsStr> {
    list.bytes().split(|byte| b", ".contains(byte)).filter(|part| !part.is_empty()).map(os)
}

fn architecture(name: &OsStr) -> Option<Vec<OsString>> {
    if name == "native" {
        return Some(words!["--offload-arch=native"]);
    }
    let number = name.after("sm_").or(name.after("compute_"))?;
    Some(words![joined("--offload-arch=sm_", number), joined("--cuda-include-ptx=sm_", number)])
}

/// clang makes a GPU's code only from that GPU's own PTX.
fn generated_code(value: &OsStr) -> Option<Vec<OsString>> {
    let text = value.to_str()?.replace(['[', ']', '"', '\\'], "");
    let (number, codes) = text.strip_prefix("arch=compute_")?.split_once(",code=")?;
    let equal = |code: &str| match code.split_once('_')? {
        (_, other) if other != number => None,
        ("sm", _) => Some(words![format!("--offload-arch={code}")]),
        _ => architecture(code.as_ref()),
    };
    Some(codes.split(',').map(equal).collect::<Option<Vec<_>>>()?.concat())
}

/// Macros, folders and the linker's options are for both sides, as under nvcc.
fn for_host(list: &OsStr) -> Option<Vec<OsString>> {
    let for_both = [
        "-Wp,",
        "-fuse-ld",
        "-fopenmp",
        "-fPI",
        "-fpi",
        "-fvisibility",
        "-fno-exceptions",
        "-fno-rtti",
    ];
    let is_hosts = |option: &OsStr| {
        ["-f", "-m", "-O", "-W"].iter().any(|start| option.begins(start))
            && !for_both.iter().any(|start| option.begins(start))
    };
    let list = crate::bytes::replace(list.bytes(), b"-Wl,", b"-Xlinker,");
    Some(
        parts(os(&list))
            .flat_map(
                |option| {
                    if is_hosts(option) { words!["-Xarch_host", option] } else { words![option] }
                },
            )
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn translated(line: &str) -> std::result::Result<String, String> {
        let words = translate(line.split(' ').map(Into::into).collect())
            .map_err(|error| error.to_string())?;
        Ok(words.join(" ".as_ref()).into_string().unwrap())
    }

    #[test]
    fn each_form_of_an_option() {
        for (nvccs, clangs) in [
            ("-arch sm_80 -x cu", "--offload-arch=sm_80 --cuda-include-ptx=sm_80 -x cuda"),
            ("-gencode=arch=compute_90a,code=sm_90a", "--offload-arch=sm_90a"),
            (
                "-gencode arch=compute_86,code=[compute_86]",
                "--offload-arch=sm_86 --cuda-include-ptx=sm_86",
            ),
            ("-Xcompiler -fPIC,-march=native,-DA", "-fPIC -Xarch_host -march=native -DA"),
            ("--compiler-options=-Wl,-s --expt-relaxed-constexpr", "-Xlinker -s"),
            ("-rdc true -std c++17 -std=c++20", "-fgpu-rdc -std=c++17 -std=c++20"),
            ("-Xclang -G -o dc", "-Xclang -G -o dc"),
        ] {
            assert_eq!(translated(nvccs).as_deref(), Ok(clangs));
        }
        for refused in ["-ccbin", "-arch=all", "-gencode=arch=compute_80,code=sm_86", "-rdc=yes"] {
            assert!(translated(refused).is_err_and(|why| why.contains(refused)), "{refused}");
        }
    }

    proptest! {
        #[test]
        fn clangs_words_stay_as_they_are(words in vec("(-D|-I|-f|-W|-O|)[a-z0-9=,]{1,2}", 1..8)) {
            prop_assert_eq!(translated(&words.join(" ")), Ok(words.join(" ")));
        }
    }
}
