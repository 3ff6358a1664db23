use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use fatcc_engine::{Digest, Epoch, Stamp, locked};

use super::scan::Scan;

/// The files that this command has scanned. Its passes read mostly the same ones.
#[derive(Default)]
pub(crate) struct Scans {
    scanned: Mutex<HashMap<Stamp, Arc<Scanned>>>,
}

type Scanned = OnceLock<Option<Arc<ScannedFile>>>;

pub(crate) struct ScannedFile {
    pub stamp: Stamp,
    pub digest: Digest,
    pub scan: Scan,
}

impl Scans {
    /// `None` unless `path` is a readable regular file that holds still.
    pub fn get(&self, epoch: &Epoch, path: &Path) -> Option<Arc<ScannedFile>> {
        epoch.settle();
        let stamp = Stamp::at(path)?;
        let slot = Arc::clone(locked(&self.scanned).entry(stamp).or_default());
        let scan = || {
            let (text, _) = read_stamped(path).ok().filter(|(_, later)| *later == stamp)?;
            Some(Arc::new(ScannedFile { stamp, digest: Digest::of(&text), scan: Scan::of(&text) }))
        };
        slot.get_or_init(scan).clone()
    }
}

pub(crate) fn read_stamped(path: &Path) -> std::io::Result<(Vec<u8>, Stamp)> {
    Stamp::reading(path, |mut file| {
        let mut text = Vec::new();
        file.read_to_end(&mut text).map(|_| text)
    })
}
