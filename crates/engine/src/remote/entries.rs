//! Cache entries on a server. Under a key it lists, for each state of the inputs:
//!
//! ```text
//! 00/inputs/00      a set of inputs, with no stamps and with numbers for the roots
//! 00/artifacts/00
//! 00/value          with the key and the names of the other blobs, which ties them together
//! ```

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Blob, BlobId, BlobList, Fault, NoResult, Remote, RemoteMode, Roots, Server};
use crate::bytes::{decode, encode};
use crate::cache::{Entry, MAX_VARIANTS};
use crate::digest::{Digest, Key};
use crate::inputs::Inputs;
use crate::miss::Miss;
use crate::store::Artifact;
use crate::threads::side_by_side;

/// For values and sets of inputs, which are held in memory. Real ones are under a megabyte.
const LARGEST_RECORD: u64 = 32 << 20;
const MOST_BLOBS: usize = 32;

/// Whether a set of inputs holds on this machine.
pub(super) type Verdict = OnceLock<Result<Arc<Inputs>, NoResult>>;

#[derive(Default, PartialEq, Serialize, serde::Deserialize)]
struct Parts {
    inputs: Vec<BlobId>,
    artifacts: Vec<BlobId>,
}

struct Variant {
    parts: Parts,
    value: BlobId,
}

impl Remote {
    /// The server's result for `key` whose inputs hold here.
    pub fn get<T: DeserializeOwned>(
        &self,
        key: Digest,
        roots: &Roots,
    ) -> Result<Entry<T>, NoResult> {
        let key = self.shared(key);
        let mut first_miss = None;
        for variant in variants(self.call(RemoteMode::Read, |server| server.look_up(key))?) {
            let inputs = side_by_side(&variant.parts.inputs, |blob| self.inputs(blob, roots));
            match inputs.into_iter().collect() {
                Ok(inputs) => return self.open(key, &variant, inputs),
                Err(miss @ NoResult::Miss(_)) => first_miss = first_miss.or(Some(miss)),
                Err(fault) => return Err(fault),
            }
        }
        Err(first_miss.unwrap_or(NoResult::Miss(Miss::Unknown.to_string())))
    }

    pub fn put<T: Serialize>(
        &self,
        key: Digest,
        roots: &Roots,
        entry: &Entry<T>,
    ) -> Result<(), NoResult> {
        let key = self.shared(key);
        let unfit = || NoResult::Miss("its inputs mean nothing on another machine".into());
        let portable =
            |inputs: &Arc<Inputs>| record(&inputs.moved(|path| Some(roots.abstracted(path)))?).ok();
        let mut blobs: Vec<Blob> =
            entry.inputs.iter().map(portable).collect::<Option<_>>().ok_or_else(unfit)?;
        blobs.extend(entry.artifacts.iter().map(|artifact| Blob::File(artifact.file())));
        self.call(RemoteMode::Write, |server| {
            let mut inputs = server.upload(&blobs)?;
            let parts = Parts { artifacts: inputs.split_off(entry.inputs.len()), inputs };
            let value = server.upload(&[record(&(key, &parts, &entry.value))?])?.remove(0);
            // Of two writers at once, one loses its variant, which costs a miss.
            let mut all = variants(server.look_up(key)?);
            all.retain(|old| old.parts.inputs != parts.inputs);
            all.insert(0, Variant { parts, value });
            server.publish(key, listing(all))
        })
    }

    /// Editions of fatcc share a server, but no entries.
    fn shared(&self, key: Digest) -> Digest {
        self.cache.store().map_or(key, |store| store.own_key(key))
    }

    /// The toolchain's headers are among the inputs of every pass. So a set that holds is kept
    /// with this machine's stamps, and is neither downloaded nor hashed again.
    fn inputs(&self, blob: &BlobId, roots: &Roots) -> Result<Arc<Inputs>, NoResult> {
        let key = Key::new("shared inputs").text(&blob.hash).texts(roots.folders()).finish();
        let check = || {
            if let Some(inputs) =
                self.cache.get::<()>(key).ok().and_then(|mut entry| entry.inputs.pop())
            {
                return Ok(inputs);
            }
            let inputs = self.call(RemoteMode::Read, |server| {
                read::<Inputs>(server, blob)?.moved(|path| roots.concrete(path)).ok_or_else(garbled)
            })?;
            let inputs = Arc::new(
                inputs
                    .stamped(self.cache.epoch())
                    .map_err(|miss| NoResult::Miss(miss.to_string()))?,
            );
            let _ = self.cache.put(
                key,
                &mut Entry { value: (), artifacts: Vec::new(), inputs: vec![Arc::clone(&inputs)] },
            );
            Ok(inputs)
        };
        self.verdict(key).get_or_init(check).clone()
    }

    fn open<T: DeserializeOwned>(
        &self,
        key: Digest,
        variant: &Variant,
        inputs: Vec<Arc<Inputs>>,
    ) -> Result<Entry<T>, NoResult> {
        self.call(RemoteMode::Read, |server| {
            let (stored_key, parts, value) = read::<(Digest, Parts, T)>(server, &variant.value)?;
            if stored_key != key || parts != variant.parts {
                return Err(garbled());
            }
            let download = |blob| {
                let path = self.scratch.new_folder().map_err(local)?.join("download");
                server.download(blob, &mut fs_err::File::create(&path).map_err(local)?)?;
                Artifact::open(path).map_err(local)
            };
            Ok(Entry {
                value,
                artifacts: parts.artifacts.iter().map(download).collect::<Result<_, _>>()?,
                inputs,
            })
        })
    }
}

fn garbled() -> Fault {
    Fault::Single("it sent an entry that is not the one asked for".into())
}

fn local(error: std::io::Error) -> Fault {
    Fault::Single(error.to_string())
}

fn record(value: &impl Serialize) -> Result<Blob, Fault> {
    Ok(Blob::Bytes(encode(value).map_err(local)?.into()))
}

fn read<T: DeserializeOwned>(server: &dyn Server, blob: &BlobId) -> Result<T, Fault> {
    if blob.size > LARGEST_RECORD {
        return Err(garbled());
    }
    let mut bytes = Vec::new();
    server.download(blob, &mut bytes)?;
    decode(&bytes).map_err(|_| garbled())
}

/// Newest first.
fn variants(mut listing: BlobList) -> Vec<Variant> {
    listing.sort_by(|a, b| a.0.cmp(&b.0));
    let mut found: BTreeMap<String, (Parts, Option<BlobId>)> = BTreeMap::new();
    for (name, blob) in listing {
        let mut words = name.split('/');
        let (parts, value) = found.entry(words.next().unwrap_or_default().into()).or_default();
        match words.next() {
            Some("inputs") if parts.inputs.len() < MOST_BLOBS => parts.inputs.push(blob),
            Some("artifacts") if parts.artifacts.len() < MOST_BLOBS => parts.artifacts.push(blob),
            Some("value") => *value = Some(blob),
            _ => {}
        }
    }
    found
        .into_values()
        .filter_map(|(parts, value)| Some(Variant { parts, value: value? }))
        .take(MAX_VARIANTS)
        .collect()
}

fn listing(variants: Vec<Variant>) -> BlobList {
    let mut listing = BlobList::new();
    for (number, Variant { parts, value }) in variants.into_iter().take(MAX_VARIANTS).enumerate() {
        for (kind, blobs) in [("artifacts", parts.artifacts), ("inputs", parts.inputs)] {
            listing.extend(
                blobs
                    .into_iter()
                    .enumerate()
                    .map(|(index, blob)| (format!("{number:02}/{kind}/{index:02}"), blob)),
            );
        }
        listing.push((format!("{number:02}/value"), value));
    }
    listing
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_listing_settles_after_one_reading(names in vec("(0|1|\\.\\.|)(/(inputs|artifacts|value|\\.\\.))?(/[0-9]{1,2})?", 0..24)) {
            let named = names.into_iter().zip(0..).map(|(name, size)| (name, BlobId { hash: String::new(), size }));
            let once = listing(variants(named.collect()));
            prop_assert_eq!(listing(variants(once.iter().rev().cloned().collect())), once);
        }
    }
}
