//! The blocks of RFC 1951. Where it leaves a choice, this makes Go's.

use itertools::Itertools;

const END_OF_BLOCK: usize = 256;
/// The order in which a header lists the code that its other codes are written in.
const HEADER_ORDER: [usize; 19] = [
    16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15,
];

#[derive(Clone, Copy)]
pub(super) enum Token {
    Byte(u8),
    Copy { length: usize, distance: usize },
}

impl Token {
    pub(super) fn length(self) -> usize {
        match self {
            Token::Byte(_) => 1,
            Token::Copy { length, .. } => length,
        }
    }

    /// The symbol for a byte or a length, and the one for a distance.
    fn symbols(self) -> (Symbol, Option<Symbol>) {
        match self {
            Token::Byte(byte) => (Symbol::plain(byte.into()), None),
            Token::Copy { length, distance } => (
                match length {
                    258 => Symbol::plain(285),
                    _ => Symbol::ranged(257, length - 3, 2),
                },
                Some(Symbol::ranged(0, distance - 1, 1)),
            ),
        }
    }
}

/// A value, and its width in bits.
type Bits = (usize, usize);

#[derive(Clone, Copy)]
struct Symbol {
    number: usize,
    extra: Bits,
}

impl Symbol {
    fn plain(number: usize) -> Self {
        let extra = (0, 0);
        Self { number, extra }
    }

    /// The symbol tells the size of `value` and `precision` bits after its highest. The rest is extra.
    fn ranged(first: usize, value: usize, precision: u32) -> Self {
        let width = value.max(1).ilog2().saturating_sub(precision) as usize;
        Self {
            number: first + (width << precision) + (value >> width),
            extra: (value & ((1 << width) - 1), width),
        }
    }
}

/// A Huffman code: the bits of each symbol, in the order in which they are written.
struct Code(Vec<Bits>);

impl Code {
    fn with_widths(widths: &[usize]) -> Self {
        let mut code = vec![(0, 0); widths.len()];
        let (mut next, mut previous) = (0_usize, 0);
        let used = widths.iter().enumerate().filter(|(_, width)| **width > 0);
        for (symbol, &width) in used.sorted_by_key(|(_, width)| **width) {
            next <<= width - previous;
            code[symbol] = (next.reverse_bits() >> (usize::BITS as usize - width), width);
            (next, previous) = (next + 1, width);
        }
        Self(code)
    }

    /// The best code of at most `widest` bits, by package-merge. In a tie a package comes first.
    fn fitting(symbols: impl Iterator<Item = Symbol>, widest: usize) -> Self {
        let counts = symbols.map(|symbol| symbol.number).counts();
        let mut widths = vec![0; counts.keys().max().map_or(0, |last| last + 1)];
        let leaves = counts
            .into_iter()
            .map(|(symbol, count)| (count, vec![symbol]));
        let leaves = leaves.sorted().collect_vec();
        let mut level = leaves.clone();
        for _ in 1..widest.min(leaves.len() - 1) {
            let packages = level.into_iter().tuples();
            let packages = packages.map(|(a, b)| (a.0 + b.0, [a.1, b.1].concat()));
            level = (packages.merge_by(leaves.iter().cloned(), |a, b| a.0 <= b.0)).collect();
        }
        let chosen = level.into_iter().take((2 * leaves.len() - 2).max(1));
        for symbol in chosen.flat_map(|(_, symbols)| symbols) {
            widths[symbol] += 1;
        }
        Self::with_widths(&widths)
    }

    fn widths(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|bits| bits.1)
    }

    fn spell(&self, symbol: Symbol) -> [Bits; 2] {
        [self.0[symbol.number], symbol.extra]
    }
}

/// One way to write a block.
struct Coding {
    header: Vec<Bits>,
    literals: Code,
    distances: Code,
}

impl Coding {
    fn fixed() -> Self {
        let widths = [vec![8; 144], vec![9; 112], vec![7; 24], vec![8; 8]].concat();
        Self {
            header: vec![(0b010, 3)],
            literals: Code::with_widths(&widths),
            distances: Code::with_widths(&[5; 30]),
        }
    }

    fn fitting(literals: &[Symbol], distances: &[Symbol]) -> Self {
        let literals = Code::fitting(literals.iter().copied(), 15);
        let distances = Code::fitting(distances.iter().copied(), 15);
        let runs = run_lengths(literals.widths().chain(distances.widths()));
        let code = Code::fitting(runs.iter().copied(), 7);
        let widths = HEADER_ORDER.map(|symbol| code.widths().nth(symbol).unwrap_or(0));
        let listed = widths
            .iter()
            .rposition(|width| *width > 0)
            .unwrap_or(0)
            .max(3)
            + 1;
        let mut header = vec![
            (0b100, 3),
            (literals.0.len() - 257, 5),
            (distances.0.len() - 1, 5),
            (listed - 4, 4),
        ];
        header.extend(widths[..listed].iter().map(|width| (*width, 3)));
        header.extend(runs.into_iter().flat_map(|run| code.spell(run)));
        Self {
            header,
            literals,
            distances,
        }
    }

    fn size(&self, literals: &[Symbol], distances: &[Symbol]) -> usize {
        let literals = literals.iter().flat_map(|it| self.literals.spell(*it));
        let distances = distances.iter().flat_map(|it| self.distances.spell(*it));
        let all = self.header.iter().copied().chain(literals).chain(distances);
        all.map(|bits| bits.1).sum()
    }
}

fn run_lengths(widths: impl Iterator<Item = usize>) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    for (mut left, width) in widths.dedup_with_count() {
        if width > 0 {
            symbols.push(Symbol::plain(width));
            left -= 1;
        }
        while left >= 3 {
            let (number, least, most, extra_bits) = match (width, left) {
                (0, 11..) => (18, 11, 138, 7),
                (0, _) => (17, 3, 10, 3),
                _ => (16, 3, 6, 2),
            };
            let run = left.min(most);
            let extra = (run - least, extra_bits);
            symbols.push(Symbol { number, extra });
            left -= run;
        }
        symbols.extend(std::iter::repeat_n(Symbol::plain(width), left));
    }
    symbols
}

pub(super) struct Writer {
    bytes: Vec<u8>,
    /// What does not fill a byte yet.
    pending: Bits,
}

impl Writer {
    pub(super) fn after(bytes: Vec<u8>) -> Self {
        let pending = (0, 0);
        Self { bytes, pending }
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    fn write(&mut self, fields: impl IntoIterator<Item = Bits>) {
        let (pending, filled) = &mut self.pending;
        for (value, width) in fields {
            *pending |= value << *filled;
            *filled += width;
            while *filled >= 8 {
                self.bytes.push(*pending as u8);
                *pending >>= 8;
                *filled -= 8;
            }
        }
    }

    pub(super) fn stored(&mut self, data: &[u8], last: bool) {
        self.write([(last.into(), 3)]);
        let padding = (8 - self.pending.1) % 8;
        self.write([(0, padding), (data.len(), 16), (!data.len() & 0xffff, 16)]);
        self.bytes.extend(data);
    }

    /// Writes `tokens` in the shortest way, which may be as the `plain` bytes that they stand for.
    pub(super) fn block(&mut self, tokens: &[Token], plain: Option<&[u8]>) {
        let end = (Symbol::plain(END_OF_BLOCK), None);
        let symbols = tokens.iter().map(|token| token.symbols()).chain([end]);
        let literals = symbols.clone().map(|pair| pair.0).collect_vec();
        // A code needs a symbol, and Go counts that one in the size.
        let distances = symbols.clone().filter_map(|pair| pair.1);
        let distances = distances.pad_using(1, |_| Symbol::plain(0)).collect_vec();
        let size = |coding: &Coding| coding.size(&literals, &distances);
        let fitting = Coding::fitting(&literals, &distances);
        let coding = std::cmp::min_by_key(Coding::fixed(), fitting, size);
        let is_shorter =
            |plain: &&[u8]| plain.len() <= 0xffff && (plain.len() + 5) * 8 < size(&coding);
        if let Some(plain) = plain.filter(is_shorter) {
            return self.stored(plain, false);
        }
        self.write(coding.header);
        for (literal, distance) in symbols {
            self.write(coding.literals.spell(literal));
            self.write(
                distance
                    .into_iter()
                    .flat_map(|it| coding.distances.spell(it)),
            );
        }
    }
}
