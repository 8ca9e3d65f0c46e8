//! Numbers that a `seed` fixes. They are those of Go's `math/rand`, so that the same files give the
//! same results as with Terraform.
//!
//! That generator is the sequence `s[n + 607] = s[n] + s[n + 334]`, modulo 2^64.

use std::sync::LazyLock;

const LAG: usize = 607;
const SHORT_LAG: usize = 334;
const SEED_MODULUS: i64 = (1 << 31) - 1;

type Terms = [u64; LAG];

/// What Go mixes into every seed: its generator's registers after 7.8e12 steps from seed 1.
static WARMED_UP: LazyLock<Terms> = LazyLock::new(|| {
    const STEPS: u64 = 7_800_000_000_000;
    let start = registers(1, 10);
    let mut sequence: Vec<u64> = (0..LAG as u64).map(|n| start[register_of(n)]).collect();
    for n in 0..LAG {
        sequence.push(sequence[n].wrapping_add(sequence[n + SHORT_LAG]));
    }
    let weights = weights_of_term(STEPS);
    let mut warmed_up = [0; LAG];
    for offset in 0..LAG {
        let terms = weights.iter().zip(&sequence[offset..]);
        warmed_up[register_of(STEPS + offset as u64)] = terms
            .map(|(weight, term)| weight.wrapping_mul(*term))
            .fold(0, u64::wrapping_add);
    }
    warmed_up
});

pub(super) enum Source {
    Fresh,
    Seeded { registers: Box<Terms>, step: u64 },
}

impl Source {
    /// An empty seed is none.
    pub(super) fn new(seed: &str) -> Self {
        if seed.is_empty() {
            return Self::Fresh;
        }
        let seed = match (crc64_iso(seed.as_bytes()) as i64).rem_euclid(SEED_MODULUS) {
            0 => 89_482_311,
            seed => seed,
        };
        let own = registers(seed, 20);
        Self::Seeded {
            registers: Box::new(std::array::from_fn(|index| own[index] ^ WARMED_UP[index])),
            step: 0,
        }
    }

    /// `count` is from 1 to 2^63.
    pub(super) fn below(&mut self, count: u64) -> u64 {
        let bits = if count < 1 << 31 { 31 } else { 63 };
        let unbiased = (1 << bits) - (1 << bits) % count;
        loop {
            let number = (self.next() << 1) >> (64 - bits);
            if number < unbiased {
                return number % count;
            }
        }
    }

    pub(super) fn permutation(&mut self, length: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..length).collect();
        for index in 0..length {
            order.swap(index, self.below(index as u64 + 1) as usize);
        }
        order
    }

    fn next(&mut self) -> u64 {
        let Self::Seeded { registers, step } = self else {
            return rand::random();
        };
        let (older, newer) = (register_of(*step), register_of(*step + SHORT_LAG as u64));
        *step += 1;
        registers[older] = registers[older].wrapping_add(registers[newer]);
        registers[older]
    }
}

/// The terms fill the registers downwards, round and round.
fn register_of(term: u64) -> usize {
    (LAG + SHORT_LAG - 1 - (term % LAG as u64) as usize) % LAG
}

/// Each is three numbers of a Lehmer generator, `shift` bits apart.
fn registers(mut seed: i64, shift: u32) -> Terms {
    let mut next = || {
        seed = seed * 48_271 % SEED_MODULUS;
        seed as u64
    };
    for _ in 0..20 {
        next();
    }
    std::array::from_fn(|_| (next() << (2 * shift)) ^ (next() << shift) ^ next())
}

/// A term as a weighted sum of the first 607: `x^term` modulo `x^607 - x^334 - 1`, by squaring.
fn weights_of_term(term: u64) -> Vec<u64> {
    let mut weights = vec![1_u64];
    for bit in (0..=term.ilog2()).rev() {
        let shift = ((term >> bit) & 1) as usize;
        let mut square = vec![0_u64; 2 * weights.len() - 1 + shift];
        for (power, left) in weights.iter().enumerate() {
            for (sum, right) in square[power + shift..].iter_mut().zip(&weights) {
                *sum = sum.wrapping_add(left.wrapping_mul(*right));
            }
        }
        for power in (LAG..square.len()).rev() {
            for lower in [power - LAG, power - LAG + SHORT_LAG] {
                square[lower] = square[lower].wrapping_add(square[power]);
            }
        }
        square.truncate(LAG);
        weights = square;
    }
    weights
}

fn crc64_iso(bytes: &[u8]) -> u64 {
    let shift = |crc: u64, _| (crc >> 1) ^ ((crc & 1) * 0xD800_0000_0000_0000);
    let add = |crc, byte: &u8| (0..8).fold(crc ^ u64::from(*byte), shift);
    !bytes.iter().fold(u64::MAX, add)
}
