use std::collections::HashMap;
use std::fs;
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
    /// `None` unless `path` is a readable regular file.
    pub fn get(&self, epoch: &Epoch, path: &Path) -> Option<Arc<ScannedFile>> {
        epoch.settle();
        let stamp = Stamp::of(&fs::metadata(path).ok().filter(fs::Metadata::is_file)?);
        let slot = Arc::clone(locked(&self.scanned).entry(stamp).or_default());
        let scan = || {
            let text = fs::read(path).ok()?;
            Some(Arc::new(ScannedFile { stamp, digest: Digest::of(&text), scan: Scan::of(&text) }))
        };
        slot.get_or_init(scan).clone()
    }
}
