//! Gzip with the bytes that Go's library writes. Any other valid stream would unpack to the same
//! text, but a cloud-init document that differed would show up as a change to the machine.

mod blocks;

use blocks::{Token, Writer};

const WINDOW: usize = 1 << 15;
const SHORTEST_MATCH: usize = 4;
const LONGEST_MATCH: usize = 258;
/// A match of the shortest length does not pay from further away.
const NEAR: usize = 4096;
/// After a match this long, the next byte is not tried for a longer one.
const LAZY_BELOW: usize = 16;
/// A match this long ends the search.
const GOOD_ENOUGH: usize = 128;
const CANDIDATES: usize = 128;
const TOKENS_IN_BLOCK: usize = 1 << 14;
const HASH_BITS: u32 = 17;

pub(crate) fn compress(data: &[u8]) -> Vec<u8> {
    let mut writer = Writer::after(vec![0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff]);
    deflate(data, &mut writer);
    // Terraform flushes and then closes, and each leaves an empty block.
    writer.stored(&[], false);
    writer.stored(&[], true);
    let mut checksum = flate2::Crc::new();
    checksum.update(data);
    let mut bytes = writer.into_bytes();
    bytes.extend(checksum.sum().to_le_bytes());
    bytes.extend(checksum.amount().to_le_bytes());
    bytes
}

fn deflate(data: &[u8], writer: &mut Writer) {
    let mut history = History::new(data);
    let (mut tokens, mut block_start) = (Vec::new(), 0);
    // What could be written for the byte before `position`.
    let mut held: Option<Token> = None;
    let mut position = 0;
    while position < data.len() {
        history.advance_to(position);
        let held_length = held.map_or(0, Token::length);
        let found = (held_length < LAZY_BELOW).then(|| history.longest_match(position));
        let here = found.flatten().unwrap_or(Token::Byte(data[position]));
        let start = position;
        let written = held.replace(here);
        position += 1;
        if held_length >= SHORTEST_MATCH && here.length() <= held_length {
            (held, position) = (None, start - 1 + held_length);
            tokens.extend(written);
        } else if written.is_some() {
            tokens.push(Token::Byte(data[start - 1]));
        }
        if tokens.len() == TOKENS_IN_BLOCK {
            let end = position - usize::from(held.is_some());
            writer.block(&std::mem::take(&mut tokens), history.kept(block_start, end));
            block_start = end;
        }
    }
    tokens.extend(held);
    if !tokens.is_empty() {
        writer.block(&tokens, history.kept(block_start, data.len()));
    }
}

/// Where each group of four bytes has been seen.
struct History<'a> {
    data: &'a [u8],
    /// Go holds two windows of the data at a time, from here on.
    start: usize,
    latest: Vec<Option<u32>>,
    /// For each position so far, the one before it with the same hash.
    earlier: Vec<Option<u32>>,
}

impl<'a> History<'a> {
    fn new(data: &'a [u8]) -> Self {
        Self {
            data,
            start: 0,
            latest: vec![None; 1 << HASH_BITS],
            earlier: Vec::with_capacity(data.len()),
        }
    }

    fn advance_to(&mut self, position: usize) {
        let end = self.start + 2 * WINDOW;
        if end < self.data.len() && end - position < SHORTEST_MATCH + LONGEST_MATCH {
            self.start += WINDOW;
        }
        for next in self.earlier.len()..=position {
            let earlier = self.data[next..].first_chunk().and_then(|bytes| {
                let hash = u32::from_be_bytes(*bytes).wrapping_mul(0x1e35_a7bd) >> (32 - HASH_BITS);
                self.latest[hash as usize].replace(next as u32)
            });
            self.earlier.push(earlier);
        }
    }

    fn kept(&self, from: usize, to: usize) -> Option<&'a [u8]> {
        (from >= self.start).then(|| &self.data[from..to])
    }

    fn longest_match(&self, position: usize) -> Option<Token> {
        let wanted = &self.data[position..self.data.len().min(position + LONGEST_MATCH)];
        let oldest = position.saturating_sub(WINDOW).max(self.start);
        let before = |place: &usize| self.earlier[*place].map(|place| place as usize);
        let candidates = std::iter::successors(before(&position), before);
        let (mut best, mut longest) = (None, SHORTEST_MATCH - 1);
        for place in candidates
            .take_while(|place| *place >= oldest)
            .take(CANDIDATES)
        {
            let pairs = wanted.iter().zip(&self.data[place..]);
            let (length, distance) = (pairs.take_while(|(a, b)| a == b).count(), position - place);
            if length > longest && (length > SHORTEST_MATCH || distance <= NEAR) {
                (best, longest) = (Some(Token::Copy { length, distance }), length);
                if length >= GOOD_ENOUGH.min(wanted.len()) {
                    break;
                }
            }
        }
        best
    }
}
