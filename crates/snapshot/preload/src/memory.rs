//! The tool's heap and stack, as plain bytes. The tool stands still while this is in use.

use std::io;
use std::ops::Range;

use crate::arena;

pub const WORD: usize = size_of::<usize>();

pub struct Memory {
    /// In rising order.
    regions: Vec<Range<usize>>,
    stack: Range<usize>,
}

impl Memory {
    /// What the tool has allocated, and its frames from `stack_top` up.
    pub fn of_tool(stack_top: usize) -> io::Result<Self> {
        let (mut regions, mut stack, own) = (Vec::new(), 0..0, arena::addresses());
        for line in std::fs::read("/proc/self/maps")?.split(|&byte| byte == b'\n') {
            let mut fields = line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
            let (Some(range), Some(b"rw-p")) = (fields.next().and_then(range), fields.next())
            else {
                continue;
            };
            match fields.nth(3) {
                _ if range.contains(&stack_top) => {
                    stack = stack_top.next_multiple_of(WORD)..range.end
                }
                Some(name) if name != b"[heap]" && !name.starts_with(b"[anon") => {}
                _ => regions.extend([
                    range.start..range.end.min(own.start),
                    range.start.max(own.end)..range.end,
                ]),
            }
        }
        regions.push(stack.clone());
        regions.retain(|region| !region.is_empty());
        regions.sort_by_key(|region| region.start);
        // The kernel splits the heap where it has been given advice.
        regions
            .dedup_by(|next, last| (last.end == next.start).then(|| last.end = next.end).is_some());
        Ok(Self { regions, stack })
    }

    pub fn is_on_stack(&self, address: usize) -> bool {
        self.stack.contains(&address)
    }

    /// `None` unless all of them are the tool's.
    pub fn bytes(&self, address: usize, len: usize) -> Option<&[u8]> {
        let region =
            self.regions.get(self.regions.partition_point(|region| region.end <= address))?;
        // SAFETY: the region is mapped, and nothing writes to it meanwhile.
        (region.start <= address && len <= region.end - address)
            .then(|| unsafe { std::slice::from_raw_parts(address as *const u8, len) })
    }

    pub fn word(&self, address: usize) -> Option<usize> {
        self.bytes(address, WORD)?.try_into().ok().map(usize::from_ne_bytes)
    }

    pub fn regions(&self) -> impl Iterator<Item = &[u8]> {
        self.regions.iter().filter_map(|region| self.bytes(region.start, region.len()))
    }

    /// The address of each word, with that word and the next few.
    pub fn windows<const N: usize>(&self) -> impl Iterator<Item = (usize, &[usize])> {
        self.regions().flat_map(|region| {
            // SAFETY: any bytes are valid words.
            let (_, words, _) = unsafe { region.align_to::<usize>() };
            words.windows(N).map(|window| (window.as_ptr() as usize, window))
        })
    }

    /// # Safety
    /// The tool must bear the change.
    pub unsafe fn write(&self, address: usize, bytes: &[u8]) {
        if self.bytes(address, bytes.len()).is_some() {
            // SAFETY: the place is mapped and writable, and `bytes` are not the tool's.
            unsafe {
                std::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len())
            }
        }
    }

    /// # Safety
    /// The tool must bear the change.
    pub unsafe fn set_word(&self, address: usize, value: usize) {
        // SAFETY: passed on to the caller.
        unsafe { self.write(address, &value.to_ne_bytes()) }
    }
}

fn range(field: &[u8]) -> Option<Range<usize>> {
    let (start, end) = std::str::from_utf8(field).ok()?.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}
