//! Tokens, and what each may do.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use super::reply::Refusal;
use super::schema::Model;

/// The superuser's token, which every world has.
pub(super) const API_TOKEN: &str = "nbt_underpinlab0.simulatedsimulatedsimulatedsimulated0000";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    View,
    Add,
    Change,
    Delete,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Token {
    token: String,
    #[serde(default)]
    read_only: bool,
    /// Actions by content type. Without this, the token is a superuser's.
    pub permissions: Option<BTreeMap<String, Vec<Action>>>,
}

impl Token {
    pub(super) fn superuser() -> Self {
        Self {
            token: API_TOKEN.to_owned(),
            read_only: false,
            permissions: None,
        }
    }

    pub(super) fn may(&self, action: Action, model: &Model) -> bool {
        let granted = self.permissions.as_ref().is_none_or(|permissions| {
            permissions
                .get(model.label)
                .is_some_and(|actions| actions.contains(&action))
        });
        granted && (action == Action::View || !self.read_only)
    }

    pub(super) fn authorize(&self, method: &str, model: &Model) -> Result<(), Refusal> {
        let action = match method {
            "GET" | "HEAD" => Action::View,
            "POST" => Action::Add,
            "PUT" | "PATCH" => Action::Change,
            "DELETE" => Action::Delete,
            _ => return Err(Refusal::method_not_allowed(method)),
        };
        if self.may(action, model) {
            Ok(())
        } else {
            Err(Refusal::detail(
                403,
                "You do not have permission to perform this action.",
            ))
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Token")
            .field("read_only", &self.read_only)
            .field("permissions", &self.permissions)
            .finish_non_exhaustive()
    }
}

/// Finds the token in an `Authorization` header. Either keyword goes with either token version.
pub(super) fn authenticate<'a>(
    tokens: &'a [Token],
    header: Option<&str>,
) -> Result<&'a Token, Refusal> {
    let words: Vec<_> = header.unwrap_or_default().split_whitespace().collect();
    let is_keyword = |word: &str| ["token", "bearer"].contains(&word.to_lowercase().as_str());
    let detail = match words[..] {
        [keyword, secret] if is_keyword(keyword) => {
            match tokens.iter().find(|token| token.token == secret) {
                Some(token) => return Ok(token),
                None if secret.starts_with("nbt_") => "Invalid v2 token",
                None => "Invalid v1 token",
            }
        }
        [keyword, ..] if is_keyword(keyword) => {
            r#"Invalid authorization header: Must be in the form "Bearer <key>.<token>" or "Token <token>""#
        }
        _ => "Authentication credentials were not provided.",
    };
    Err(Refusal::detail(403, detail))
}
