//! Cache entries on a server. Each state of an action's inputs has a listing of its own:
//!
//! ```text
//! inputs/00      a set of inputs, with no stamps and with numbers for the roots
//! artifacts/00
//! value          with the key and the names of the other blobs, which ties them together
//! ```
//!
//! A server hides a listing once it has evicted any of its blobs. So the listing under the action's
//! key only names the others, as `variants/00/KEY`. A result without inputs stands there itself.

use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Blob, BlobId, BlobList, Fault, NoResult, Remote, RemoteMode, Server};
use crate::bytes::{decode, encode};
use crate::cache::{Entry, MAX_VARIANTS};
use crate::digest::{Digest, Key};
use crate::inputs::Inputs;
use crate::miss::Miss;
use crate::roots::Roots;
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
        let look_up = |key| self.call(RemoteMode::Read, |server| server.look_up(key));
        let open = |listing: BlobList| {
            let variant = Variant::of(listing).ok_or(NoResult::Miss(Miss::Unknown.to_string()))?;
            let inputs = side_by_side(&variant.parts.inputs, |blob| self.inputs(blob, roots));
            self.open(key, &variant, inputs.into_iter().collect::<Result<_, _>>()?)
        };
        let index = look_up(key)?;
        let (keys, mut first_miss) = (variant_keys(&index), None);
        for listing in side_by_side(&keys, |&key| look_up(key)) {
            match listing.and_then(open) {
                Ok(entry) => return Ok(entry),
                Err(why) => first_miss = first_miss.or(Some(why)),
            }
        }
        first_miss.map_or_else(|| open(index), Err)
    }

    pub fn put<T: Serialize>(
        &self,
        key: Digest,
        roots: &Roots,
        entry: &Entry<T>,
    ) -> Result<(), NoResult> {
        let key = self.shared(key);
        let unfit = || NoResult::Miss("its inputs mean nothing on another machine".into());
        let portable = |inputs: &Arc<Inputs>| {
            record(&inputs.moved(|path| Some(roots.abstracted(path)))?.without_stamps()).ok()
        };
        let mut blobs: Vec<Blob> =
            entry.inputs.iter().map(portable).collect::<Option<_>>().ok_or_else(unfit)?;
        blobs.extend(entry.artifacts.iter().map(|artifact| Blob::File(artifact.file())));
        self.call(RemoteMode::Write, |server| {
            let mut inputs = server.upload(&blobs)?;
            let parts = Parts { artifacts: inputs.split_off(entry.inputs.len()), inputs };
            let value = server.upload(&[record(&(key, &parts, &entry.value))?])?.remove(0);
            if parts.inputs.is_empty() {
                return server.publish(key, Variant { parts, value }.listing());
            }
            let own = Key::new("variant")
                .digest(key)
                .texts(parts.inputs.iter().map(|blob| &blob.hash))
                .finish();
            server.publish(own, Variant { parts, value }.listing())?;
            // Of two writers at once, one loses its variant, which costs a miss.
            let older = variant_keys(&server.look_up(key)?).into_iter().filter(|&old| old != own);
            // Every server always has the empty blob.
            let empty = server.upload(&[Blob::Bytes([].into())])?.remove(0);
            server.publish(key, index([own].into_iter().chain(older), &empty))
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
                read::<Inputs>(server, blob)?
                    .without_stamps()
                    .moved(|path| roots.concrete(path))
                    .ok_or_else(garbled)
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

impl Variant {
    fn of(mut listing: BlobList) -> Option<Self> {
        listing.sort_by(|a, b| a.0.cmp(&b.0));
        let named = |start: &str| -> Vec<BlobId> {
            let chosen = listing.iter().filter(|(name, _)| name.starts_with(start));
            chosen.take(MOST_BLOBS).map(|(_, blob)| blob.clone()).collect()
        };
        Some(Self {
            parts: Parts { inputs: named("inputs/"), artifacts: named("artifacts/") },
            value: named("value").pop()?,
        })
    }

    fn listing(self) -> BlobList {
        let numbered = |kind: &'static str, blobs: Vec<BlobId>| {
            blobs
                .into_iter()
                .enumerate()
                .map(move |(index, blob)| (format!("{kind}/{index:02}"), blob))
        };
        let parts = numbered("artifacts", self.parts.artifacts)
            .chain(numbered("inputs", self.parts.inputs));
        parts.chain([("value".into(), self.value)]).collect()
    }
}

/// Newest first.
fn variant_keys(index: &BlobList) -> Vec<Digest> {
    let mut names: Vec<&str> =
        index.iter().filter_map(|(name, _)| name.strip_prefix("variants/")).collect();
    names.sort_unstable();
    let key =
        |name: &str| Some(Digest(blake3::Hash::from_hex(name.split_once('/')?.1).ok()?.into()));
    names.into_iter().filter_map(key).take(MAX_VARIANTS).collect()
}

fn index(keys: impl Iterator<Item = Digest>, empty: &BlobId) -> BlobList {
    let name = |(number, key)| (format!("variants/{number:02}/{key}"), empty.clone());
    keys.take(MAX_VARIANTS).enumerate().map(name).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_listing_settles_after_one_reading(names in vec("(inputs|artifacts|value|variants|\\.\\.)(/[0-9]{1,2})?(/[0a]{63,64})?", 0..24)) {
            let blob = |size| BlobId { hash: String::new(), size };
            let listing: BlobList = names.into_iter().zip((0..).map(blob)).collect();
            let keys = variant_keys(&listing);
            prop_assert_eq!(variant_keys(&index(keys.iter().copied(), &blob(0))), keys);
            let once = Variant::of(listing).map(Variant::listing);
            prop_assert_eq!(once.clone().and_then(|once| Variant::of(once.into_iter().rev().collect())).map(Variant::listing), once);
        }
    }
}
