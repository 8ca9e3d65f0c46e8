//! The names of stacks, and where a stack is.

use crate::generated::{Move, r#move::Phase};

const NAME_BYTES_MAX: usize = 63;

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} cannot name a stack: use up to {NAME_BYTES_MAX} lower-case letters, digits, dots, dashes \
     and underscores, starting with a letter or digit"
)]
pub struct BadStackName(String);

/// Capitals are ruled out so that `Prod` cannot become a second, empty `prod`.
pub fn check_stack_name(name: &str) -> Result<(), BadStackName> {
    let is_plain = |each: char| each.is_ascii_lowercase() || each.is_ascii_digit();
    let is_valid = name.len() <= NAME_BYTES_MAX
        && name.starts_with(is_plain)
        && (name.chars()).all(|each| is_plain(each) || ".-_".contains(each));
    if is_valid {
        Ok(())
    } else {
        Err(BadStackName(name.chars().take(80).collect()))
    }
}

impl Move {
    /// Why the stack cannot be used on this side, and what to do. `None` if it is here.
    pub fn absence(&self) -> Option<String> {
        const UNFINISHED: &str =
            "if that was interrupted, run the same `underpin stack move` again";
        let (place, by) = (&self.other_place, &self.moved_by);
        Some(match self.phase() {
            Phase::Arrived | Phase::Stayed => return None,
            Phase::Expected => format!("{by} is moving it here from {place}; {UNFINISHED}"),
            Phase::Leaving => format!("{by} is moving it to {place}; {UNFINISHED}"),
            Phase::Declined => {
                format!("its move was called off, and it stayed in {place}; use it there")
            }
            Phase::Left => format!("{by} moved it to {place}; use it there"),
        })
    }
}
