//! What is written reads back, and no damage makes a reader panic.

use fatbin::{Data, EntryId, Processor, TargetId, bitcode, bundle};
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

proptest! {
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
