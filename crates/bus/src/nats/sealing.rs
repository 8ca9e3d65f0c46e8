//! Who seals what to whom.
//!
//! Between services everything is sealed with the deployment's key, which also proves that a service
//! sent it. A client seals to the public key, which proves nothing, so only the planner accepts that.
//! A client makes a key of its own for replies and callbacks, and tells it to the planner alone.

use super::subjects;
use crate::bus::decode;
use crate::{Error, Peer};
use prost::Message;
use underpin_proto::{self as pb, packet::Kind};
use underpin_seal::{Key, PublicKey};
use uuid::Uuid;

#[derive(Debug, Clone)]
pub enum Identity {
    Service(Key),
    /// May call only the planner, and serve only callbacks.
    Client(PublicKey),
}

#[derive(Clone)]
pub(super) struct Keys {
    /// The deployment's key, or a client's own.
    own: Key,
    /// Set in a client.
    planner: Option<PublicKey>,
}

impl From<Identity> for Keys {
    fn from(identity: Identity) -> Self {
        match identity {
            Identity::Service(own) => Self { own, planner: None },
            Identity::Client(planner) => Self {
                own: Key::generate(),
                planner: Some(planner),
            },
        }
    }
}

/// A sealed envelope.
pub(super) struct Sealed {
    pub(super) key_id: String,
    pub(super) public: bool,
    pub(super) bytes: Vec<u8>,
}

/// How the reply to one request is sealed.
pub(super) struct ReplySeal {
    purpose: String,
    to: Option<PublicKey>,
}

impl ReplySeal {
    fn new(request_id: &str, to: Option<PublicKey>) -> Self {
        Self {
            purpose: format!("reply to {request_id}"),
            to,
        }
    }
}

impl Keys {
    pub(super) fn deployment_key(&self) -> Result<&Key, Error> {
        match self.planner {
            None => Ok(&self.own),
            Some(_) => Err(Error::ServicesOnly),
        }
    }

    pub(super) fn callback_key(&self) -> Vec<u8> {
        match self.planner {
            None => Vec::new(),
            Some(_) => self.own.public().as_bytes().to_vec(),
        }
    }

    pub(super) fn seal_request(
        &self,
        peer: &Peer,
        mut request: pb::Envelope,
    ) -> Result<(Sealed, ReplySeal), Error> {
        let recipient = match (&self.planner, peer) {
            (Some(planner), Peer::Planner) => Some(planner.clone()),
            (Some(_), _) => return Err(Error::ServicesOnly),
            (None, Peer::Callback(callback)) if !callback.public_key.is_empty() => {
                Some(public_key(&callback.public_key)?)
            }
            (None, _) => None,
        };
        let reply_to = recipient.is_some().then(|| self.own.public());
        request.id = Uuid::new_v4().simple().to_string();
        request.reply_key = reply_to
            .as_ref()
            .map_or(Vec::new(), |key| key.as_bytes().to_vec());
        let sealed = self.seal(&subjects::calls_to(peer), recipient.as_ref(), &request);
        Ok((sealed, ReplySeal::new(&request.id, reply_to)))
    }

    /// The error is the packet to answer with.
    pub(super) fn open_request(
        &self,
        peer: &Peer,
        sealed: &Sealed,
    ) -> Result<(pb::Envelope, ReplySeal), Kind> {
        let rejected = |error: Error| Kind::Rejected(error.to_string());
        if sealed.key_id != self.own.id() {
            return Err(Kind::WrongKey(self.own.id()));
        }
        if sealed.public && self.planner.is_none() && *peer != Peer::Planner {
            return Err(rejected(Error::ServicesOnly));
        }
        let request = self
            .open(&subjects::calls_to(peer), sealed.public, &sealed.bytes)
            .map_err(rejected)?;
        let reply_to = sealed.public.then(|| public_key(&request.reply_key));
        let reply = ReplySeal::new(&request.id, reply_to.transpose().map_err(rejected)?);
        Ok((request, reply))
    }

    pub(super) fn seal_reply(&self, seal: &ReplySeal, reply: &pb::Envelope) -> Sealed {
        self.seal(&seal.purpose, seal.to.as_ref(), reply)
    }

    pub(super) fn open_reply(
        &self,
        seal: &ReplySeal,
        sealed: &Sealed,
    ) -> Result<pb::Envelope, Error> {
        self.open(&seal.purpose, seal.to.is_some(), &sealed.bytes)
    }

    fn seal(&self, purpose: &str, to: Option<&PublicKey>, envelope: &pb::Envelope) -> Sealed {
        let plain = envelope.encode_to_vec();
        let (key_id, bytes) = match to {
            Some(key) => (key.id(), key.seal(purpose, &plain)),
            None => (self.own.id(), self.own.seal(purpose, &plain)),
        };
        Sealed {
            key_id,
            public: to.is_some(),
            bytes,
        }
    }

    pub(super) fn open(
        &self,
        purpose: &str,
        public: bool,
        sealed: &[u8],
    ) -> Result<pb::Envelope, Error> {
        let plain = if public {
            self.own.open_public(purpose, sealed)
        } else {
            self.own.open(purpose, sealed)
        };
        decode(&plain.map_err(|error| Error::Unreadable(error.to_string()))?)
    }
}

fn public_key(bytes: &[u8]) -> Result<PublicKey, Error> {
    PublicKey::from_bytes(bytes)
        .map_err(|_| Error::Unreadable("it names no key to seal to".to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_other_than_the_planner_rejects_what_anyone_could_have_sealed() {
        let key = Key::generate();
        let service = Keys::from(Identity::Service(key.clone()));
        let request = pb::Envelope {
            reply_key: key.public().as_bytes().to_vec(),
            ..Default::default()
        };
        let accepts = |peer: Peer| {
            let sealed = service.seal(&subjects::calls_to(&peer), Some(&key.public()), &request);
            service.open_request(&peer, &sealed).is_ok()
        };
        assert!(accepts(Peer::Planner));
        assert!(!accepts(Peer::StateStore));
        assert!(!accepts(Peer::Executor("local".into())));
        assert!(!accepts(Peer::Callback(pb::Callback::default())));
    }

    #[test]
    fn a_seal_holds_for_one_peer_and_one_request() {
        let keys = Keys::from(Identity::Service(Key::generate()));
        let seal = || {
            keys.seal_request(&Peer::StateStore, pb::Envelope::default())
                .unwrap()
        };
        let ((request, expected), (_, other)) = (seal(), seal());
        assert!(keys.open_request(&Peer::Planner, &request).is_err());

        let (_, reply_seal) = keys.open_request(&Peer::StateStore, &request).unwrap();
        let reply = keys.seal_reply(&reply_seal, &pb::Envelope::default());
        assert!(keys.open_reply(&expected, &reply).is_ok());
        assert!(keys.open_reply(&other, &reply).is_err());
    }
}
