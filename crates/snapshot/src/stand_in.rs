//! The main file that a clang is started with, when its forks are to compile others.

use crate::protocol::{FIRST_LINE, LINE_STARTS, STAND_IN_FILLER};

/// clang maps a file of 16 KiB or more, unless that ends at the end of a page.
const SMALLEST: usize = 256 << 10;

/// Its text, with room for a source of this length and for many edits of that.
pub fn stand_in_text(source_len: usize) -> Vec<u8> {
    let mut text = vec![b' '; (source_len + 2).next_power_of_two().max(SMALLEST) - 1];
    text[..FIRST_LINE.len()].copy_from_slice(FIRST_LINE.as_bytes());
    LINE_STARTS[1..].iter().for_each(|&start| text[start as usize - 1] = b'\n');
    text
}

/// Whether a stand-in's name, or what is left of one behind a real name, shows in `bytes`.
pub fn has_trace_of_stand_in(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, STAND_IN_FILLER.as_bytes()).is_some()
}
