//! What a compile needs to know about a device, and the CTS's file that says it.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

const MAX_FILE_LEN: u64 = 1 << 20;

/// The major and minor number.
pub(super) type Version = (u32, u32);

#[derive(Clone, Debug)]
pub(super) struct Device {
    pub name: Option<String>,
    pub address_bits: u32,
    pub version: Version,
    /// The highest version of SPIR-V that it takes.
    pub spirv: Option<Version>,
    pub has_images: bool,
    pub extensions: BTreeSet<String>,
    /// Those of OpenCL C 3.0, if they are known.
    pub features: Option<BTreeSet<String>>,
}

/// A device's description, by the names of OpenCL's queries.
pub(super) struct Facts {
    pub origin: String,
    pub values: HashMap<String, String>,
}

impl Device {
    /// What most devices that take SPIR-V have.
    pub fn common() -> Self {
        let extensions = "byte_addressable_store global_int32_base_atomics global_int32_extended_atomics local_int32_base_atomics \
            local_int32_extended_atomics int64_base_atomics int64_extended_atomics fp16 fp64 3d_image_writes depth_images subgroups";
        let features = "atomic_order_acq_rel atomic_order_seq_cst atomic_scope_device atomic_scope_all_devices generic_address_space \
            program_scope_global_variables read_write_images work_group_collective_functions";
        Self {
            name: None,
            address_bits: 64,
            version: (3, 0),
            spirv: Some((1, 2)),
            has_images: true,
            extensions: extensions.split(' ').map(|name| format!("cl_khr_{name}")).collect(),
            features: Some(features.split(' ').map(|name| format!("__opencl_c_{name}")).collect()),
        }
    }

    /// The features that are known, and those that follow from the rest of the description.
    pub fn all_features(&self) -> BTreeSet<String> {
        let has = |extension: &str| self.extensions.contains(extension);
        let implied = [
            ("int64", true),
            ("images", self.has_images),
            ("3d_image_writes", self.has_images && has("cl_khr_3d_image_writes")),
            ("fp64", has("cl_khr_fp64")),
            ("subgroups", has("cl_khr_subgroups")),
            ("integer_dot_product_input_4x8bit_packed", has("cl_khr_integer_dot_product")),
        ];
        let implied = implied
            .into_iter()
            .filter(|&(_, holds)| holds)
            .map(|(name, _)| format!("__opencl_c_{name}"));
        implied.chain(self.features.iter().flatten().cloned()).collect()
    }
}

impl Facts {
    pub fn read(path: &Path) -> Result<Self> {
        let origin = format!("the device file {}", path.display());
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                Error::user(
                    format!("cannot read {origin}: {error}"),
                    "give --cl-device-info the file that the CTS writes",
                )
            })?;
        if bytes.len() as u64 > MAX_FILE_LEN || bytes.contains(&0) {
            return Err(Error::user(
                format!("{origin} is larger than 1 MiB, or is not text"),
                "save it as UTF-8",
            ));
        }
        Ok(Self { origin, values: parse(&String::from_utf8_lossy(&bytes)) })
    }

    pub fn get(&self, key: &str) -> Result<&str> {
        let missing = || {
            Error::user(format!("{} has no {key}", self.origin), format!("add a line {key}=VALUE"))
        };
        self.values.get(key).map(String::as_str).ok_or_else(missing)
    }

    fn parsed<T>(&self, key: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T> {
        let value = self.get(key)?;
        parse(value).ok_or_else(|| {
            Error::user(
                format!("{key} is '{value}' in {}", self.origin),
                format!("it must be {expected}"),
            )
        })
    }

    /// The device, for a compile to SPIR-V.
    pub fn device(&self) -> Result<Device> {
        let versions = self.get("CL_DEVICE_IL_VERSION")?.split_whitespace();
        Ok(Device {
            name: self.values.get("CL_DEVICE_NAME").cloned(),
            address_bits: self.parsed("CL_DEVICE_ADDRESS_BITS", "32 or 64", |text| {
                text.parse().ok().filter(|bits| [32, 64].contains(bits))
            })?,
            version: self.parsed("CL_DEVICE_VERSION", "like \"OpenCL 3.0\"", |text| {
                version(text.strip_prefix("OpenCL")?.split_whitespace().next()?)
            })?,
            spirv: versions.filter_map(|word| version(word.strip_prefix("SPIR-V_")?)).max(),
            has_images: self.parsed("CL_DEVICE_IMAGE_SUPPORT", "0 or 1", |text| {
                ["0", "1"].iter().position(|&known| known == text)
            })? == 1,
            extensions: self.parsed("CL_DEVICE_EXTENSIONS", "a list of names", names)?,
            features: self.values.get("CL_DEVICE_OPENCL_C_FEATURES").and_then(|text| names(text)),
        })
    }
}

/// `KEY=VALUE` or `KEY="VALUE"` on each line. Nothing in a value is an escape.
fn parse(text: &str) -> HashMap<String, String> {
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
    let pairs = lines.filter_map(|line| line.split_once('=')).map(|(key, value)| {
        let value = value.trim();
        let unquoted = ['"', '\'']
            .into_iter()
            .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        (key.trim().to_owned(), unquoted.unwrap_or(value).trim().to_owned())
    });
    pairs.collect()
}

pub(super) fn version(text: &str) -> Option<Version> {
    let (major, minor) = text.split_once('.')?;
    Some((major.parse::<u8>().ok()?.into(), minor.parse::<u8>().ok()?.into()))
}

/// Names that can be macros, between spaces or commas.
pub(super) fn names(text: &str) -> Option<BTreeSet<String>> {
    let words = text.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty());
    let is_name = |word: &str| {
        !word.starts_with(|c: char| c.is_ascii_digit())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    words.map(|word| is_name(word).then(|| word.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::hash_map;
    use proptest::prelude::*;
    use proptest::sample::select;

    proptest! {
        #[test]
        fn the_way_a_file_is_saved_does_not_matter(
            values in hash_map("[A-Z_]{1,9}", "([!-~][ -~]{0,9}[!-~])?", 0..5),
            ending in select(&["\n", "\r\n", "\r", "\n\n# a comment\n"][..]),
            gap in "[ \t]{0,2}",
            start in select(&["", "\u{feff}"][..]),
        ) {
            let lines: String = values.iter().map(|(key, value)| format!("{gap}{key}{gap}={gap}\"{value}\"{gap}{ending}")).collect();
            prop_assert_eq!(super::parse(&format!("{start}{lines}")), values);
        }
    }
}
