//! The names of stacks, and where a stack is.

use crate::generated::{Move, r#move::Phase};

const NAME_BYTES_MAX: usize = 63;
pub const DEFAULT_WORKSPACE: &str = "default";

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} cannot name a stack: use up to {NAME_BYTES_MAX} lower-case letters, digits, dots, dashes \
     and underscores, starting with a letter or digit"
)]
pub struct BadStackName(String);

/// Capitals are ruled out so that `Prod` cannot become a second, empty `prod`. The stack of a
/// workspace is `STACK@WORKSPACE`, and there they are allowed, since the files can read that name.
pub fn check_stack_name(name: &str) -> Result<(), BadStackName> {
    let is_word = |word: &str| {
        word.len() <= NAME_BYTES_MAX
            && word.starts_with(|each: char| each.is_ascii_alphanumeric())
            && (word.chars()).all(|each| each.is_ascii_alphanumeric() || ".-_".contains(each))
    };
    let (base, workspace) = (base_of(name), workspace_of(name));
    let is_valid = is_word(base)
        && !base.contains(char::is_uppercase)
        && is_word(workspace)
        && stack_of(base, workspace) == name;
    if is_valid {
        Ok(())
    } else {
        Err(BadStackName(name.chars().take(80).collect()))
    }
}

/// The default workspace keeps the plain name.
pub fn stack_of(base: &str, workspace: &str) -> String {
    match workspace {
        DEFAULT_WORKSPACE => base.to_owned(),
        _ => format!("{base}@{workspace}"),
    }
}

/// A stack's name without its workspace.
pub fn base_of(stack: &str) -> &str {
    stack.split_once('@').map_or(stack, |(base, _)| base)
}

/// What `terraform.workspace` reads in this stack.
pub fn workspace_of(stack: &str) -> &str {
    (stack.split_once('@')).map_or(DEFAULT_WORKSPACE, |(_, workspace)| workspace)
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
