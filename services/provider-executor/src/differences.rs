//! What a plan shows of a change.

use underpin_executor::{Difference, Impact, Object};
use underpin_values::{Path, Step, Value, View};

pub(crate) struct Sides<'a> {
    pub(crate) stored: &'a Object,
    pub(crate) config: &'a Value,
    pub(crate) live: &'a Value,
    pub(crate) planned: &'a Value,
    pub(crate) replace: &'a [Path],
}

impl Sides<'_> {
    pub(crate) fn differences(&self) -> Vec<Difference> {
        let mut paths = Vec::new();
        differing(self.live, self.planned, &Path::new(), &mut paths);
        // What the provider will compute anew is shown only if nothing else explains the change.
        if !paths.iter().all(|path| self.merely_follows(path)) {
            paths.retain(|path| !self.merely_follows(path));
        }
        paths.iter().map(|path| self.difference(path)).collect()
    }

    fn merely_follows(&self, path: &Path) -> bool {
        at(self.planned, path).is_unknown()
            && at(self.config, path).is_null()
            && !self.replaces(path)
    }

    fn replaces(&self, path: &Path) -> bool {
        (self.replace.iter()).any(|other| path.is_within(other) || other.is_within(path))
    }

    fn difference(&self, path: &Path) -> Difference {
        let (before, after) = (at(self.live, path), at(self.planned, path));
        Difference {
            argument: path.to_string(),
            impact: match self.replaces(path) {
                true => Impact::Replace,
                false => Impact::Live,
            },
            drift: at(&self.stored.declared, path).same_data(&at(self.config, path))
                && !at(&self.stored.attributes, path).same_data(&before),
            before,
            after,
        }
    }
}

fn at(value: &Value, path: &[Step]) -> Value {
    value.at(path).cloned().unwrap_or_default()
}

/// It stops at a secret, whose keys are secret too, and where members cannot be paired.
fn differing(before: &Value, after: &Value, path: &Path, found: &mut Vec<Path>) {
    if before.same_data(after) {
        return;
    }
    let has_pairs = match (before.view(), after.view()) {
        _ if before.is_sensitive() || after.is_sensitive() => false,
        (View::Map(_) | View::Object(_), View::Map(_) | View::Object(_)) => true,
        (View::List(old) | View::Tuple(old), View::List(new) | View::Tuple(new)) => {
            old.len() == new.len()
        }
        _ => false,
    };
    if !has_pairs {
        return found.push(path.clone());
    }
    let is_new = |(step, _): &(Step, &Value)| before.at(std::slice::from_ref(step)).is_none();
    for (step, _) in before.steps().chain(after.steps().filter(is_new)) {
        let place = std::slice::from_ref(&step);
        differing(
            &at(before, place),
            &at(after, place),
            &path.join(step.clone()),
            found,
        );
    }
}
