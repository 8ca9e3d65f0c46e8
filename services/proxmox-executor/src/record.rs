//! What is stored with a VM besides its attributes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use underpin_executor::{Object, Problem};
use underpin_values::Value;
use uuid::Uuid;

use crate::api::{Config, Place, Vm};
use crate::model::{Change, Live, Properties, Spec};
use crate::telmate::Telmate;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The id is for good; the node is where the VM was last seen.
    pub(crate) place: Place,
    /// With the id, the proof that the VM is ours.
    pub(crate) fingerprint: String,
    /// `None` after an import, until a plan takes the files' word for it.
    pub(crate) origin: Option<Origin>,
    /// What the guest last reported. Only a run asks it.
    pub(crate) address: Option<String>,
    pub(crate) pool: Option<String>,
    pub(crate) ha: Config,
    /// As last seen, for a plan that does not refresh.
    pub(crate) config: Config,
}

/// Digests of the arguments that a VM was made with. They may be secret, and are only compared.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Origin(BTreeMap<String, String>);

impl Origin {
    /// `None` while an argument is unknown.
    pub(crate) fn of(spec: &Spec) -> Option<Origin> {
        let stated = spec.origin.iter().filter(|(_, value)| !value.is_null());
        let digests = stated.map(|(name, value)| Some((name.clone(), digest(value)?)));
        digests.collect::<Option<_>>().map(Origin)
    }

    pub(crate) fn has(&self, name: &str, value: &Value) -> bool {
        match self.0.get(name) {
            Some(recorded) => digest(value).as_ref() == Some(recorded),
            None => value.is_null(),
        }
    }
}

fn digest(value: &Value) -> Option<String> {
    let text = value.to_json_text().ok()?;
    Some(Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes()).to_string())
}

/// The SMBIOS uuid, which Proxmox makes anew for every VM, a clone included.
pub(crate) fn fingerprint(vm: &Vm) -> Option<String> {
    let smbios = Properties::parse("smbios1", vm.current.get("smbios1")?);
    smbios.get("uuid").map(str::to_lowercase)
}

pub(crate) fn require_fingerprint(vm: &Vm) -> Result<String, Problem> {
    fingerprint(vm).ok_or_else(|| {
        let id = vm.place.id;
        Problem::error(format!(
            "{} has no SMBIOS uuid to recognise it by",
            vm.place
        ))
        .hint(format!(
            "give it one: qm set {id} --smbios1 uuid=$(uuidgen)"
        ))
    })
}

impl Record {
    pub(crate) fn new(live: &Live, fingerprint: String, origin: Option<Origin>) -> Record {
        Record {
            place: live.vm.place.clone(),
            fingerprint,
            origin,
            address: None,
            pool: live.pool.clone(),
            ha: live.ha.clone(),
            config: live.vm.next.clone(),
        }
    }

    pub(crate) fn of(object: &Object) -> Result<Record, Problem> {
        object.private()?.ok_or_else(|| {
            Problem::error("the state holds no proof that this VM is ours")
                .hint("remove it from the state, and import it")
        })
    }

    pub(crate) fn seeing(&self, live: &Live) -> Record {
        Record {
            address: self.address.clone(),
            ..Record::new(live, self.fingerprint.clone(), self.origin.clone())
        }
    }

    pub(crate) fn last_seen(&self) -> Live {
        Live {
            vm: Vm::settled(self.place.clone(), self.config.clone()),
            pool: self.pool.clone(),
            ha: self.ha.clone(),
        }
    }

    /// The object for state. Changes that are `owed` count as made.
    pub(crate) fn object(
        &self,
        dialect: Telmate,
        body: &Value,
        live: &Live,
        owed: &[Change],
    ) -> Object {
        let spec = dialect.spec(body).for_id(Some(self.place.id));
        let address = self.address.as_ref().into();
        let attributes = dialect.attributes(body, &spec, Some(live), owed, address);
        Object::new(attributes).with_private(&self.seeing(live))
    }
}
