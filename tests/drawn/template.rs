//! A Terraform file with choices left open.
//!
//! `<a|b>` is one of its alternatives, and ` && ` a line break. A line or block marked `?` is optional. One
//! marked `!` is only for root, whose VMs may use a node's devices, and one marked `~` only for others.

use std::fs;

use rand::RngExt;
use rand::rngs::StdRng;

use crate::support::fixture;

/// A choice for each line. Zero is the simplest: left out, or the first alternative.
pub(super) type Choices = Vec<usize>;

pub(super) struct Template(Vec<Line>);

struct Line {
    indent: usize,
    /// `None` leaves it out, with all that is indented below it.
    variants: Vec<Option<String>>,
}

impl Line {
    fn parse(line: &str, is_root: bool) -> Self {
        let text = line.trim_start().trim_start_matches(['?', '!', '~']);
        let marks = &line[..line.len() - text.len()];
        let indent = marks.matches(' ').count();
        if marks.contains(if is_root { '~' } else { '!' }) {
            return Self {
                indent,
                variants: vec![None],
            };
        }
        let (head, rest) = text.split_once('<').unwrap_or((text, ">"));
        let (alternatives, tail) = rest.split_once('>').unwrap();
        let margin = " ".repeat(indent);
        let written = alternatives.split('|').map(|it| {
            Some(format!("{margin}{head}{it}{tail}\n").replace(" && ", &format!("\n{margin}")))
        });
        let variants = marks
            .contains('?')
            .then_some(None)
            .into_iter()
            .chain(written)
            .collect();
        Self { indent, variants }
    }

    fn is_disk_size(&self) -> bool {
        self.variants
            .iter()
            .flatten()
            .all(|it| it.trim_start().starts_with("size "))
    }
}

impl Template {
    pub(super) fn load(dialect: &str, is_root: bool) -> Self {
        let text = fs::read_to_string(fixture(&format!("drawn/{dialect}.txt"))).unwrap();
        Self(
            text.lines()
                .map(|line| Line::parse(line, is_root))
                .collect(),
        )
    }

    pub(super) fn draw(&self, rng: &mut StdRng) -> Choices {
        let density = rng.random_range(0.2..0.9);
        let choose = |line: &Line| match rng.random_bool(density) {
            true => rng.random_range(0..line.variants.len()),
            false => 0,
        };
        self.0.iter().map(choose).collect()
    }

    /// Makes a few changes that show in the file. Disks only grow.
    pub(super) fn edit(&self, before: &Choices, rng: &mut StdRng) -> Choices {
        let (mut after, mut wanted) = (before.clone(), 1 << rng.random_range(0..5));
        while wanted > 0 {
            let (old, index) = (self.render(&after), rng.random_range(0..self.0.len()));
            let line = &self.0[index];
            let least = if line.is_disk_size() {
                before[index]
            } else {
                0
            };
            after[index] = rng.random_range(least..line.variants.len());
            wanted -= u32::from(self.render(&after) != old);
        }
        after
    }

    pub(super) fn render(&self, choices: &Choices) -> String {
        let (mut text, mut omitted) = (String::new(), None);
        for (line, choice) in self.0.iter().zip(choices) {
            let variant = line.variants[*choice].as_deref();
            let closes = variant.is_some_and(|it| it.trim() == "}");
            if omitted
                .is_some_and(|indent| line.indent > indent || (line.indent == indent && closes))
            {
                continue;
            }
            text.extend(variant);
            omitted = variant.is_none().then_some(line.indent);
        }
        text
    }
}
