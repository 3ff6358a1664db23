//! The user's config file, which holds `FATCC_*` settings that the environment does not.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use toml::Value;

use crate::bytes::joined;
use crate::error::{Error, Result};
use crate::setting_table::{self, Kind, Setting};

const LARGEST: u64 = 1 << 20;

type Variables = BTreeMap<String, OsString>;

/// The file, if the user has a home.
pub fn config_file() -> Option<PathBuf> {
    let folder = absolute("XDG_CONFIG_HOME").or_else(|| Some(absolute("HOME")?.join(".config")));
    Some(folder?.join("fatcc/config.toml"))
}

/// Whether the file has a value for the variable of this name.
pub fn has_setting(name: &str) -> bool {
    variables().is_ok_and(|variables| variables.contains_key(name))
}

/// A variable's value, if that is an absolute path.
pub(crate) fn absolute(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The file's settings, by the names of their variables.
pub(crate) fn variables() -> Result<&'static Variables> {
    static READ: OnceLock<std::result::Result<Variables, String>> = OnceLock::new();
    let read = || {
        let Some(path) = config_file() else { return Ok(Variables::new()) };
        read(&path).map_err(|fault| format!("{}: {fault}", path.display()))
    };
    READ.get_or_init(read).as_ref().map_err(|fault| {
        Error::user(
            fault,
            format!(
                "write lines such as `cache_size = \"20G\"`, with these keys: {}",
                Vec::from_iter(setting_table::all().filter_map(Setting::key)).join(", ")
            ),
        )
    })
}

fn read(path: &Path) -> std::result::Result<Variables, String> {
    // A home that is missing or shut has no settings.
    if !path.is_file() {
        return Ok(Variables::new());
    }
    let text =
        std::fs::File::open(path).and_then(|file| io::read_to_string(file.take(LARGEST + 1)));
    match text.map_err(|error| error.to_string())? {
        text if text.len() as u64 > LARGEST => Err("it is larger than 1 MiB".into()),
        text => parse(&text, path.parent().unwrap_or(path)),
    }
}

fn parse(text: &str, folder: &Path) -> std::result::Result<Variables, String> {
    // The error's own text would quote the line, which may hold a secret.
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        format!("line {}: {}", before.filter(|&byte| byte == b'\n').count() + 1, error.message())
    })?;
    let variable = |(key, value): (String, Value)| {
        let text = match &value {
            Value::Table(pairs) => pairs
                .iter()
                .map(|(name, value)| Some(format!("{name}={}\n", scalar(value)?)))
                .collect(),
            value => scalar(value),
        };
        let text =
            text.ok_or_else(|| format!("`{key}` is not text, a number or a table of those"))?;
        let setting = setting_table::all().find(|setting| setting.key().as_ref() == Some(&key));
        let setting = setting.ok_or_else(|| format!("`{key}` is not a setting"))?;
        Ok((setting.name.into(), from_folder(folder, setting, text)))
    };
    table.into_iter().map(variable).collect()
}

/// The value, with any path in it starting from `folder` or from `~/`.
fn from_folder(folder: &Path, setting: &Setting, text: String) -> OsString {
    let path = |text: &str| {
        text.strip_prefix("~/")
            .zip(absolute("HOME"))
            .map_or_else(|| folder.join(text), |(rest, home)| home.join(rest))
    };
    match (setting.name, text.split_once(':')) {
        ("FATCC_REMOTE", Some((scheme @ ("unix" | "file"), place))) if !place.is_empty() => {
            joined(format!("{scheme}:"), path(place))
        }
        ("FATCC_CLANG", _) if text.contains('/') => path(&text).into(),
        _ if setting.kind == Kind::Path && !text.is_empty() => path(&text).into(),
        _ => text.into(),
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        Value::Boolean(switch) => Some(switch.to_string()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = "clang = \"bin/clang\"\nremote = \"unix:sock\"\njobs = 4\nremote_ca = \"ca.pem\"\n[remote_headers]\nkey = \"a,b\"\n";
        let expected = [
            ("FATCC_CLANG", "/etc/bin/clang"),
            ("FATCC_REMOTE", "unix:/etc/sock"),
            ("FATCC_JOBS", "4"),
            ("FATCC_REMOTE_CA", "/etc/ca.pem"),
            ("FATCC_REMOTE_HEADERS", "key=a,b\n"),
        ];
        let expected = Variables::from(expected.map(|(name, value)| (name.into(), value.into())));
        for text in [clean.into(), format!("\u{feff}{}", clean.replace('\n', " \r\n\r\n\t"))] {
            assert_eq!(parse(&text, Path::new("/etc")), Ok(expected.clone()));
        }
    }

    #[test]
    fn faults_are_placed_and_not_quoted() {
        let fault = |text| parse(text, Path::new("/")).unwrap_err();
        assert_eq!(fault("remote_mod = 1"), "`remote_mod` is not a setting");
        let unquoted = fault("\nremote_headers = key=hunter2");
        assert!(unquoted.starts_with("line 2: ") && !unquoted.contains("hunter2"), "{unquoted}");
    }
}
