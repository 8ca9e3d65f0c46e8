//! Keys, and sealing with them.
//!
//! A [`Key`] is 32 random bytes. Each message is sealed with ChaCha20-Poly1305 under a key of its
//! own, derived with HKDF-SHA-256 from a random salt and the message's *purpose*. So no nonce is
//! ever reused, and what was sealed for one purpose cannot be passed off for another.
//!
//! Invariant: journals hold these bytes, so the construction never changes.

mod file;
mod key;
mod public;
#[cfg(test)]
mod tests;

pub use file::KeyFileError;
pub use key::Key;
pub use public::PublicKey;

/// Text that is not the kind of key that was asked for. It never quotes that text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    #[error("this is not a key: expected 64 hexadecimal digits, as from `openssl rand -hex 32`")]
    NotAKey,
    #[error("this is a public key, but the secret key is needed here")]
    PublicForSecret,
    #[error("this is not a public key: expected `underpin-public-` and 64 hexadecimal digits")]
    NotAPublicKey,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the data was sealed with another key, or has been altered")]
pub struct OpenError;
