//! The tables of a linked file whose order follows from the hashes of its symbols' names.

use object::elf::{self, Rela64, Sym64};
use object::{LittleEndian as LE, pod};

use super::{Elf, Symbols};
use crate::error::{Result, unsupported};

/// Each such section's number, and what lld would write there for the names as they are now.
pub(crate) fn dynamic_tables(file: &Elf) -> Result<Vec<(usize, Vec<u8>)>> {
    let symbols = Symbols::dynamic(file)?;
    let only = |kind| file.of_type(kind).next();
    let (Some((symbols_index, _)), Some((gnu_index, gnu))) =
        (only(elf::SHT_DYNSYM), only(elf::SHT_GNU_HASH))
    else {
        return unsupported("the file has no GNU hash table");
    };
    let header = [0, 4, 8, 12]
        .map(|offset| gnu.data.number(offset, 4, "the hash table").unwrap_or(0) as usize);
    let ([buckets, first, words, _], count) = (header, symbols.rows.len());
    let len = 16 + 8 * words + 4 * (buckets + count.saturating_sub(first));
    if buckets == 0
        || !words.is_power_of_two()
        || first > count
        || len as u64 != gnu.data.len()
        || only(elf::SHT_GNU_VERSYM).is_some()
    {
        return unsupported("the file's hash table is not one of lld's");
    }

    let hashes: Vec<u32> =
        symbols.rows.iter().map(|symbol| elf::gnu_hash(symbols.name(symbol))).collect();
    let mut order: Vec<usize> = (0..count).collect();
    order[first..].sort_by_key(|&row| {
        (hashes[row] as usize % buckets, symbols.rows[row].raw.st_name.get(LE))
    });
    let rows: Vec<Sym64<LE>> = order.iter().map(|&row| symbols.rows[row].raw).collect();
    let sorted_hashes: Vec<u32> = order[first..].iter().map(|&row| hashes[row]).collect();
    let mut tables = vec![
        (symbols_index, pod::bytes_of_slice(&rows).to_vec()),
        (gnu_index, gnu_table(header, &sorted_hashes)),
    ];

    let names = order.iter().map(|&row| symbols.name(&symbols.rows[row]));
    tables.extend(only(elf::SHT_HASH).map(|(index, _)| (index, old_table(names))));
    let mut new_rows = vec![0; count];
    order.iter().zip(0..).for_each(|(&old, new)| new_rows[old] = new);
    for (index, table) in file.of_type(elf::SHT_RELA) {
        tables.push((index, relocations(table.table()?, &new_rows)));
    }
    Ok(tables)
}

fn gnu_table(header: [usize; 4], hashes: &[u32]) -> Vec<u8> {
    let [bucket_count, first, words, shift] = header;
    let (mut filter, mut buckets, mut chains) =
        (vec![0u64; words], vec![0u32; bucket_count], Vec::new());
    let bucket_of = |hash: &u32| *hash as usize % bucket_count;
    for chain in hashes.chunk_by(|one, other| bucket_of(one) == bucket_of(other)) {
        buckets[bucket_of(&chain[0])] = (first + chains.len()) as u32;
        for (&hash, to_come) in chain.iter().zip((0..chain.len()).rev()) {
            filter[hash as usize / 64 % words] |=
                1 << (hash % 64) | 1 << (hash.wrapping_shr(shift as u32) % 64);
            chains.push(hash & !1 | u32::from(to_come == 0));
        }
    }
    let header = header.into_iter().flat_map(|field| (field as u32).to_le_bytes());
    let rest = buckets.into_iter().chain(chains).flat_map(u32::to_le_bytes);
    header.chain(filter.into_iter().flat_map(u64::to_le_bytes)).chain(rest).collect()
}

/// System V's.
fn old_table<'a>(names: impl ExactSizeIterator<Item = &'a [u8]>) -> Vec<u8> {
    let count = names.len();
    let (mut buckets, mut chains) = (vec![0; count], vec![0; count]);
    for (row, name) in names.enumerate().skip(1) {
        chains[row] = std::mem::replace(&mut buckets[elf::hash(name) as usize % count], row as u32);
    }
    [vec![count as u32; 2], buckets, chains]
        .concat()
        .into_iter()
        .flat_map(u32::to_le_bytes)
        .collect()
}

/// Those without a symbol come first, and keep their order.
fn relocations(mut rows: Vec<Rela64<LE>>, new_rows: &[u64]) -> Vec<u8> {
    for row in &mut rows {
        let info = row.r_info.get(LE);
        row.r_info.set(
            LE,
            new_rows
                .get((info >> 32) as usize)
                .map_or(info, |new| new << 32 | u64::from(info as u32)),
        );
    }
    rows.sort_by_key(|row| row.r_info.get(LE) >> 32);
    pod::bytes_of_slice(&rows).to_vec()
}
