//! OpenCL's build options, and what the device adds to them.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use super::device::{Device, Version, version};
use crate::bytes::{Word, joined, os, words};
use crate::error::{Error, Result};

/// The features that OpenCL C 2.0 always has.
const CORE_IN_2: [&str; 13] = [
    "pipes",
    "generic_address_space",
    "work_group_collective_functions",
    "atomic_order_acq_rel",
    "atomic_order_seq_cst",
    "atomic_scope_device",
    "atomic_scope_all_devices",
    "device_enqueue",
    "read_write_images",
    "program_scope_global_variables",
    "images",
    "subgroups",
    "3d_image_writes",
];

#[derive(Debug, Default)]
pub(super) struct BuildOptions {
    /// `-D`, `-U` and `-I`, which go straight to the compiler, so that one plan serves all.
    pub preprocessor: Vec<OsString>,
    pub others: Vec<OsString>,
    standard: Option<String>,
    extensions: Vec<&'static str>,
}

/// How the compiler is told about a device.
pub(super) struct Language {
    pub options: Vec<OsString>,
    pub macros: Vec<OsString>,
    /// The extensions and features that a kernel may see.
    visible: BTreeSet<String>,
    version: Version,
}

/// A single argument may hold all the options.
pub fn split(args: &[OsString]) -> Vec<OsString> {
    let [only] = args else { return args.to_vec() };
    let text = only.bytes();
    let mut starts = vec![0];
    let mut is_quoted = false;
    for (index, window) in text.windows(3).enumerate() {
        is_quoted ^= window[0] == b'"';
        if !is_quoted
            && window[0].is_ascii_whitespace()
            && window[1] == b'-'
            && !window[2].is_ascii_digit()
            && !window[2].is_ascii_whitespace()
        {
            starts.push(index);
        }
    }
    let ends = starts[1..].iter().copied().chain([text.len()]);
    let pieces = starts
        .iter()
        .zip(ends)
        .map(|(&start, end)| text[start..end].trim_ascii())
        .filter(|piece| !piece.is_empty());
    let words_of = |piece: &[u8]| {
        let gap = piece
            .iter()
            .position(u8::is_ascii_whitespace)
            .filter(|&gap| gap == 2 || !matches!(piece, [b'-', b'D' | b'I', ..]));
        let (name, value) =
            piece.split_at(gap.unwrap_or(if piece.starts_with(b"-I") { 2 } else { piece.len() }));
        let value = value.trim_ascii();
        let unquoted = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
        [name, unquoted.unwrap_or(value)]
            .into_iter()
            .filter(|word| !word.is_empty())
            .map(|word| os(word).to_owned())
            .collect::<Vec<_>>()
    };
    pieces.flat_map(words_of).collect()
}

impl BuildOptions {
    pub fn parse(words: Vec<OsString>) -> Result<Self> {
        let mut options = Self::default();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            match word.to_str().unwrap_or_default() {
                "-D" | "-U" | "-I" => {
                    let missing = || {
                        Error::user(
                            format!("{} has no value", word.display()),
                            "put the value after it",
                        )
                    };
                    options.preprocessor.extend([word.clone(), words.next().ok_or_else(missing)?]);
                }
                "-Xclang" | "-mllvm" | "-include" => {
                    options.others.extend([word].into_iter().chain(words.next()))
                }
                "-cl-fp16-enable" => options.extensions.push("cl_khr_fp16"),
                "-cl-fp64-enable" => options.extensions.push("cl_khr_fp64"),
                // Neither changes what a kernel may rely on, and SPIR-V has no word for them.
                "-cl-no-subgroup-ifp" | "-cl-zero-init-local-mem-vars" => {}
                text if text.starts_with("-cl-std=") => {
                    options.standard = Some(text["-cl-std=".len()..].to_uppercase())
                }
                _ if ["-D", "-U", "-I"].iter().any(|start| word.begins(start)) => {
                    options.preprocessor.push(word)
                }
                _ if word.is_empty() => {}
                _ => options.others.push(word),
            }
        }
        Ok(options)
    }

    /// The standard as clang names it, and the version of OpenCL C that it is or builds on.
    pub fn standard(&self, device_version: Version) -> Result<(String, Version)> {
        let default = device_version.min((1, 2));
        let name = self.standard.clone().unwrap_or(format!("CL{}.{}", default.0, default.1));
        let (for_clang, wanted) = match (name.as_str(), name.strip_prefix("CL").and_then(version)) {
            ("CLC++" | "CLC++1.0", _) => (name.clone(), (2, 0)),
            ("CLC++2021", _) => (name.clone(), (3, 0)),
            (_, Some((3, 1))) => ("CL3.0".into(), (3, 1)),
            (_, Some(known @ ((1, 0..=2) | (2 | 3, 0)))) => (name.clone(), known),
            _ => {
                return Err(Error::user(
                    format!("there is no language {name}"),
                    "give -cl-std= CL1.0, CL1.1, CL1.2, CL2.0, CL3.0, CL3.1, CLC++1.0 or CLC++2021",
                ));
            }
        };
        if wanted > device_version {
            let cause = format!(
                "{name} is newer than the device, which has OpenCL {}.{}",
                device_version.0, device_version.1
            );
            return Err(Error::user(cause, "choose an older -cl-std="));
        }
        Ok((for_clang, wanted))
    }

    pub fn language(&self, device: &Device) -> Result<Language> {
        let (standard, version) = self.standard(device.version)?;
        let mut device = device.clone();
        device.extensions.extend(self.extensions.iter().map(|&name| name.into()));
        let mut defined = device.extensions.clone();
        let features = device.all_features().into_iter();
        // Before 3.0 only extensions bring feature macros.
        defined.extend(features.filter(|name| {
            version >= (3, 0) || name.contains("_ext_") || name.contains("_dot_product_")
        }));
        let core = CORE_IN_2.into_iter().filter(|_| version == (2, 0));
        let mut visible = defined.clone();
        visible.extend(core.map(|name| format!("__opencl_c_{name}")));
        // clang refuses this one without images.
        let known =
            visible.iter().filter(|name| device.has_images || !name.ends_with("_3d_image_writes"));
        let list: String = known.map(|name| format!(",+{name}")).collect();
        let mut options =
            words![format!("-cl-std={standard}"), "-Xclang", format!("-cl-ext=-all{list}")];
        // A warning until clang 22, and in the compilers of OpenCL drivers.
        let is_strict = self.others.iter().any(|option| option == "-Werror");
        options.extend((!is_strict).then(|| "-Wno-error=incompatible-pointer-types".into()));
        let mut macros: Vec<OsString> =
            defined.iter().map(|name| joined("-D", format!("{name}=1"))).collect();
        macros.push(
            format!("-D__OPENCL_VERSION__={}", device.version.0 * 100 + device.version.1 * 10)
                .into(),
        );
        macros.extend((!device.has_images).then(|| "-U__IMAGE_SUPPORT__".into()));

        visible.extend(
            ["int64", "named_address_space_builtins"].map(|name| format!("__opencl_c_{name}")),
        );
        Ok(Language { options, macros, visible, version })
    }
}

impl Language {
    /// Undoes what clang's own `header` defines for any SPIR device, whether or not it has it.
    pub fn prelude(&self, header: &str) -> String {
        let defined = header.lines().filter_map(|line| {
            line.trim_start().strip_prefix("#define")?.split_whitespace().next()
        });
        let capabilities: BTreeSet<&str> = defined
            .filter(|name| name.starts_with("cl_") || name.starts_with("__opencl_c_"))
            .collect();
        let absent = capabilities.into_iter().filter(|name| !self.visible.contains(*name));
        let mut text = String::from("#pragma clang system_header\n");
        text.extend(absent.map(|name| format!("#undef {name}\n")));
        if self.version == (3, 1) {
            text += "#undef __OPENCL_C_VERSION__\n#define __OPENCL_C_VERSION__ 310\n#define CL_VERSION_3_1 310\n";
        }
        text
    }

    /// The extensions that `source` enables or plainly uses, and the device lacks.
    pub fn missing_for(&self, source: &OsStr) -> Vec<String> {
        let text = source.to_string_lossy();
        let enabled = text
            .split("OPENCL EXTENSION")
            .skip(1)
            .filter_map(|rest| rest.trim_start().split([' ', ':', '\t']).next());
        let signs = [("sub_group_", "cl_khr_subgroups"), ("double", "cl_khr_fp64")];
        let used = signs.into_iter().filter(|(sign, _)| text.contains(sign)).map(|(_, name)| name);
        let missing =
            enabled.chain(used).filter(|name| *name != "all" && !self.visible.contains(*name));
        missing.map(str::to_owned).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn options_in_one_argument_split_again(options in vec("-D[A-Z]=[a-z]( [a-z]| -1| - 2| \"x -y\")?|-cl-[a-z]{1,5}|-w", 0..6), gap in "[ \t\n]{1,3}") {
            prop_assert_eq!(split(&[format!("{gap}{}{gap}", options.join(&gap)).into()]), options.iter().map(OsString::from).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_value_may_stand_apart_or_in_quotes() {
        assert_eq!(
            split(&["-D A=1 2 -I \"a b\" -Ic -Xclang -v".into()]),
            ["-D", "A=1 2", "-I", "a b", "-I", "c", "-Xclang", "-v"]
        );
    }
}
