//! Tokens, and who is calling.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Time, time};
use crate::stored;
use crate::tokens::Role;

#[derive(Serialize, ToSchema)]
pub(crate) struct Token {
    id: String,
    name: String,
    roles: Vec<Role>,
    /// Null for every stack.
    stacks: Option<Vec<String>>,
    created: Time,
    created_by: String,
    expires: Option<Time>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Tokens {
    pub(crate) tokens: Vec<Token>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Me {
    #[serde(flatten)]
    pub(crate) token: Token,
    /// This is `underpin ui`, and not a deployment.
    pub(crate) local: bool,
    /// Only in a login to `underpin ui`, which sets no cookie. Send it as a bearer token.
    pub(crate) session: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewToken {
    /// History shows it for what the token starts and approves.
    #[schema(pattern = "^[A-Za-z0-9._@-]{1,64}$")]
    pub(crate) name: String,
    #[schema(min_items = 1)]
    pub(crate) roles: Vec<Role>,
    /// Limits it to these stacks.
    #[schema(min_items = 1, max_items = 1000)]
    pub(crate) stacks: Option<Vec<String>>,
    /// How long it holds. Otherwise it holds until it is revoked.
    #[schema(minimum = 1, maximum = 65535)]
    pub(crate) days: Option<u16>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct CreatedToken {
    pub(crate) token: Token,
    /// It is shown only this once.
    pub(crate) secret: String,
}

impl From<&stored::Token> for Token {
    fn from(token: &stored::Token) -> Self {
        Self {
            id: token.id.clone(),
            name: token.name.clone(),
            roles: token.roles().map(Role::from).collect(),
            stacks: (!token.stacks.is_empty()).then(|| token.stacks.clone()),
            created: time(token.created_unix_millis),
            created_by: token.created_by.clone(),
            expires: token.expires_unix_millis.map(time),
        }
    }
}
