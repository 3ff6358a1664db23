//! Turns a fork of a snapshot into the clang that would have read the real source from the start.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::memory::WORD;
use crate::protocol::{STAND_IN_LEN, Source};
use crate::survey::{Mention, Survey};

/// Fails if clang has met one of `names`: in the text, or by pasting tokens together.
pub fn check_unseen(survey: &Survey, names: &[Vec<u8>]) -> Result<(), String> {
    let is_seen = |name: &&Vec<u8>| {
        survey.identifiers.is_empty()
            || survey.identifiers.iter().any(|map| map.get(&survey.memory, name).is_some())
    };
    names
        .iter()
        .find(is_seen)
        .map_or(Ok(()), |name| Err(format!("the headers mention {}", name.escape_ascii())))
}

pub fn replace(survey: &Survey, source: &Source, contents: &File) -> Result<(), &'static str> {
    let Survey { memory, buffer, .. } = survey;
    survey.objection.map_or(Ok(()), Err)?;
    if !survey.line_tables.is_empty() && !source.may_be_numbered {
        return Err("the headers ask where they are included");
    }
    let len = (source.text.end - source.text.start) as usize;
    if len >= buffer.len() || source.name.len().max(source.unit_id.len()) >= STAND_IN_LEN {
        return Err("the source or its name is too long");
    }
    // SAFETY: the buffer is mapped privately and writable. Each of the other places holds what the
    // survey says, and gets what clang would have put there for this source.
    unsafe {
        let text = std::slice::from_raw_parts_mut(buffer.start as *mut u8, len + 1);
        contents
            .read_exact_at(&mut text[..len], source.text.start)
            .map_err(|_| "the source cannot be read")?;
        text[len] = 0;
        survey.ends.iter().for_each(|&word| memory.set_word(word, buffer.start + len));
        survey
            .positions
            .iter()
            .for_each(|&word| memory.set_word(word, buffer.start + source.position));
        for &word in &survey.sizes {
            memory.set_word(word, len);
            memory.set_word(word + WORD, source.modified as usize);
        }
        // clang numbers the lines again when it next needs them.
        survey.line_tables.iter().for_each(|&word| memory.set_word(word, 0));
        survey.checksums.iter().for_each(|&text| memory.write(text, source.checksum.as_bytes()));
        for (mentions, real) in [(&survey.names, &source.name), (&survey.unit_ids, &source.unit_id)]
        {
            for Mention { address, lengths, .. } in mentions {
                memory.write(*address, real);
                memory.write(address + real.len(), &[0]);
                for &word in lengths {
                    let old = memory.word(word).unwrap_or(STAND_IN_LEN);
                    memory.set_word(word, old - STAND_IN_LEN + real.len());
                }
            }
        }
    }
    let mut rehung = survey.metadata.iter().map(|entry| entry.rehang(memory));
    rehung.try_for_each(|done| done).ok_or("the headers' debug information names the source")
}
