//! Keeps disks in their slots where the files know them only by position.
//!
//! Taking a block out of the middle of the list renumbers those after it. Read literally, that
//! would resize each disk to its neighbour and detach the last one.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::kind::stem;
use super::{Field, Kind, Spec};

impl Spec {
    /// The slots of the declared drives, in the order of their blocks.
    pub(crate) fn disk_slots(&self) -> Vec<String> {
        let drives = self.devices.iter();
        let drives = drives.filter(|(key, _)| Kind::of(key) == Kind::Drive);
        let in_order = drives.sorted_by_key(|(_, block)| *block);
        in_order.map(|(slot, _)| slot.clone()).collect()
    }

    /// Gives the disks the numbers of `slots`, block by block. Each keeps its declared bus.
    pub(crate) fn in_slots(mut self, slots: &[String]) -> Spec {
        let own = self.disk_slots();
        if !self.disks_by_position || own.len() != slots.len() {
            return self;
        }
        let moves: BTreeMap<&str, String> = own
            .iter()
            .zip(slots)
            .map(|(own, slot)| (own.as_str(), format!("{}{}", stem(own), number(slot))))
            .collect();
        let rename = |key: String| moves.get(key.as_str()).cloned().unwrap_or(key);
        let devices = self.devices.into_iter();
        self.devices = devices.map(|(key, block)| (rename(key), block)).collect();
        let settings = self.settings.into_iter().map(|(field, setting)| {
            let field = match field {
                Field::Part(key, option) => Field::Part(rename(key), option),
                Field::Storage(slot) => Field::Storage(rename(slot)),
                Field::Size(slot) => Field::Size(rename(slot)),
                Field::Format(slot) => Field::Format(rename(slot)),
                other => other,
            };
            (field, setting)
        });
        self.settings = settings.collect();
        self
    }

    /// For each block, the slot of the block in `earlier` that it continues, or else a free one.
    pub(crate) fn slots_after(&self, earlier: &Spec) -> Vec<String> {
        let (old, new) = (earlier.disk_slots(), self.disk_slots());
        if self.unknown_devices.iter().any(|it| it.0 == Kind::Drive) {
            return new;
        }
        let alike = |old: &str, new: &str| earlier.disk(old) == self.disk(new);
        let mut slots: Vec<Option<String>> = vec![None; new.len()];
        if !earlier.disks_by_position {
            // Named slots have no order, so the disks of each bus are taken by number.
            let mut free = old.iter().sorted_by_key(|it| number(it)).collect_vec();
            let all_exist = new.iter().all(|slot| old.contains(slot));
            for (slot, own) in slots.iter_mut().zip(&new) {
                let fits = |it: &&String| *it == own || !all_exist && stem(it) == stem(own);
                *slot = free.iter().position(fits).map(|at| free.remove(at).clone());
            }
        } else if new.len() <= old.len() {
            let kept = embed(new.len(), old.len(), |n, o| alike(&old[o], &new[n]));
            slots = kept.into_iter().map(|o| Some(old[o].clone())).collect();
        } else {
            let kept = embed(old.len(), new.len(), |o, n| alike(&old[o], &new[n]));
            for (old, n) in old.iter().zip(kept) {
                slots[n] = Some(old.clone());
            }
        }

        let mut taken: BTreeSet<usize> = slots.iter().flatten().map(|it| number(it)).collect();
        let fresh = |(slot, own): (Option<String>, &String)| {
            slot.unwrap_or_else(|| {
                let mut candidates = [number(own)].into_iter().chain(0..);
                let free = candidates.find(|it| taken.insert(*it)).unwrap_or_default();
                format!("{}{free}", stem(own))
            })
        };
        slots.into_iter().zip(&new).map(fresh).collect()
    }

    /// All that the files say of a disk, apart from its number.
    fn disk<'a>(&'a self, slot: &'a str) -> impl PartialEq + 'a {
        let own = self.settings.iter();
        let own = own.filter(|(field, _)| field.key() == Some(slot));
        let said = own.map(|(_, setting)| (setting.argument.last(), &setting.declared));
        (stem(slot), said.collect_vec())
    }
}

fn number(slot: &str) -> usize {
    let digits = slot.trim_start_matches(stem(slot));
    digits.parse().unwrap_or_default()
}

/// Gives each of `few` items one of `many` places, in order, so that the most are `alike`.
/// Among equally good ways, the earliest places win.
fn embed(few: usize, many: usize, alike: impl Fn(usize, usize) -> bool) -> Vec<usize> {
    let slack = many - few;
    // The most matches from this item on, after this many places were skipped.
    let mut best = vec![vec![0; slack + 2]; few + 1];
    for (item, skipped) in (0..few).rev().cartesian_product((0..=slack).rev()) {
        let here = usize::from(alike(item, item + skipped)) + best[item + 1][skipped];
        best[item][skipped] = here.max(best[item][skipped + 1]);
    }
    let mut skipped = 0;
    let place = |item: usize| {
        while usize::from(alike(item, item + skipped)) + best[item + 1][skipped]
            < best[item][skipped]
        {
            skipped += 1;
        }
        item + skipped
    };
    (0..few).map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shorter_list_is_found_in_the_longer() {
        let places =
            |few: &[u8], many: &[u8]| embed(few.len(), many.len(), |a, b| few[a] == many[b]);
        assert_eq!(places(b"ac", b"abc"), [0, 2]);
        assert_eq!(places(b"ace", b"abcde"), [0, 2, 4]);
        assert_eq!(places(b"xc", b"abc"), [0, 2]);
        assert_eq!(places(b"ab", b"abb"), [0, 1]);
        assert_eq!(places(b"bb", b"abc"), [0, 1]);
        assert_eq!(places(b"ba", b"ab"), [0, 1]);
    }
}
