//! Errors as Proxmox reports them. Their texts are part of the protocol: clients match on them.

use std::collections::BTreeMap;
use std::fmt;

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub(super) struct Error {
    pub(super) status: u16,
    pub(super) message: String,
    /// The reason for each refused parameter.
    pub(super) fields: BTreeMap<String, String>,
}

impl Error {
    pub(super) fn new(status: u16, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            fields: BTreeMap::new(),
        }
    }

    /// Upstream reports nearly everything, even a missing VM, as a 500.
    pub(super) fn failed(message: impl Into<String>) -> Self {
        Self::new(500, message)
    }

    pub(super) fn forbidden(detail: impl fmt::Display) -> Self {
        Self::new(403, format!("Permission check failed ({detail})"))
    }

    pub(super) fn parameter(name: &str, reason: impl Into<String>) -> Self {
        Self::parameters([(name.to_owned(), reason.into())].into())
    }

    pub(super) fn parameters(fields: BTreeMap<String, String>) -> Self {
        Self {
            fields,
            ..Self::new(400, "Parameter verification failed.")
        }
    }

    pub(super) fn prefixed(self, prefix: impl fmt::Display) -> Self {
        Self {
            message: format!("{prefix}{}", self.message),
            ..self
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        self.fields
            .iter()
            .try_for_each(|(name, reason)| write!(out, " {name}: {reason}"))
    }
}

/// Returns a 500 with the formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::proxmox::error::Error::failed(format!($($message)+)));
        }
    };
}
pub(super) use ensure;
