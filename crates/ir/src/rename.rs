//! Changes names in bitcode for others of the same length, so that nothing else moves. The result
//! is the file that LLVM would have written with the new names.

use aho_corasick::AhoCorasick;
use md5::{Digest as _, Md5};

use crate::codes::{block, constant, metadata, module};
use crate::module::{Symbol, attribute_groups, names, value_of};
use crate::stream::{Bits, Block, Item, Record, text};
use crate::{Error, Result, malformed, unsupported};

/// `bitcode` for another processor. All of its functions must be for `old`, or for any.
pub fn with_processor(bitcode: &[u8], old: &str, new: &str) -> Result<Vec<u8>> {
    check_unhashed(bitcode)?;
    let mut renamed = bitcode.to_vec();
    for group in attribute_groups(bitcode)? {
        let Some(place) = value_of("target-cpu", &group) else { continue };
        let is_old = text(&group.values[place.clone()]) == old.as_bytes();
        let fits = old.len() == new.len()
            && old.bytes().chain(new.bytes()).all(|byte| byte.is_ascii_graphic());
        let Some(start) = group.plain_start.filter(|_| is_old && fits) else {
            return unsupported("a function names its own processor");
        };
        let chunks = |value: &u64| (value.checked_ilog2().unwrap_or(0) / 5 + 1) as usize;
        let first = start + 6 * group.values[..place.start].iter().map(chunks).sum::<usize>();
        // Each character takes two chunks, of which the first says that there is another.
        let encoded = new.bytes().map(|byte| u16::from(byte >> 5) << 6 | 32 | u16::from(byte & 31));
        let bits = encoded.flat_map(|chunks| (0..12).map(move |bit| (chunks >> bit & 1) as u8));
        for (position, bit) in (first..).zip(bits) {
            let byte = &mut renamed[position / 8];
            *byte = *byte & !(1 << (position % 8)) | bit << (position % 8);
        }
    }
    Ok(renamed)
}

/// `bitcode` with each old text replaced by its new one, in the names of symbols and in metadata.
/// The texts must be so long that they stand nowhere by chance.
pub fn with_texts(
    bitcode: &[u8],
    old: &[impl AsRef<[u8]>],
    new: &[impl AsRef<[u8]>],
) -> Result<Vec<u8>> {
    check_unhashed(bitcode)?;
    if !old.iter().map(|text| text.as_ref().len()).eq(new.iter().map(|text| text.as_ref().len())) {
        return unsupported("the names differ in length");
    }
    replaced(bitcode, old, new)
}

/// Before LTO, LLVM calls what has no name `anon.HASH.N`, by a hash of all public names. If it has
/// done so, that hash, and what it would be with `new` for `old` in those names.
pub fn derived_hashes(bitcode: &[u8], old: &str, new: &str) -> Result<Option<[String; 2]>> {
    const INTERNAL_AND_PRIVATE: [u64; 2] = [3, 9];
    let (names, mut public, mut anonymous) = (names(bitcode)?, Vec::new(), Vec::new());
    for record in Block::outermost(bitcode, block::MODULE)?.records() {
        let record = record?;
        if [module::VARIABLE, module::FUNCTION].contains(&record.code) {
            let symbol = Symbol::of(&record, names)?;
            anonymous.extend(symbol.name.strip_prefix(b"anon.").and_then(|rest| rest.get(..32)));
            public.extend(
                (symbol.is_defined && !INTERNAL_AND_PRIVATE.contains(&record.values[5]))
                    .then_some(symbol),
            );
        }
    }
    public.sort_by_key(|symbol| !symbol.is_function);
    let all = public.iter().map(|symbol| symbol.name).collect::<Vec<_>>().concat();
    let hashes = [&all, &replaced(&all, &[old], &[new])?]
        .map(|names| format!("{:032x}", u128::from_be_bytes(Md5::digest(names).into())));
    match anonymous.iter().all(|hash| *hash == hashes[0].as_bytes()) {
        true => Ok((!anonymous.is_empty()).then_some(hashes)),
        false => unsupported("it has names that are derived in an unknown way"),
    }
}

fn replaced(bytes: &[u8], old: &[impl AsRef<[u8]>], new: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
    let finder = AhoCorasick::new(old).map_err(|error| Error::Unsupported(error.to_string()))?;
    Ok(finder.replace_all_bytes(bytes, new))
}

/// The MD5 sums that the debug information has for source files, in hexadecimal. Those of files
/// that only one function knows of are left out.
pub fn source_checksums(bitcode: &[u8]) -> Result<Vec<&[u8]>> {
    const MD5: u64 = 1;
    let (mut strings, mut checksums) = (Vec::new(), Vec::new());
    let block =
        Block::outermost(bitcode, block::MODULE)?.inner(block::METADATA).next().transpose()?;
    for record in block.into_iter().flat_map(Block::records) {
        let record = record?;
        match (record.code, &record.values[..]) {
            (metadata::STRINGS, _) => strings = metadata_strings(&record)?,
            (metadata::FILE, &[_, _, _, MD5, number, ..]) => checksums.extend(
                strings.get((number as usize).wrapping_sub(1)).filter(|sum| sum.len() == 32),
            ),
            _ => {}
        }
    }
    Ok(checksums)
}

pub(crate) fn metadata_strings<'a>(record: &Record<'a>) -> Result<Vec<&'a [u8]>> {
    let damaged = || Error::Malformed("the bitcode's metadata strings are damaged".into());
    let &[count, offset] = &record.values[..] else { return Err(damaged()) };
    let (lengths, mut rest) = record.blob.split_at_checked(offset as usize).ok_or_else(damaged)?;
    let mut lengths = Bits::of(lengths);
    (0..count)
        .map(|_| rest.split_off(..lengths.variable(6)? as usize).ok_or_else(damaged))
        .collect()
}

/// If two modules are the same but for one positive integer, its two values.
pub fn sole_difference(first: &[u8], second: &[u8]) -> Result<[u64; 2]> {
    let [first, second] = [flattened(first)?, flattened(second)?];
    let differing: Vec<_> = first.iter().zip(&second).filter(|(one, other)| one != other).collect();
    let number = |(kind, code, values, _): &Flat| match values[..] {
        [signed] if (*kind, *code, signed & 1) == (block::CONSTANTS, constant::INTEGER, 0) => {
            Ok(signed >> 1)
        }
        _ => unsupported("the modules differ in more than a number"),
    };
    match differing[..] {
        [(one, other)] if first.len() == second.len() => Ok([number(one)?, number(other)?]),
        _ => unsupported("the modules do not differ in one place"),
    }
}

/// A record, after the kind of its block.
type Flat<'a> = (u64, u64, Vec<u64>, &'a [u8]);

/// The records of a module without functions, but for those that tell of the file.
fn flattened(bitcode: &[u8]) -> Result<Vec<Flat<'_>>> {
    let mut records = vec![(block::STRINGS, 0, Vec::new(), names(bitcode)?)];
    for item in Block::outermost(bitcode, block::MODULE)? {
        match item? {
            Item::Record(record)
                if [module::SYMBOLS_OFFSET, module::SOURCE_NAME].contains(&record.code) => {}
            Item::Record(record) => {
                records.push((block::MODULE, record.code, record.values, record.blob))
            }
            Item::Block(inner) => {
                let kind = inner.kind;
                for item in inner {
                    let Item::Record(record) = item? else {
                        return malformed("the module has code");
                    };
                    records.push((kind, record.code, record.values, record.blob));
                }
            }
        }
    }
    Ok(records)
}

/// ThinLTO puts a hash of the whole module into it.
fn check_unhashed(bitcode: &[u8]) -> Result<()> {
    Block::outermost(bitcode, block::MODULE)?.records().try_for_each(|record| match record?.code {
        module::HASH => unsupported("the bitcode holds its own hash"),
        _ => Ok(()),
    })
}
