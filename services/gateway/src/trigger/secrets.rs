//! The secret of each trigger and webhook. It outlasts pushes, and is never in the files.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::file;
use crate::senders::SECRET_PREFIX;
use crate::stored::Secrets;
use crate::{Error, Gateway, Result, source, stack_key};

impl Gateway {
    /// It is made when it is first asked for.
    pub async fn secret(&self, stack: &str, name: &str) -> Result<String> {
        self.check_has_secret(stack, name).await?;
        if let Some(secret) = self.existing_secret(stack, name).await? {
            return Ok(secret);
        }
        let random = BASE64_STANDARD.encode(rand::random::<[u8; 32]>());
        let make = |slot: &mut Option<Secrets>| {
            let entry = slot.get_or_insert_default().secrets.entry(name.to_owned());
            Ok(entry.or_insert(format!("{SECRET_PREFIX}{random}")).clone())
        };
        self.records().update(&key(stack), make).await
    }

    pub async fn set_secret(&self, stack: &str, name: &str, secret: &str) -> Result<()> {
        self.check_has_secret(stack, name).await?;
        let secret = secret.trim_start_matches('\u{feff}').trim();
        if !(16..=255).contains(&secret.len()) || secret.contains(char::is_control) {
            return Err(Error::invalid(
                "a secret is one line of 16 to 255 characters",
            ));
        }
        let set = |slot: &mut Option<Secrets>| {
            let secrets = &mut slot.get_or_insert_default().secrets;
            secrets.insert(name.to_owned(), secret.to_owned());
            Ok(())
        };
        self.records().update(&key(stack), set).await
    }

    pub(super) async fn existing_secret(&self, stack: &str, name: &str) -> Result<Option<String>> {
        let all = self.records().get::<Secrets>(&key(stack)).await?.value;
        Ok(all.and_then(|mut all| all.secrets.remove(name)))
    }

    async fn check_has_secret(&self, stack: &str, name: &str) -> Result<()> {
        let checkout = source::checkout(self, stack).await?;
        let signed = checkout
            .triggers()
            .iter()
            .filter(|it| it.sender.has_secret());
        let webhooks = checkout.webhooks().iter().map(|webhook| &webhook.name);
        if signed
            .map(|it| &it.name)
            .chain(webhooks)
            .any(|it| it == name)
        {
            return Ok(());
        }
        Err(Error::NotFound(format!(
            "the stack's {} has no webhook or signed trigger `{name}`; push it first",
            file::NAME
        )))
    }
}

fn key(stack: &str) -> String {
    stack_key("secrets", stack)
}
