//! The gate of a rolling change: waiting until a VM is healthy. Nothing in here writes.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use jiff::SignedDuration;
use tokio::net::TcpStream;
use tokio::time::timeout;
use underpin_executor::{Done, Failure, HealthCheck, Outcome, Poll, Probe, Problem, Task};

use crate::Cluster;
use crate::api::{Error, Interface, Vm};
use crate::locate::{Occupant, locate};
use crate::model::{Field, Live, Properties};
use crate::record::Record;

/// Read from the executor's own environment, never from a submitter's.
const NETWORKS: &str = "UNDERPIN_PROXMOX_HEALTH_NETWORKS";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Where a TCP check may connect to.
///
/// Files and guests can give a VM any address. That is harmless on the user's own machine, but a
/// deployed executor may reach networks that its submitters cannot.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    AsTheUser,
    ListedNetworks,
}

impl Reach {
    /// An address that is not known yet passes unless none would.
    pub(crate) fn admit(self, address: Option<IpAddr>) -> Result<(), Problem> {
        let address = address.map(|it| it.to_canonical());
        if let Some(address) = address.filter(|it| !can_be_a_guests(*it)) {
            return Err(Problem::error(format!(
                "a health check does not connect to {address}, which is no address of one host"
            ))
            .hint("give the VM a routable address, or use `-health=agent`"));
        }
        match self {
            Reach::AsTheUser => Ok(()),
            Reach::ListedNetworks => among(&std::env::var(NETWORKS).unwrap_or_default(), address),
        }
    }
}

fn can_be_a_guests(address: IpAddr) -> bool {
    let is_special = match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !is_special && !address.is_unspecified() && !address.is_multicast()
}

fn among(list: &str, address: Option<IpAddr>) -> Result<(), Problem> {
    let parse = |word: &str| {
        word.parse::<IpNet>().map_err(|_| {
            Problem::error(format!("the executor's {NETWORKS} is malformed"))
                .hint("its operator must list networks, as in 192.0.2.0/24,2001:db8::/64")
        })
    };
    let words = list.split([',', ' ']).filter(|word| !word.is_empty());
    let networks: Vec<IpNet> = words.map(parse).collect::<Result<_, _>>()?;
    if networks
        .iter()
        .any(|it| address.is_none_or(|address| it.contains(&address)))
    {
        return Ok(());
    }
    let what = address.map_or("any VM".to_owned(), |it| it.to_string());
    Err(
        Problem::error(format!("this executor may not connect to {what}")).hint(format!(
            "use `-health=agent`, or have its operator list the VMs' networks in {NETWORKS}"
        )),
    )
}

/// The address that cloud-init gives the first card.
pub(crate) fn static_address(ip_config: &str) -> Option<IpAddr> {
    let options = Properties::parse("ipconfig0", ip_config);
    let address = |family| options.get(family)?.split_once('/')?.0.parse().ok();
    address("ip").or_else(|| address("ip6"))
}

enum Verdict {
    Healthy(String),
    NotYet(String),
}

pub(crate) async fn await_health(cluster: &Cluster, task: &Task) -> Outcome {
    let unstated = || Problem::error("the plan names no health check").hint("plan again");
    let check: HealthCheck = task.detail()?.ok_or_else(unstated)?;
    let record = Record::of(task.stored()?)?;
    if record.running == Some(false) {
        return Ok(Done::default().summary(format!("{} stays stopped", record.place)));
    }
    let poll = Poll::up_to(check.limit);
    loop {
        let symptom = match examine(cluster, &record, check.probe).await? {
            Verdict::Healthy(sign) => return Ok(Done::default().summary(sign)),
            Verdict::NotYet(symptom) => symptom,
        };
        if !poll.pause().await {
            let limit = SignedDuration::try_from(check.limit).unwrap_or(SignedDuration::MAX);
            let id = record.place.id;
            let summary = format!("VM {id} is not healthy after {limit:#}: {symptom}");
            let hint = "if it needs longer, raise `-health-timeout`; \
                        `-on-failure=pause` leaves it standing to be looked at";
            return Err(Problem::error(summary).hint(hint).into());
        }
    }
}

/// The VM is looked up each time, since HA may move it.
async fn examine(cluster: &Cluster, record: &Record, probe: Probe) -> Result<Verdict, Failure> {
    let vm = match locate(&cluster.client, &record.place).await? {
        Occupant::Vm(vm) if record.recognises(&vm) => vm,
        _ => return Err(Problem::error(format!("{} has disappeared", record.place)).into()),
    };
    let state = match cluster.client.machine_state(&vm.place).await {
        Ok(state) => state,
        Err(error) => return not_yet(error),
    };
    let place = &vm.place;
    match probe {
        _ if state != "running" => Ok(Verdict::NotYet(format!("it is {state}"))),
        Probe::Running => Ok(Verdict::Healthy(format!("{place} is running"))),
        Probe::Agent => match cluster.client.interfaces(place).await {
            Ok(_) => Ok(Verdict::Healthy(format!("the agent of {place} answers"))),
            Err(error) => not_yet(error),
        },
        Probe::Port(port) => match own_address(cluster, &vm).await {
            Ok(Some(address)) => {
                cluster.reach.admit(Some(address))?;
                Ok(knock(SocketAddr::new(address, port)).await)
            }
            Ok(None) => Ok(Verdict::NotYet("its first card has no address".to_owned())),
            Err(error) => not_yet(error),
        },
    }
}

/// Waiting cures anything but a login that may not ask.
fn not_yet(error: Error) -> Result<Verdict, Failure> {
    match error.status() {
        Some(401 | 403) => Err(error.into()),
        _ => Ok(Verdict::NotYet(Problem::from(error).summary)),
    }
}

async fn own_address(cluster: &Cluster, vm: &Vm) -> Result<Option<IpAddr>, Error> {
    let Some(mac) = Field::part("net0", "macaddr").read(&Live::of(vm.clone())) else {
        return Ok(None);
    };
    if let Some(address) = vm.get("ipconfig0").and_then(static_address) {
        return Ok(Some(address));
    }
    let interfaces = cluster.client.interfaces(&vm.place).await?;
    let first = interfaces
        .iter()
        .filter(|it| it.mac.eq_ignore_ascii_case(&mac));
    Ok(first
        .flat_map(Interface::routable)
        .min_by_key(IpAddr::is_ipv6))
}

/// Nothing is sent or read, and a closed port is not told from a filtered one.
async fn knock(socket: SocketAddr) -> Verdict {
    match timeout(CONNECT_TIMEOUT, TcpStream::connect(socket)).await {
        Ok(Ok(_)) => Verdict::Healthy(format!("{socket} accepts connections")),
        _ => Verdict::NotYet(format!("{socket} accepts no connection")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deployed_executor_admits_only_listed_networks() {
        let address = |text: &str| Some(text.parse().unwrap());
        let list = "127.0.1.0/24, ::1/128";
        for admitted in [address("127.0.1.9"), address("::1"), None] {
            assert!(among(list, admitted).is_ok());
            assert!(among("", admitted).is_err());
        }
        assert!(among(list, address("127.0.0.1")).is_err());
        assert!(among("127.0.1.0/24,all", address("127.0.1.9")).is_err());
    }
}
