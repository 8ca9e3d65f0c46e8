//! The objects in state, each handed out once: to its instance in the files, or as an orphan.

use std::collections::{BTreeMap, HashMap};

use underpin_language::{InstanceAddress, InstanceKey, ProviderAddress, ProviderSource};
use underpin_proto as pb;

use crate::catalog::StoredDialect;
use crate::diagnostics::malformed;

pub(super) struct StoredObject {
    pub(super) address: InstanceAddress,
    pub(super) provider: ProviderAddress,
    pub(super) resource: pb::Resource,
}

/// By address, and the run that deposed it.
pub(super) struct Stored(BTreeMap<(InstanceAddress, String), StoredObject>);

impl Stored {
    pub(super) fn index(state: &pb::State) -> Result<Self, pb::Diagnostic> {
        let entry = |resource: &pb::Resource| {
            let key = resource.key.clone().unwrap_or_default();
            let address: InstanceAddress = key
                .address
                .parse()
                .map_err(|_| malformed("an address in state", &key.address))?;
            let provider = resource
                .provider
                .parse()
                .map_err(|_| malformed("a provider in state", &resource.provider))?;
            Ok((
                (address.clone(), key.deposed),
                StoredObject {
                    address,
                    provider,
                    resource: resource.clone(),
                },
            ))
        };
        state
            .resources
            .iter()
            .map(entry)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(super) fn dialects(&self) -> HashMap<ProviderSource, StoredDialect> {
        let dialect = |StoredObject {
                           provider, resource, ..
                       }: &StoredObject| {
            let dialect = StoredDialect {
                executor: resource.executor.clone(),
                dialect: resource.dialect.clone(),
            };
            (provider.source.clone(), dialect)
        };
        self.0.values().map(dialect).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn get(&self, address: &InstanceAddress) -> Option<&pb::Resource> {
        Some(&self.0.get(&self.key_of(address)?)?.resource)
    }

    pub(super) fn take(&mut self, address: &InstanceAddress) -> Option<pb::Resource> {
        Some(self.0.remove(&self.key_of(address)?)?.resource)
    }

    pub(super) fn take_rest(&mut self) -> Vec<StoredObject> {
        std::mem::take(&mut self.0).into_values().collect()
    }

    /// As in Terraform, adding or removing `count` moves the object between no key and index 0.
    fn key_of(&self, address: &InstanceAddress) -> Option<(InstanceAddress, String)> {
        let current =
            |address| Some((address, String::new())).filter(|key| self.0.contains_key(key));
        current(address.clone()).or_else(|| {
            let former = match address.key() {
                None => Some(InstanceKey::Index(0)),
                Some(InstanceKey::Index(0)) => None,
                Some(_) => return None,
            };
            current(address.resource().instance(former))
        })
    }
}
