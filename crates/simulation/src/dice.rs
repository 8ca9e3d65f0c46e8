//! The one source of chance. SplitMix64 is spelled out so that no upgrade changes what a seed means.

use std::cell::Cell;
use std::ops::Range;

pub(crate) struct Dice(Cell<u64>);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Cell::new(seed))
    }

    pub(crate) fn within(&self, range: Range<u64>) -> u64 {
        let mut bits = self.0.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.0.set(bits);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        range.start + (bits ^ (bits >> 31)) % (range.end - range.start)
    }

    pub(crate) fn chance(&self, percent: u64) -> bool {
        self.within(0..100) < percent
    }

    pub(crate) fn pick<'a, T>(&self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.within(0..items.len().max(1) as u64) as usize)
    }

    pub(crate) fn one_of<T: Copy, const N: usize>(&self, items: [T; N]) -> T {
        items[self.within(0..N as u64) as usize]
    }
}
