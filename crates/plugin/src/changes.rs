//! Comparisons between what a provider planned and what came before or after.

use underpin_values::{Path, Step, Value, View};

/// Where `later`, a second plan or a result, contradicts what `planned` already knew.
pub fn departures(planned: &Value, later: &Value) -> Vec<Path> {
    if planned.is_unknown() || planned.same_data(later) {
        return Vec::new();
    }
    let here = || vec![Path::new()];
    if let (View::Set(foreseen), Some(actual)) = (planned.view(), later.as_elements()) {
        // Elements with unknowns have no place to be compared at, and may turn out to be one.
        let fits = |foreseen, actual| departures(foreseen, actual).is_empty();
        let is_kept = foreseen.iter().all(|a| actual.iter().any(|b| fits(a, b)))
            && actual.iter().all(|b| foreseen.iter().any(|a| fits(a, b)))
            && actual.len() <= foreseen.len();
        return if is_kept { Vec::new() } else { here() };
    }
    let places = |value: &Value| value.steps().map(|(step, _)| step).collect::<Vec<_>>();
    let (ours, theirs) = (places(planned), places(later));
    if ours.is_empty()
        || ours.len() != theirs.len()
        || !ours.iter().zip(&theirs).all(|(a, b)| a.is_same_place(b))
    {
        return here();
    }
    let mut found = Vec::new();
    for ((step, planned), later) in planned.steps().zip(later.members()) {
        for mut path in departures(planned, later) {
            path.insert(0, step.clone());
            found.push(path);
        }
    }
    // The paths would give away the keys of a sensitive map.
    if planned.is_sensitive() && !found.is_empty() {
        return here();
    }
    found
}

/// Whether what is at `path` changes or may change. What is not there counts as null.
pub(crate) fn changes_at(path: &[Step], prior: &Value, planned: &Value) -> bool {
    let absent = Value::NULL;
    let is_unknown = |length| planned.at(&path[..length]).is_some_and(Value::is_unknown);
    let [before, after] = [prior, planned].map(|value| value.at(path).unwrap_or(&absent));
    (0..path.len()).any(is_unknown) || !before.same_data(after)
}

pub(crate) fn unknowns_as_null(value: &Value) -> Value {
    match value.view() {
        View::Unknown => Value::null(value.ty()),
        _ if value.is_wholly_known() => value.clone(),
        _ => value.map_members(|_, member| unknowns_as_null(member)),
    }
}
