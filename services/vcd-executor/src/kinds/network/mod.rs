//! `vcd_vapp_org_network` and `vcd_vapp_network`: entries in a vApp's list of networks.

mod config;

use std::sync::LazyLock;

use serde_json::Value as Json;
use underpin_executor::{Problem, Session, async_trait};
use underpin_values::Value;

use super::{
    Candidate, Handle, Holding, Kind, Order, Removal, common_arguments, fields_of, power, vapp,
};
use crate::api::{self, Editor, Error, Request, Result, Vdc, Writer, vapp_path};
use crate::model::{Argument, Fields, Role, plain, text};
use crate::xml::Element;

const REBOOT: &str = "reboot_vapp_on_removal";

fn arguments(own: impl IntoIterator<Item = Argument>) -> Vec<Argument> {
    let shared = [
        Argument::text("vapp_name").identity().required(),
        Argument::flag("retain_ip_mac_enabled").or(false),
        Argument::flag(REBOOT).role(Role::Local).or(false),
    ];
    itertools::chain!(common_arguments(), shared, own).collect()
}

static ORG_ARGUMENTS: LazyLock<Vec<Argument>> = LazyLock::new(|| {
    arguments([
        Argument::text("org_network_name").identity().required(),
        Argument::flag("is_fenced").or(false),
    ])
});

static OWN_ARGUMENTS: LazyLock<Vec<Argument>> = LazyLock::new(|| {
    let start = || Argument::address("start_address").required();
    arguments([
        Argument::text("name").identity().required(),
        Argument::text("description").or(""),
        Argument::address("gateway").identity().required(),
        Argument::address("netmask").identity().computed(),
        Argument::text("prefix_length")
            .at_least(1)
            .identity()
            .computed(),
        Argument::address("dns1").or(""),
        Argument::address("dns2").or(""),
        Argument::text("dns_suffix").or(""),
        Argument::flag("guest_vlan_allowed").or(false),
        Argument::text("org_network_name").or(""),
        Argument::set(
            "static_ip_pool",
            [start(), Argument::address("end_address").required()],
        ),
        Argument::set(
            "dhcp_pool",
            [
                start(),
                Argument::address("end_address").computed(),
                Argument::number("default_lease_time").or(3600),
                Argument::number("max_lease_time").or(7200),
                Argument::flag("enabled").or(true),
            ],
        ),
    ])
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Network {
    /// An org network, attached under its own name.
    Org,
    /// A subnet of the vApp's own.
    Own,
}

impl Network {
    pub(super) fn of(config: &Element) -> Network {
        let parent = config.at("Configuration/ParentNetwork").attribute("name");
        let is_bridged = config.text_at("Configuration/FenceMode") == "bridged";
        if is_bridged || parent == config.attribute("networkName") {
            Network::Org
        } else {
            Network::Own
        }
    }

    fn name(self, names: &Value) -> &Value {
        names.get(if self == Network::Org {
            "org_network_name"
        } else {
            "name"
        })
    }
}

/// A vApp's networks, without the placeholder for unconnected NICs.
pub(super) fn configs(vapp: &Element) -> impl Iterator<Item = &Element> {
    vapp.all("NetworkConfigSection/NetworkConfig")
        .filter(|config| config.attribute("networkName") != "none")
}

pub(super) fn id_of(config: &Element) -> &str {
    api::id_of(config.at("Link"))
}

pub(super) fn named<'a>(vapp: &'a Element, name: &str) -> Option<&'a Element> {
    configs(vapp).find(|config| config.attribute("networkName") == name)
}

fn with_id<'a>(vapp: &'a Element, id: &str) -> Option<&'a Element> {
    configs(vapp).find(|config| id_of(config) == id)
}

/// Replaces the whole list with one in which the network of this name is `new`.
fn rewrite(vapp: &Element, name: &str, new: Option<Element>) -> Request {
    let others = vapp
        .all("NetworkConfigSection/NetworkConfig")
        .filter(|it| it.attribute("networkName") != name);
    let body = Element::section("NetworkConfigSection")
        .with_all(others.cloned())
        .with_all(new);
    let path = format!("{}/networkConfigSection/", vapp_path(api::id_of(vapp)));
    Request::put(path, "networkConfigSection", body)
}

/// Attaches an org network to a vApp that lacks it.
pub(super) async fn attach(vapp: &mut Editor<'_>, name: &str, goal: &Fields) -> Result<()> {
    let config = config::attachment(vapp.writer.vdc, name, goal)?;
    vapp.step(|vapp, _| {
        Ok(named(vapp, name)
            .is_none()
            .then(|| rewrite(vapp, name, Some(config.clone()))))
    })
    .await
}

#[async_trait]
impl Kind for Network {
    fn type_name(&self) -> &'static str {
        match self {
            Network::Org => "vcd_vapp_org_network",
            Network::Own => "vcd_vapp_network",
        }
    }

    fn noun(&self) -> &'static str {
        "vApp network"
    }

    fn arguments(&self) -> &'static [Argument] {
        match self {
            Network::Org => &ORG_ARGUMENTS,
            Network::Own => &OWN_ARGUMENTS,
        }
    }

    fn import_path(&self) -> &'static [&'static str] {
        match self {
            Network::Org => &["vapp_name", "org_network_name"],
            Network::Own => &["vapp_name", "name"],
        }
    }

    /// An attachment has no description of its own.
    fn takes_marker(&self) -> bool {
        *self == Network::Own
    }

    fn is_part_of_parent(&self) -> bool {
        true
    }

    fn holdings(&self, body: &Value) -> Vec<Holding> {
        let (vapp, name) = (body.get("vapp_name"), self.name(body));
        vec![Holding::new(
            "network",
            &[vapp, name],
            format!("the network name {name} in the vApp {vapp}"),
        )]
    }

    fn check(&self, config: &Value) -> Vec<Problem> {
        let mut problems = Vec::new();
        if config.get("dhcp_pool").elements().len() > 1 {
            problems
                .push(Problem::error("a vApp network has at most one `dhcp_pool`").at("dhcp_pool"));
        }
        if *self == Network::Own
            && config.get("netmask").is_null() == config.get("prefix_length").is_null()
        {
            problems.push(Problem::error(
                "exactly one of `netmask` and `prefix_length` must be set",
            ));
        }
        problems
    }

    fn preflight(&self, vdc: &Vdc, config: &Value) -> Vec<Problem> {
        let missing = text(config.get("org_network_name")).and_then(|name| vdc.network(name).err());
        missing
            .map(|problem| problem.at("org_network_name"))
            .into_iter()
            .collect()
    }

    async fn preflight_creation(
        &self,
        vdc: &Vdc,
        _session: &Session,
        config: &Value,
    ) -> Result<Vec<Problem>> {
        if config.get("vapp_name").is_unknown() {
            return Ok(Vec::new());
        }
        let vapp = vapp::find(vdc, config).await?.unwrap_or_default();
        Ok(
            removal_warning(&vapp, config, "if this run is rolled back, removing")
                .into_iter()
                .collect(),
        )
    }

    async fn foresee_removal(&self, vdc: &Vdc, handle: &Handle, live: &Value) -> Result<Removal> {
        let vapp = vdc.client.get(&vapp_path(&handle.parent)).await?;
        Ok(Removal {
            warning: removal_warning(&vapp, live, "removing"),
            ..Removal::default()
        })
    }

    async fn parent(&self, vdc: &Vdc, names: &Value) -> Result<String> {
        vapp::named_in(vdc, names).await
    }

    async fn lookup(&self, vdc: &Vdc, names: &Value) -> Result<Vec<Handle>> {
        let vapp = vapp::find(vdc, names).await?.unwrap_or_default();
        let found = named(&vapp, &plain(self.name(names)));
        Ok(found
            .map(|config| Handle::new(id_of(config), api::id_of(&vapp)))
            .into_iter()
            .collect())
    }

    async fn read(&self, vdc: &Vdc, handle: &Handle) -> Result<Option<Json>> {
        let vapp = vdc
            .entity("vApp", &vapp_path(&handle.parent))
            .await?
            .unwrap_or_default();
        Ok(with_id(&vapp, &handle.id).map(|config| config::shown(&vapp, config)))
    }

    async fn launch(&self, writer: Writer<'_>, parent: &str, orders: &[Order]) -> Result<()> {
        let mut editor = writer.edit("vApp", vapp_path(parent)).await?;
        for order in orders {
            let name = plain(self.name(&order.config));
            let config = match self {
                Network::Org => config::attachment(writer.vdc, &name, &order.goal)?,
                Network::Own => config::subnet(writer.vdc, order)?,
            };
            editor
                .step(|vapp, _| match named(vapp, &name) {
                    Some(_) => Err(super::taken(self, &order.config).into()),
                    None => Ok(Some(rewrite(vapp, &name, Some(config.clone())))),
                })
                .await?;
        }
        Ok(())
    }

    async fn candidates(
        &self,
        writer: Writer<'_>,
        parent: &str,
        names: &Value,
    ) -> Result<Vec<Candidate>> {
        let vapp = writer
            .settled("vApp", &vapp_path(parent))
            .await?
            .unwrap_or_default();
        let candidate = |config| Candidate {
            handle: Handle::new(id_of(config), parent),
            ..Candidate::of(config, parent)
        };
        Ok(named(&vapp, &plain(self.name(names)))
            .map(candidate)
            .into_iter()
            .collect())
    }

    async fn converge(&self, writer: Writer<'_>, handle: &Handle, goal: &Fields) -> Result<()> {
        let mut editor = writer.edit("vApp", vapp_path(&handle.parent)).await?;
        editor
            .step(|vapp, _| {
                let old = with_id(vapp, &handle.id).ok_or_else(Error::vanished)?;
                let due = goal.unmet_by(&fields_of(self.arguments(), &config::shown(vapp, old)));
                let new = config::edited(writer.vdc, old.clone(), &due)?;
                Ok((!due.is_empty())
                    .then(|| rewrite(vapp, old.attribute("networkName"), Some(new))))
            })
            .await
    }

    async fn remove(&self, writer: Writer<'_>, handle: &Handle, attributes: &Value) -> Result<()> {
        let Some(mut editor) = writer.open("vApp", vapp_path(&handle.parent)).await? else {
            return Ok(());
        };
        let detach = |vapp: &Element, _: &str| {
            Ok(with_id(vapp, &handle.id)
                .map(|config| rewrite(vapp, config.attribute("networkName"), None)))
        };
        if let Some(config) = with_id(&editor.document, &handle.id) {
            refuse_if_used(&editor.document, config.attribute("networkName"))?;
        }
        // From 10.4.1 on, a vApp that is deployed keeps its networks.
        let mut outcome = editor.step(detach).await;
        let mut running = power::running_vms(&editor.document);
        let may_stop = running.is_empty() || attributes.get(REBOOT).as_bool() == Some(true);
        let is_in_the_way =
            outcome.as_ref().is_err_and(Error::is_rejection) && editor.document.is("deployed");
        if is_in_the_way && !may_stop {
            let hint = "set `reboot_vapp_on_removal = true` before removing it, or stop the vApp";
            return outcome
                .map_err(|error| error.explained("the network cannot leave a running vApp", hint));
        }
        // The attempt that stopped the VMs may not be the one that gets to start them.
        if let Some(earlier) = writer.recall_stopped()? {
            running = earlier;
        } else if !is_in_the_way {
            return outcome;
        }
        if is_in_the_way {
            writer.note_stopped(&running).await?;
            power::stop(&mut editor).await?;
            outcome = editor.step(detach).await;
        }
        editor.refresh().await?;
        power::restore(writer, &editor.document, &running)
            .await
            .and(outcome)
    }
}

fn refuse_if_used(vapp: &Element, network: &str) -> Result<()> {
    let uses = |vm: &&Element| {
        vm.all("NetworkConnectionSection/NetworkConnection")
            .any(|nic| nic.attribute("network") == network)
    };
    match vapp.all("Children/Vm").find(uses) {
        None => Ok(()),
        Some(vm) => Err(Problem::error(format!(
            "the VM {:?} still uses the network {network:?}",
            vm.attribute("name")
        ))
        .hint("take the VM off the network first")
        .into()),
    }
}

fn removal_warning(vapp: &Element, body: &Value, occasion: &str) -> Option<Problem> {
    let name = vapp.attribute("name");
    let consequence = match body.get(REBOOT).as_bool() {
        Some(true) => "restarts",
        _ => "needs you to stop",
    };
    let summary = format!(
        "{occasion} this network {consequence} the VMs that then still run in the vApp {name:?}"
    );
    (!power::running_vms(vapp).is_empty()).then(|| Problem::note(summary))
}
