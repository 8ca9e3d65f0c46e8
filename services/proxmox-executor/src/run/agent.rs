//! Waiting for the addresses that the guest agent reports.

use std::net::IpAddr;

use underpin_executor::{Failure, Poll};

use crate::api::{Client, Interface};
use crate::model::{Addresses, Field, Kind, Live, Spec};

/// Waits for as long as the files allow, and then settles for what is known. If the addresses
/// `are_unused`, the guest is not even asked.
pub(crate) async fn await_addresses(
    client: &Client,
    live: &Live,
    spec: &Spec,
    are_unused: bool,
) -> Result<Addresses, Failure> {
    let Some(poll) = spec.agent_patience.map(Poll::up_to) else {
        return Ok(Addresses::default());
    };
    let mut interfaces = Vec::new();
    let mut waits = !are_unused && live.running != Some(false);
    while waits {
        match client.interfaces(&live.vm.place).await {
            Ok(reported) => interfaces = reported,
            Err(error) if error.says("guest agent is not running") || error.says("timeout") => {}
            Err(error) if error.leaves_doubt() || error.is_transient() => {
                return Err(Failure::transient(error.into()));
            }
            // The VM has no agent device, or we may not ask. Waiting would change neither.
            Err(_) => break,
        }
        waits = !suffice(live, spec, &interfaces) && poll.pause().await;
    }
    let reported = on_card(live, "net0", &interfaces).find(IpAddr::is_ipv4);
    Ok(Addresses {
        ipv4: reported.map(|it| it.to_string()).or(live.static_ipv4()),
        interfaces,
    })
}

fn on_card(live: &Live, card: &str, interfaces: &[Interface]) -> impl Iterator<Item = IpAddr> {
    let mac = Field::part(card, "macaddr").read(live).unwrap_or_default();
    let has_mac = move |it: &&Interface| !mac.is_empty() && it.mac.eq_ignore_ascii_case(&mac);
    interfaces
        .iter()
        .filter(has_mac)
        .flat_map(Interface::routable)
}

/// Only the VM's own cards count: a container bridge has its address before DHCP has answered.
fn suffice(live: &Live, spec: &Spec, interfaces: &[Interface]) -> bool {
    let cards = live
        .vm
        .current
        .keys()
        .filter(|key| Kind::of(key) == Kind::Nic);
    let Some(first) = cards.clone().next() else {
        return !interfaces.is_empty();
    };
    let all = || {
        cards
            .clone()
            .flat_map(|card| on_card(live, card, interfaces))
    };
    // The first card's address is the one that users connect to.
    let sets_ipv4 = Field::part("ipconfig0", "ip").read(live).is_some();
    let first_is_up = !sets_ipv4 || on_card(live, first, interfaces).any(|it| it.is_ipv4());
    first_is_up
        && all().next().is_some()
        && (!spec.awaits_ipv4 || all().any(|it| it.is_ipv4()))
        && (!spec.awaits_ipv6 || all().any(|it| it.is_ipv6()))
}
