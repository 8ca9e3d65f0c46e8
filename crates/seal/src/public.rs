//! The half of a key that can seal but not open.

use crate::ParseError;
use crate::key::{Secret, from_hex, trim};
use crypto_box::aead::OsRng;
use ring::digest::{SHA256, digest};
use std::{fmt, str::FromStr};

/// Keeps a secret key from being mistaken for a public one, and so from being shown.
pub(crate) const PREFIX: &str = "underpin-public-";

#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey(pub(crate) crypto_box::PublicKey);

impl PublicKey {
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let bytes = trim(text).strip_prefix(PREFIX).and_then(from_hex);
        Ok(Self(bytes.ok_or(ParseError::NotAPublicKey)?.into()))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ParseError> {
        let key = crypto_box::PublicKey::from_slice(bytes);
        key.map(Self).map_err(|_| ParseError::NotAPublicKey)
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// The id of the key that this belongs to.
    pub fn id(&self) -> String {
        hex::encode(&digest(&SHA256, self.as_bytes()).as_ref()[..8])
    }

    /// Seals for [`Key::open_public`](crate::Key::open_public): a fresh secret in an X25519 sealed
    /// box, then the message under that secret.
    pub fn seal(&self, purpose: &str, plain: &[u8]) -> Vec<u8> {
        let secret = Secret::generate();
        let mut sealed = self
            .0
            .seal(&mut OsRng, &secret.0)
            .expect("32 bytes fit in a box");
        sealed.extend_from_slice(&secret.seal(purpose, plain));
        sealed
    }
}

impl FromStr for PublicKey {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{PREFIX}{}", hex::encode(self.as_bytes()))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "PublicKey({})", self.id())
    }
}
