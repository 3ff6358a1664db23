//! Tells which words the preprocessor has made itself, by pasting tokens together or quoting them.
//! It writes each such token to a scratch buffer, and keeps those to the end.

use memchr::memmem;

use crate::job::Job;
use crate::memory::{Memory, WORD};
use crate::protocol::Report;

/// Reports on the watched words, once. Without a report, fatcc assumes the worst.
pub fn report(job: &mut Job) {
    let mut words = std::mem::take(&mut job.request.watched_words);
    let Some(memory) = (!words.is_empty()).then(|| Memory::of_tool(0).ok()).flatten() else {
        return;
    };
    let scratch: Vec<&[u8]> = buffers(&memory, b"<scratch space>\0").collect();
    words.retain(|word| scratch.iter().any(|buffer| memmem::find(buffer, word).is_some()));
    // There may be none. That of the built-in macros then shows that one would have been found.
    if !scratch.is_empty() || buffers(&memory, b"<built-in>\0").next().is_some() {
        job.report(&Report::Composed(words));
    }
}

/// The bounds of a buffer stand shortly before its name, and its text right after.
fn buffers<'a>(memory: &'a Memory, name: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let places = memory.regions().flat_map(move |region| {
        memmem::find_iter(region, name).map(|start| region.as_ptr() as usize + start)
    });
    places.filter_map(|name| {
        (2..=3).map(|back| name - back * WORD).find_map(|bounds| {
            let (start, end) = (memory.word(bounds)?, memory.word(bounds + WORD)?);
            (name < start && start <= name + 64)
                .then(|| memory.bytes(start, end.checked_sub(start)?))?
        })
    })
}
