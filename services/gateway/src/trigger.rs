//! From a sender's request to an event in the stack's inbox.

mod file;
mod secrets;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use axum::http::HeaderMap;
use underpin_language::Diagnostic;
use underpin_values::Value;

pub(crate) use file::{File, Trigger, Webhook};

use crate::senders::{Request, Sender};
use crate::source::{self, Checkout, Contents};
use crate::{Error, Event, Gateway, Receipt, Result, Values, git, now_millis};

impl Gateway {
    /// Takes a request to a trigger's URL. `caller` names a token that may trigger the stack.
    ///
    /// `None` if the request proves nothing, whether or not there is such a trigger.
    pub async fn deliver(
        &self,
        stack: &str,
        trigger: &str,
        headers: &HeaderMap,
        body: &[u8],
        caller: Option<&str>,
    ) -> Result<Option<Receipt>> {
        let request = Request { headers, body };
        let found = source::checkout(self, stack).await;
        let found =
            found.and_then(|checkout| checkout.trigger(trigger).cloned().map(|it| (checkout, it)));
        let (checkout, trigger) = match found {
            Err(Error::NotFound(_) | Error::Invalid(_)) if caller.is_none() => return Ok(None),
            found => found?,
        };
        let sender = trigger.sender;
        let origin = match caller {
            Some(caller) if sender == Sender::Http => caller,
            Some(_) => {
                return Err(Error::Conflict(format!(
                    "a token starts only `http` triggers, and this one is `{}`",
                    sender.name()
                )));
            }
            None => {
                let secret = self.existing_secret(stack, &trigger.name).await?;
                let now = now_millis() / 1000;
                if !secret.is_some_and(|secret| sender.has_signed(&request, &secret, now)) {
                    return Ok(None);
                }
                sender.name()
            }
        };
        let Some(delivery) = sender.read(&request)? else {
            return Ok(Some(Receipt::Ignored));
        };
        if sender.is_forge() {
            let followed = (checkout.record().git.as_ref()).filter(|_| trigger.follows_branch());
            let wanted = (followed.map(|git| git.branch.as_str()))
                .or(trigger.branch.as_deref())
                .or(delivery.default_branch());
            if delivery.branch() != wanted {
                return Ok(Some(Receipt::Ignored));
            }
            if followed.is_some() {
                // The fetch goes on if the forge tires of waiting.
                let (gateway, stack) = (self.clone(), stack.to_owned());
                let fetch = tokio::spawn(async move { git::catch_up(&gateway, &stack).await });
                let receipt = fetch.await;
                return (receipt.map_err(|error| Error::Unavailable(error.to_string()))?).map(Some);
            }
        }
        let payload = Value::from_json(&delivery.payload);
        let event = checkout.event(&trigger, origin, delivery.id, payload);
        self.accept(stack, event).await.map(Some)
    }

    /// Takes a message for a `nats` trigger. The NATS server has checked who may send it.
    pub async fn publish(
        &self,
        stack: &str,
        trigger: &str,
        delivery: Option<String>,
        event: Value,
    ) -> Result<Receipt> {
        let checkout = source::checkout(self, stack).await?;
        let trigger = checkout.trigger(trigger)?;
        if trigger.sender != Sender::Nats {
            return Err(Error::NotFound(format!(
                "the source of the trigger `{}` is not `nats`",
                trigger.name
            )));
        }
        let event = checkout.event(trigger, "nats", delivery, event);
        self.accept(stack, event).await
    }
}

impl Checkout {
    pub(crate) fn event(
        &self,
        trigger: &Trigger,
        origin: &str,
        delivery: Option<String>,
        payload: Value,
    ) -> Event {
        let cause = format!("trigger {} ({origin})", trigger.name);
        let (contents, fired) = (self.contents.clone(), trigger.clone());
        let evaluate = move |values: &Values| fired.evaluate(&contents, &payload, values);
        Event {
            trigger: trigger.name.clone(),
            delivery,
            may_be_echo: trigger.sender == Sender::NetBox,
            evaluate: Some(Arc::new(evaluate)),
            ..Event::new(cause, trigger.intent())
        }
    }

    fn trigger(&self, name: &str) -> Result<&Trigger> {
        let found = self.triggers().iter().find(|trigger| trigger.name == name);
        found.ok_or_else(|| {
            Error::NotFound(format!(
                "the stack's {} has no trigger `{name}`",
                file::NAME
            ))
        })
    }
}

impl Trigger {
    /// The values that an event sets, after others have set `earlier`. `None` if it is not wanted.
    fn evaluate(
        &self,
        contents: &Contents,
        event: &Value,
        earlier: &Values,
    ) -> Result<Option<Values>> {
        let refuse = |problem: Box<Diagnostic>| source::invalid(&[*problem]);
        let var = contents.var(earlier)?;
        if let Some(condition) = &self.when
            && !condition.holds(event, &var).map_err(refuse)?
        {
            return Ok(None);
        }
        let values = self
            .variables
            .evaluate(&contents.configuration, event, &var);
        let values = values.map_err(refuse)?.into_iter();
        Ok(Some(
            values
                .map(|(name, value)| (name, (&value).into()))
                .collect(),
        ))
    }
}
