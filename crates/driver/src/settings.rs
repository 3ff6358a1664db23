//! fatcc's own settings, from the environment and the config file. `setting_table` describes them.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use fatcc_engine::{Server, Store};

use crate::config::{self, absolute};
use crate::error::{Error, Result};

const DEFAULT_CACHE_SIZE: u64 = 10 << 30;
const A_SIZE: &str = "a size such as 500M or 20G";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Explain {
    Nothing,
    Files,
    Jobs,
}

#[derive(Clone)]
pub struct Settings {
    pub cache: bool,
    /// `None` if the user has no home.
    pub cache_folder: Option<PathBuf>,
    pub cache_size: u64,
    pub snapshots: bool,
    /// `None` leaves it to the size of the memory.
    pub snapshot_memory: Option<u64>,
    pub jobs: Option<NonZero<usize>>,
    /// What jobs may take together. `None` leaves it to the size of the memory.
    pub memory: Option<u64>,
    pub explain: Explain,
    pub verify: bool,
    /// Whether to print each command. Only options turn this on.
    pub echo: bool,
    pub trace: Option<PathBuf>,
    /// The shared cache or build farm. Only the command has one, and not the library.
    pub server: Option<Arc<dyn Server>>,
    /// The limit of a shared folder.
    pub remote_size: u64,
}

/// A variable that is set to nothing counts as not set, even if the config file has a value.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name)
        .or_else(|| config::variables().ok()?.get(name).cloned())
        .filter(|value| !value.is_empty())
}

/// A folder for what must outlast the cache, because builds remember its path.
pub fn data_folder() -> Result<PathBuf> {
    let in_home = variable("HOME").map(|home| PathBuf::from(home).join(".local/share"));
    let bases = variable("XDG_DATA_HOME")
        .map(PathBuf::from)
        .into_iter()
        .chain(in_home)
        .chain(variable("FATCC_CACHE_DIR").map(PathBuf::from));
    let mut folders = bases.filter_map(|base| std::path::absolute(base.join("fatcc")).ok());
    let found = folders.find(|folder| std::fs::create_dir_all(folder).is_ok());
    found.ok_or_else(|| {
        Error::user("there is no writable folder for fatcc's data", "set XDG_DATA_HOME to one")
    })
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        config::variables()?;
        let user_cache =
            || absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
        Ok(Self {
            cache: parsed("FATCC_CACHE", "0 or 1", switch)?.unwrap_or(true),
            cache_folder: variable("FATCC_CACHE_DIR")
                .map(PathBuf::from)
                .or_else(|| Some(user_cache()?.join("fatcc"))),
            cache_size: parsed("FATCC_CACHE_SIZE", A_SIZE, size)?.unwrap_or(DEFAULT_CACHE_SIZE),
            snapshots: parsed("FATCC_SNAPSHOTS", "0 or 1", switch)?.unwrap_or(true),
            snapshot_memory: parsed("FATCC_SNAPSHOT_MEMORY", A_SIZE, size)?,
            jobs: parsed("FATCC_JOBS", "a number from 1 up", |text| text.parse().ok())?,
            memory: parsed("FATCC_MEMORY", A_SIZE, size)?,
            explain: parsed("FATCC_EXPLAIN", "0, 1 or 2", explain)?.unwrap_or(Explain::Nothing),
            remote_size: parsed("FATCC_REMOTE_SIZE", A_SIZE, size)?.unwrap_or(DEFAULT_CACHE_SIZE),
            verify: parsed("FATCC_VERIFY", "0 or 1", switch)?.unwrap_or(false),
            echo: false,
            trace: variable("FATCC_TRACE").map(PathBuf::from),
            server: None,
        })
    }

    /// A farm's worker may have no home. Its cache only saves hashing the toolchain for each job.
    pub(crate) fn for_worker() -> Self {
        let folder = std::env::temp_dir().join(format!("fatcc-worker-{}", fatcc_engine::user_id()));
        Self {
            cache: true,
            cache_folder: Some(folder),
            cache_size: DEFAULT_CACHE_SIZE,
            snapshots: false,
            snapshot_memory: None,
            jobs: None,
            memory: None,
            explain: Explain::Nothing,
            remote_size: DEFAULT_CACHE_SIZE,
            verify: false,
            echo: false,
            trace: None,
            server: None,
        }
    }

    /// Opens the cache folder, whether or not compiles are to use it.
    pub fn open_store(&self) -> Result<Store> {
        let remedy = "set FATCC_CACHE_DIR to a folder that only you can write to";
        let folder =
            self.cache_folder.as_ref().ok_or_else(|| Error::user("HOME is not set", remedy))?;
        Store::open(folder, self.cache_size, env!("FATCC_EDITION")).map_err(|error| {
            Error::user(
                format!("the cache in {} cannot be used: {error}", folder.display()),
                remedy,
            )
        })
    }
}

fn parsed<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(value) = variable(name) else { return Ok(None) };
    match value.to_str().and_then(|text| parse(text.trim())) {
        Some(parsed) => Ok(Some(parsed)),
        None => Err(Error::user(
            format!("{name} is set to '{}'", value.display()),
            format!("set it to {expected}"),
        )),
    }
}

fn switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "true" | "yes" => Some(true),
        "0" | "off" | "false" | "no" => Some(false),
        _ => None,
    }
}

fn explain(text: &str) -> Option<Explain> {
    let by_switch = |is_on| if is_on { Explain::Files } else { Explain::Nothing };
    if text == "2" { Some(Explain::Jobs) } else { switch(text).map(by_switch) }
}

/// Reads a number of bytes, such as `500M`.
pub fn size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_uppercase();
    let unit = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(&unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|&known| known == unit)?;
    let bytes = number.trim().parse::<f64>().ok()? * 1024f64.powi(power as i32);
    (bytes >= 1.0).then_some(bytes as u64)
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn sizes_read_as_people_write_them() {
        for (text, bytes) in
            [("4096", 4096), ("500M", 500 << 20), ("1.5 GB", 3 << 29), ("2gib", 2 << 30)]
        {
            assert_eq!(size(text), Some(bytes), "{text}");
        }
        for text in ["", "G", "-1G", "0", "ten", "5X", "1e3"] {
            assert_eq!(size(text), None, "{text}");
        }
    }
}
