//! Results by key, each with the inputs under which it holds.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bytes::encode;
use crate::digest::Digest;
use crate::inputs::{Checked, Inputs};
use crate::miss::Miss;
use crate::roots::Roots;
use crate::stamp::Epoch;
use crate::store::{Artifact, Store};
use crate::system::locked;

/// How many states of its inputs one key remembers: the branches that a user switches between.
pub(crate) const MAX_VARIANTS: usize = 12;

/// A result. The key covers the command; `inputs` cover what the command found when it ran.
#[derive(Clone)]
pub struct Entry<T> {
    pub value: T,
    pub artifacts: Vec<Artifact>,
    /// In several sets, so that entries can share one: the headers of the toolchain, say.
    pub inputs: Vec<Arc<Inputs>>,
}

impl<T> Entry<T> {
    /// A result that its key alone stands for.
    pub fn of(value: T, artifacts: Vec<Artifact>) -> Self {
        Self { value, artifacts, inputs: Vec::new() }
    }
}

#[derive(Serialize, Deserialize)]
struct Variant {
    inputs: Vec<Digest>,
    artifacts: Vec<Digest>,
    #[serde(with = "serde_bytes")]
    value: Vec<u8>,
}

impl Variant {
    fn entry<T: DeserializeOwned>(
        &self,
        store: &Store,
        inputs: Vec<Arc<Inputs>>,
    ) -> Result<Entry<T>, Miss> {
        let artifacts = self.artifacts.iter().map(|&digest| store.artifact(digest));
        Ok(Entry {
            artifacts: artifacts.collect::<Result<_, _>>()?,
            value: decode(&self.value)?,
            inputs,
        })
    }
}

/// A set of inputs that holds, and the digest under which its best stamps are stored.
type Verdict = Result<(Digest, Arc<Inputs>), Miss>;

pub struct Cache {
    /// Without a store, the reason.
    store: Result<Store, String>,
    epoch: Epoch,
    verdicts: Mutex<HashMap<Digest, Arc<OnceLock<Verdict>>>>,
}

impl Cache {
    pub(crate) fn new(store: Result<Store, String>) -> Self {
        Self { store, epoch: Epoch::now(), verdicts: Mutex::default() }
    }

    pub(crate) fn epoch(&self) -> &Epoch {
        &self.epoch
    }

    pub fn store(&self) -> Option<&Store> {
        self.store.as_ref().ok()
    }

    /// The result for `key` whose inputs hold now. A miss gives the newest result's reason.
    pub fn get<T: DeserializeOwned>(&self, key: Digest) -> Result<Entry<T>, Miss> {
        let store = self.store.as_ref().map_err(|reason| Miss::Because(reason.clone()))?;
        let mut variants = variants(store, key)?;
        let mut first_miss = None;
        for index in 0..variants.len() {
            match self.open(store, &variants[index]) {
                Ok((restamped, entry)) => {
                    if restamped != variants[index].inputs {
                        variants[index].inputs = restamped;
                        let _ = set_variants(store, key, &variants);
                    }
                    return Ok(entry);
                }
                Err(miss) => first_miss = first_miss.or(Some(miss)),
            }
        }
        Err(first_miss.unwrap_or(Miss::Unknown))
    }

    /// The same for a result whose inputs have numbers for their roots.
    pub(crate) fn get_moved<T: DeserializeOwned>(
        &self,
        key: Digest,
        roots: &Roots,
    ) -> Result<Entry<T>, Miss> {
        let store = self.store().ok_or(Miss::Unknown)?;
        let here = |&digest: &Digest| {
            let inputs = decode::<Inputs>(&store.blob(digest)?)?.moved(|path| roots.concrete(path));
            inputs.ok_or(Miss::Damaged)?.stamped(&self.epoch).map(Arc::new)
        };
        let open = |variant: &Variant| {
            variant.entry(store, variant.inputs.iter().map(here).collect::<Result<_, _>>()?)
        };
        variants(store, key)?.iter().find_map(|variant| open(variant).ok()).ok_or(Miss::Unknown)
    }

    /// Stores a result, and moves its artifacts into the store. Failure only costs a later miss.
    pub fn put<T: Serialize>(&self, key: Digest, entry: &mut Entry<T>) -> io::Result<()> {
        let Some(store) = self.store() else { return Ok(()) };
        for artifact in &mut entry.artifacts {
            store.adopt(artifact)?;
        }
        let inputs = entry.inputs.iter().map(|inputs| store.add_blob(&encode(&**inputs)?));
        let variant = Variant {
            inputs: inputs.collect::<io::Result<_>>()?,
            artifacts: entry.artifacts.iter().map(Artifact::digest).collect(),
            value: encode(&entry.value)?,
        };
        // What was missing or damaged a moment ago is whole now.
        locked(&self.verdicts).retain(|digest, _| !variant.inputs.contains(digest));
        let mut variants = variants(store, key).unwrap_or_default();
        variants.retain(|old| old.inputs != variant.inputs);
        variants.insert(0, variant);
        variants.truncate(MAX_VARIANTS);
        set_variants(store, key, &variants)
    }

    fn open<T: DeserializeOwned>(
        &self,
        store: &Store,
        variant: &Variant,
    ) -> Result<(Vec<Digest>, Entry<T>), Miss> {
        let verdicts = variant.inputs.iter().map(|&digest| self.verdict(store, digest));
        let (digests, inputs) = verdicts.collect::<Result<_, _>>()?;
        Ok((digests, variant.entry(store, inputs)?))
    }

    /// The passes of a file share most of their inputs, so each set is checked once.
    fn verdict(&self, store: &Store, digest: Digest) -> Verdict {
        let verdict = Arc::clone(locked(&self.verdicts).entry(digest).or_default());
        let check = || {
            let inputs: Inputs = decode(&store.blob(digest)?)?;
            Ok(match inputs.check(&self.epoch)? {
                Checked::Current => (digest, Arc::new(inputs)),
                Checked::Restamped(inputs) => {
                    let stored = encode(&inputs).and_then(|bytes| store.add_blob(&bytes));
                    (stored.unwrap_or(digest), Arc::new(inputs))
                }
            })
        };
        verdict.get_or_init(check).clone()
    }
}

fn variants(store: &Store, key: Digest) -> Result<Vec<Variant>, Miss> {
    decode(&store.record(key)?)
}

fn set_variants(store: &Store, key: Digest, variants: &[Variant]) -> io::Result<()> {
    store.set_record(key, &encode(variants)?)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Miss> {
    crate::bytes::decode(bytes).map_err(|_| Miss::Damaged)
}
