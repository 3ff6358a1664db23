//! Tells which words the preprocessor has made itself, by pasting tokens together or quoting them.
//! It writes each such token to a scratch buffer, and keeps those to the end.

use memchr::memmem;

use crate::job::Job;
use crate::memory::{Memory, WORD};
use crate::protocol::Report;

const NAME: &[u8] = b"<scratch space>\0";

/// Reports on the watched words, once. Without a report, fatcc assumes the worst.
pub fn report(job: &mut Job) {
    let mut words = std::mem::take(&mut job.request.watched_words);
    let Some(memory) = (!words.is_empty()).then(|| Memory::of_tool(0).ok()).flatten() else {
        return;
    };
    let names = memory.regions().flat_map(|region| {
        memmem::find_iter(region, NAME).map(|start| region.as_ptr() as usize + start)
    });
    // The bounds of a buffer stand shortly before its name, and its text right after.
    let buffer_named = |name: usize| {
        (2..=3).map(|back| name - back * WORD).find_map(|bounds| {
            let (start, end) = (memory.word(bounds)?, memory.word(bounds + WORD)?);
            (name < start && start <= name + 64)
                .then(|| memory.bytes(start, end.checked_sub(start)?))?
        })
    };
    let buffers: Vec<&[u8]> = names.filter_map(buffer_named).collect();
    words.retain(|word| buffers.iter().any(|buffer| memmem::find(buffer, word).is_some()));
    if !buffers.is_empty() {
        job.report(&Report::Composed(words));
    }
}
