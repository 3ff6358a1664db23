//! The container of clang's new offload driver: images, each with its triple and processor.
//!
//! ```text
//! header   magic, version: u32, length, offset of the entries, and their size (1) or number (2)
//! entry    image kind: u16, offload kind: u16, flags: u32, offset and number of strings, offset and length of the image
//! string   offsets of a key and of its value, and in version 2 the value's length
//! ```

use crate::bundle::{Entry, MAX_ID_LEN};
use crate::data::Data;
use crate::error::{Error, Result, malformed};

pub(crate) const MAGIC: &[u8] = b"\x10\xff\x10\xad";
pub(crate) const SECTION: &str = ".llvm.offloading";
const WHAT: &str = "the offload binary's header";
const HEADER_LEN: u64 = 32;
const ENTRY_LEN: u64 = 40;
const MAX_STRINGS: u64 = 256;
const MAX_ENTRIES: u64 = 4096;

pub(crate) struct OffloadBinary {
    pub data: Data,
    version: u64,
    pub images: Vec<Image>,
}

pub(crate) struct Image {
    /// Where its contents start in the container.
    pub offset: u64,
    pub entry: Entry,
    /// The kinds and flags, as they are stored.
    traits: u64,
    strings: Vec<[Vec<u8>; 2]>,
}

impl OffloadBinary {
    /// The container at the start of `data`.
    pub fn read(data: &Data) -> Result<Self> {
        let version = data.number(4, 4, WHAT)?;
        let count = match version {
            1 => 1,
            2 => data.number(24, 8, WHAT)?,
            _ => {
                return Err(Error::Unsupported(format!(
                    "the offload binary has the unknown version {version}"
                )));
            }
        };
        if count > MAX_ENTRIES {
            return malformed(format!(
                "the offload binary claims {count} images; the limit is {MAX_ENTRIES}"
            ));
        }
        let data = data.slice(0, data.number(8, 8, WHAT)?, "the offload binary")?;
        let entries =
            data.slice(data.number(16, 8, WHAT)?, count * ENTRY_LEN, "the offload binary's entry")?;
        let images =
            (0..count).map(|index| Image::read(&data, version, &entries.after(index * ENTRY_LEN)));
        Ok(Self { images: images.collect::<Result<_>>()?, version, data })
    }

    /// The container with only the images that `keep` chooses, or nothing if there are none.
    pub fn with_only(&self, keep: impl Fn(&Entry) -> bool) -> Data {
        let kept: Vec<&Image> = self.images.iter().filter(|image| keep(&image.entry)).collect();
        if kept.is_empty() || kept.len() == self.images.len() {
            return if kept.is_empty() { Data::default() } else { self.data.clone() };
        }
        let pairs_start = HEADER_LEN + ENTRY_LEN * kept.len() as u64;
        let texts_start =
            pairs_start + 24 * kept.iter().map(|image| image.strings.len() as u64).sum::<u64>();
        let (mut pairs, mut texts, mut first_pairs) = (Vec::new(), Vec::new(), Vec::new());
        for image in &kept {
            first_pairs.push(pairs_start + 8 * pairs.len() as u64);
            for pair in &image.strings {
                for text in pair {
                    pairs.push(texts_start + texts.len() as u64);
                    texts.extend(text.iter().chain(&[0]));
                }
                pairs.push(pair[1].len() as u64);
            }
        }
        let (mut contents, mut entries) = (Data::from(texts), Vec::new());
        for (image, first_pair) in kept.iter().zip(first_pairs) {
            contents.align(8);
            entries.extend([
                image.traits,
                first_pair,
                image.strings.len() as u64,
                texts_start + contents.len(),
                image.entry.data.len(),
            ]);
            contents.append(&image.entry.data);
        }
        contents.align(8);
        let header = [texts_start + contents.len(), HEADER_LEN, kept.len() as u64];
        let numbers = header.into_iter().chain(entries).chain(pairs).flat_map(u64::to_le_bytes);
        let start = MAGIC.iter().copied().chain((self.version as u32).to_le_bytes());
        let mut whole = Data::from(start.chain(numbers).collect::<Vec<u8>>());
        whole.append(&contents);
        whole
    }
}

impl Image {
    fn read(binary: &Data, version: u64, entry: &Data) -> Result<Self> {
        let [traits, strings, count, offset, len] =
            [0, 8, 16, 24, 32].map(|offset| entry.number(offset, 8, WHAT));
        let (traits, count, offset) = (traits?, count?, offset?);
        if count > MAX_STRINGS {
            return malformed(format!(
                "the offload binary claims {count} strings; the limit is {MAX_STRINGS}"
            ));
        }
        let pair_len = if version == 1 { 16 } else { 24 };
        let pairs = binary.slice(strings?, count * pair_len, "the offload binary's strings")?;
        let text = |position: u64| -> Result<Vec<u8>> {
            let start = pairs.number(position, 8, WHAT)?;
            let bytes = binary.read(
                start,
                binary.len().saturating_sub(start).min(MAX_ID_LEN),
                "a string",
            )?;
            Ok(bytes.into_iter().take_while(|&byte| byte != 0).collect())
        };
        let strings =
            (0..count).map(|pair| Ok([text(pair * pair_len)?, text(pair * pair_len + 8)?]));
        let strings: Vec<_> = strings.collect::<Result<_>>()?;
        let value = |wanted: &str| -> String {
            let bytes = strings
                .iter()
                .filter(|[key, _]| key == wanted.as_bytes())
                .take(1)
                .flat_map(|[_, value]| value);
            bytes
                .map(|&byte| if byte.is_ascii_graphic() { char::from(byte) } else { '?' })
                .collect()
        };
        let kind = match (traits >> 16) as u16 {
            1 => "openmp",
            2 => "cuda",
            // LLVM has changed HIP's number, but not the version.
            3 | 4 => "hip",
            _ => "other",
        };
        let triple = value("triple");
        let gap = if triple.matches('-').count() < 3 { "--" } else { "-" };
        let id = format!("{kind}-{triple}{gap}{}", value("arch"));
        let data = binary.slice(offset, len?, "the offload binary's image")?;
        Ok(Self { offset, entry: Entry { id, data }, traits, strings })
    }
}
