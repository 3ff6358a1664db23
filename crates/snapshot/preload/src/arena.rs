//! This library's own memory. It is apart from the tool's, so that a survey of that finds only what
//! the tool has put there.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

/// Pages that are never touched cost nothing.
const LEN: usize = 32 << 20;

#[repr(align(4096))]
struct Arena {
    bytes: UnsafeCell<[u8; LEN]>,
    used: AtomicUsize,
}

#[global_allocator]
static ARENA: Arena = Arena { bytes: UnsafeCell::new([0; LEN]), used: AtomicUsize::new(0) };

pub fn addresses() -> Range<usize> {
    let start = ARENA.bytes.get() as usize;
    start..start + LEN
}

// SAFETY: `used` gives each part of `bytes` to one owner.
unsafe impl Sync for Arena {}

// SAFETY: blocks are aligned, lie within `bytes`, and do not overlap.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let end = |used: usize| used.next_multiple_of(layout.align()) + layout.size();
        match self
            .used
            .fetch_update(SeqCst, SeqCst, |used| Some(end(used)).filter(|&end| end <= LEN))
        {
            Ok(used) => self.bytes.get().cast::<u8>().wrapping_add(end(used) - layout.size()),
            Err(_) => std::ptr::null_mut(),
        }
    }

    /// Only the newest block is given back, which is enough for a job's few allocations.
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let start = block as usize - addresses().start;
        let _ = self.used.compare_exchange(start + layout.size(), start, SeqCst, SeqCst);
    }
}
