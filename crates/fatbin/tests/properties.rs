//! What is written reads back, and no damage makes a reader panic.

use std::io::Write;
use std::path::{Path, PathBuf};

use fatbin::{
    Data, EntryId, Processor, TargetId, archive, bitcode, bundle, bundled_object, compressed,
    host_object, scan, spirv, text_bundle, thin,
};
use md5::Digest;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

fn entries() -> impl Strategy<Value = Vec<bundle::Entry>> {
    let entry = ("[ -~]{1,40}", vec(any::<u8>(), 0..300));
    vec(entry.prop_map(|(id, bytes)| bundle::Entry { id, data: bytes.into() }), 1..6)
}

fn contents<'a>(
    entries: impl IntoIterator<Item = &'a bundle::Entry>,
) -> Vec<(String, Option<Vec<u8>>)> {
    entries.into_iter().map(|entry| (entry.id.clone(), entry.data.to_vec().ok())).collect()
}

fn target() -> impl Strategy<Value = TargetId> {
    (0..Processor::all().len(), any::<[Option<bool>; 2]>()).prop_map(|(index, [sramecc, xnack])| {
        let known = &Processor::all()[index];
        TargetId {
            processor: known.name.into(),
            sramecc: sramecc.filter(|_| known.has_sramecc),
            xnack: xnack.filter(|_| known.has_xnack),
        }
    })
}

/// A compressed bundle, made here from the format's description.
fn packed(raw: &[u8], version: u16, zstd: bool) -> Vec<u8> {
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    let stream = if zstd {
        zstd::encode_all(raw, 1)
    } else {
        zlib.write_all(raw).and_then(|()| zlib.finish())
    };
    let stream = stream.unwrap_or_default();
    let number = |value: usize| value.to_le_bytes()[..if version == 3 { 8 } else { 4 }].to_vec();
    let total =
        if version == 1 { Vec::new() } else { number(stream.len() + 8 + usize::from(version) * 8) };
    [
        b"CCOB",
        &version.to_le_bytes()[..],
        &[zstd.into(), 0],
        &total,
        &number(raw.len()),
        &md5::Md5::digest(raw)[..8],
        &stream,
    ]
    .concat()
}

fn scanned(file: &Data) -> fatbin::Result<Vec<bundle::Entry>> {
    let mut entries = Vec::new();
    scan::data(file, Path::new(""), &mut |container| {
        entries.extend(container.entries.into_iter().map(|(_, entry)| entry));
        Ok(())
    })?;
    Ok(entries)
}

/// An archive of an object with a fat binary, and of a relocatable one.
fn library(entries: &[bundle::Entry]) -> fatbin::Result<Data> {
    let empty = host_object::empty("x86_64")?;
    let object = host_object::embed_fat_binary(
        &empty,
        &bundle::write(entries, 8),
        &["__hip_fatbin".into()],
    )?;
    let host = bundle::Entry { id: "host-x86_64-pc-linux-gnu-".into(), data: empty };
    archive::write(&[
        ("a.o".into(), object),
        ("a name that is long.o".into(), bundled_object::write(&[host])?),
    ])
}

proptest! {
    #[test]
    fn bundles_of_every_format_read_back_in_a_row(parts in vec((entries(), 0..4u16, any::<bool>(), 0..9usize), 1..4)) {
        let mut file = Vec::new();
        for (entries, version, zstd, padding) in &parts {
            let plain = bundle::write(entries, 1).to_vec().unwrap();
            file.extend(if *version == 0 { plain } else { packed(&plain, *version, *zstd) });
            file.extend(vec![0; *padding]);
        }
        prop_assert_eq!(contents(&scanned(&file.into()).unwrap()), contents(parts.iter().flat_map(|part| &part.0)));
    }

    #[test]
    fn a_compressed_bundle_reads_back_unless_it_is_cut(entries in entries(), version in 1..4u16, zstd: bool, cut: Index) {
        let plain = bundle::write(&entries, 1);
        let ours = compressed::Packer::new(1).unwrap().pack(&plain).unwrap();
        prop_assert_eq!(contents(&scanned(&ours).unwrap()), contents(&entries));
        let whole = packed(&plain.to_vec().unwrap(), version, zstd);
        prop_assert!(scanned(&whole[..cut.index(whole.len())].to_vec().into()).is_err());
    }

    #[test]
    fn a_text_bundle_reads_back(texts in vec("[a-z\n#; ]{0,20}", 1..4), comment in select(&["//", "#", ";"][..])) {
        let entries: Vec<_> = texts.into_iter().enumerate().map(|(id, text)| bundle::Entry { id: id.to_string(), data: text.into_bytes().into() }).collect();
        let text = text_bundle::write(&entries, comment).to_vec().unwrap();
        prop_assert_eq!(contents(&text_bundle::read(&text).unwrap()), contents(&entries));
    }

    #[test]
    fn an_archive_reads_back(members in vec(("[a-z][a-z .]{0,24}[a-z]", vec(0..100u8, 0..9)), 0..5)) {
        let written: Vec<(PathBuf, Data)> = members.iter().map(|(name, bytes)| (name.into(), bytes.clone().into())).collect();
        let read = archive::read(&archive::write(&written).unwrap()).unwrap();
        let read = read.iter().map(|member| (member.name.display().to_string(), member.open(Path::new("")).unwrap().to_vec().unwrap()));
        prop_assert_eq!(read.collect::<Vec<_>>(), members);
    }

    #[test]
    fn objects_read_back_and_damage_finds_no_more(entries in entries(), damage in vec(any::<(Index, u8)>(), 1..6)) {
        let library = library(&entries).unwrap();
        prop_assert_eq!(contents(&scanned(&library).unwrap()[..entries.len()]), contents(&entries));
        let mut bytes = library.to_vec().unwrap();
        let places: Vec<usize> = (0..bytes.len()).filter(|&index| bytes[index.saturating_sub(8)..=index].iter().any(|&byte| byte != 0)).collect();
        damage.iter().for_each(|(place, byte)| bytes[*place.get(&places)] = *byte);
        let damaged = Data::from(bytes);
        let _ = thin::thin(&damaged, Path::new(""), &["gfx906".parse().unwrap()], false, &mut drop);
        prop_assert!(scanned(&damaged).unwrap_or_default().len() <= entries.len() + 2);
    }

    #[test]
    fn noise_after_any_magic_claims_no_more_than_it_has(magic in select(vec![&b"\x10\xff\x10\xad\x01\0\0\0"[..], b"\x50\xed\x55\xba", spirv::MAGIC]), noise in vec(select(&[0, 0, 0, 0, 0, 1, 8, 48, 255][..]), 0..120)) {
        let entries = scanned(&[magic, &noise].concat().into()).unwrap_or_default();
        prop_assert!(entries.iter().all(|entry| entry.data.len() as usize <= magic.len() + noise.len()));
    }

    #[test]
    fn a_bundle_reads_back(entries in entries(), alignment in select(&[1, 8, 4096][..])) {
        let written = bundle::write(&entries, alignment);
        let read = bundle::read(&written).unwrap();
        prop_assert_eq!(read.len, written.len());
        prop_assert!(read.entries.iter().all(|(offset, _)| offset % alignment == 0));
        prop_assert_eq!(contents(read.entries.iter().map(|(_, entry)| entry)), contents(&entries));
    }

    #[test]
    fn a_truncated_bundle_is_refused(entries in entries(), cut in any::<Index>()) {
        let written = bundle::write(&entries, 1);
        let len = cut.index(written.len() as usize) as u64;
        prop_assert!(bundle::read(&written.slice(0, len, "").unwrap()).is_err());
    }

    #[test]
    fn pieces_read_as_their_concatenation(pieces in vec(vec(any::<u8>(), 0..20), 0..6), range in any::<[Index; 2]>()) {
        let mut data = Data::default();
        pieces.iter().for_each(|piece| data.append(&piece.clone().into()));
        let whole = pieces.concat();
        let start = range[0].index(whole.len() + 1);
        let len = range[1].index(whole.len() - start + 1);
        prop_assert_eq!(data.read(start as u64, len as u64, "").unwrap(), &whole[start..][..len]);
    }

    #[test]
    fn target_ids_read_back(target in target()) {
        prop_assert_eq!(target.to_string().parse(), Ok(target));
    }

    #[test]
    fn every_spelling_of_an_entry_id_is_the_same(target in target(), gap in select(&["-", "--", "-unknown-"][..])) {
        let id = EntryId::parse(&format!("hip-amdgcn-amd-amdhsa{gap}{target}")).unwrap();
        prop_assert_eq!(id.to_string(), format!("hip-amdgcn-amd-amdhsa--{target}"));
    }

    #[test]
    fn noise_has_no_more_symbols_than_bits(words in vec(any::<u8>(), 0..200)) {
        // Enters a module block, so that the noise is read as records.
        let len = (words.len() as u32 / 4).to_le_bytes();
        let bytes = [bitcode::MAGIC, &[0x5d, 0x0c, 0, 0], &len, &words].concat();
        prop_assert!(bitcode::symbols(&bytes).map_or(0, |symbols| symbols.len()) <= words.len() * 8);
    }
}

proptest! {
    #[test]
    fn any_spirv_can_be_mended_and_read(
        instructions in proptest::collection::vec(
            (proptest::sample::select(&[21u32, 44, 52, 54, 56, 71, 246, 248, 249, 250, 251][..]), proptest::collection::vec(0u32..6, 0..5)),
            1..30,
        ),
    ) {
        let words = instructions.iter().flat_map(|(opcode, operands)| [(operands.len() as u32 + 1) << 16 | opcode].into_iter().chain(operands.iter().copied()));
        let module: Vec<u8> = [0; 5].into_iter().chain(words).chain([1 << 16 | 56]).flat_map(u32::to_le_bytes).collect();
        let mended = fatbin::spirv::mend(&module).unwrap();
        prop_assert!(mended.len() <= module.len() && fatbin::spirv::read(&mended).is_ok());
    }
}

#[test]
fn every_offset_of_an_archives_index_is_checked_even_without_its_name() {
    let header = format!("!<arch>\n{:<48}{:<10}`\n", "/", 12);
    let table = [2u32, 8, 9999].map(u32::to_be_bytes).concat();
    let error = fatbin::archive::read(&[header.as_bytes(), &table].concat().into()).unwrap_err();
    assert!(error.to_string().contains("past the end"), "{error}");
}
