use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, io};

use fatcc_engine::{Digest, Epoch, Stamp, locked};

use super::lexer::is_identifier_byte;
use super::scan::Scan;

/// The files that this command has scanned. Its passes read mostly the same ones.
#[derive(Default)]
pub(crate) struct Sources {
    scanned: Mutex<HashMap<Stamp, Arc<Scanned>>>,
    mentions: Mutex<HashMap<(Digest, Digest), bool>>,
}

type Scanned = OnceLock<Option<Arc<Source>>>;

pub(crate) struct Source {
    pub stamp: Stamp,
    pub digest: Digest,
    pub scan: Scan,
}

impl Sources {
    /// `None` unless `path` is a readable regular file.
    pub fn get(&self, epoch: &Epoch, path: &Path) -> Option<Arc<Source>> {
        epoch.settle();
        let stamp = Stamp::of(&fs::metadata(path).ok().filter(fs::Metadata::is_file)?);
        let slot = Arc::clone(locked(&self.scanned).entry(stamp).or_default());
        let scan = || {
            let text = fs::read(path).ok()?;
            Some(Arc::new(Source { stamp, digest: Digest::of(&text), scan: Scan::of(&text) }))
        };
        slot.get_or_init(scan).clone()
    }

    /// Whether the file, which has this digest, holds any of `names` as a whole word.
    pub fn mentions(&self, path: &Path, digest: Digest, names: &[&[u8]]) -> io::Result<bool> {
        let question = (digest, Digest::of(&names.join(&b' ')));
        if let Some(&answer) = locked(&self.mentions).get(&question) {
            return Ok(answer);
        }
        let text = fs::read(path)?;
        let answer = names.iter().any(|name| has_word(&text, name));
        locked(&self.mentions).insert(question, answer);
        Ok(answer)
    }
}

pub(crate) fn has_word(text: &[u8], word: &[u8]) -> bool {
    memchr::memmem::find_iter(text, word).any(|start| {
        let neighbours = [text[..start].last(), text.get(start + word.len())];
        !neighbours.into_iter().flatten().any(|&byte| is_identifier_byte(byte))
    })
}
