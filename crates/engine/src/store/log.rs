//! The records of the latest commands. Each is appended by one write, and ends in the only zero
//! byte that it has, so a torn one costs no other.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use super::Store;
use crate::records::CommandRecord;

/// Of each of the two files. A pass that runs takes about a kilobyte.
const LARGEST: u64 = 16 << 20;

impl Store {
    pub(crate) fn log(&self, record: &CommandRecord) -> io::Result<()> {
        let [older, newer] = self.log_files();
        let frame = postcard::to_stdvec_cobs(record).map_err(io::Error::other)?;
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(&newer)?;
        file.write_all(&[&[0], &frame[..]].concat())?;
        let status = file.metadata()?;
        // If two commands both moved it, the second would replace it with an empty one.
        if status.len() > LARGEST.min(self.limit / 16)
            && file.try_lock().is_ok()
            && fs::metadata(&newer)?.ino() == status.ino()
        {
            fs::rename(newer, older)?;
        }
        Ok(())
    }

    /// In the order in which they ended.
    pub fn commands(&self) -> Vec<CommandRecord> {
        let mut bytes = self.log_files().map(|path| fs::read(path).unwrap_or_default()).concat();
        let frames = bytes.split_mut(|&byte| byte == 0);
        frames.filter_map(|frame| postcard::from_bytes_cobs(frame).ok()).collect()
    }

    /// The number changes with the form of a record.
    pub(super) fn log_files(&self) -> [PathBuf; 2] {
        ["commands-1.old", "commands-1"].map(|name| self.root.join(name))
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn the_log_keeps_the_latest_within_its_limit_and_survives_a_torn_record() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 16 * 4000, "test").unwrap();
        for number in 0..1000 {
            let (name, start, events) = (number.to_string(), SystemTime::now(), Default::default());
            let _ = OpenOptions::new()
                .append(true)
                .open(&store.log_files()[1])
                .map(|mut file| file.write_all(b"\x09torn"));
            store
                .log(&CommandRecord {
                    name,
                    folder: "/".into(),
                    start,
                    wall: Duration::ZERO,
                    cores: 1,
                    events,
                })
                .unwrap();
        }
        let numbers: Vec<u32> =
            store.commands().iter().map(|command| command.name.parse().unwrap()).collect();
        assert!((100..400).contains(&numbers.len()), "{}", numbers.len());
        assert!(numbers.iter().copied().eq(1000 - numbers.len() as u32..1000));
    }
}
