//! Which addresses a pool may hand out. All work is on ranges, so a pool's size costs nothing.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use underpin_executor::Problem;
use underpin_values::Value;

/// Addresses as sorted inclusive ranges that do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ranges(Vec<(IpAddr, IpAddr)>);

/// IPv4 addresses are numbered as their mapped IPv6 forms.
fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn address(number: u128) -> IpAddr {
    Ipv6Addr::from_bits(number).to_canonical()
}

impl Ranges {
    fn spans(&self) -> impl Iterator<Item = (u128, u128)> {
        self.0.iter().map(|&(from, to)| (number(from), number(to)))
    }

    pub(super) fn add(&mut self, ranges: impl IntoIterator<Item = (IpAddr, IpAddr)>) {
        self.0.extend(ranges);
        self.0.sort_by_key(|&(from, _)| number(from));
        self.0.dedup_by(|next, kept| {
            let touches = number(next.0) <= number(kept.1).saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
    }

    pub(super) fn without(&self, holes: &Self) -> Self {
        let mut rest = Vec::new();
        for (from, to) in self.spans() {
            let mut next = Some(from);
            for (first, last) in holes.spans().filter(|hole| hole.0 <= to && hole.1 >= from) {
                rest.extend(
                    next.filter(|next| *next < first)
                        .map(|next| (next, first - 1)),
                );
                next = last.checked_add(1);
            }
            rest.extend(next.filter(|next| *next <= to).map(|next| (next, to)));
        }
        let rest = rest.into_iter();
        Self(
            rest.map(|(from, to)| (address(from), address(to)))
                .collect(),
        )
    }

    pub(super) fn contains(&self, address: IpAddr) -> bool {
        let number = number(address);
        self.spans().any(|(from, to)| (from..=to).contains(&number))
    }

    pub(super) fn count(&self) -> u128 {
        self.spans().map(|(from, to)| to - from + 1).sum()
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.spans().flat_map(|(from, to)| from..=to).map(address)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Layout {
    pub(super) cidr: IpNet,
    pub(super) gateway: Option<IpAddr>,
    pub(super) reserved: Ranges,
}

impl Layout {
    /// `None` while any of it is unknown.
    pub(super) fn parse(pool: &Value) -> Result<Option<Self>, Problem> {
        let parts = ["cidr", "gateway", "reserved"].map(|name| pool.get(name));
        if pool.is_unknown() || !parts.iter().all(|part| part.is_wholly_known()) {
            return Ok(None);
        }
        let [cidr, gateway, reserved] = parts;
        let cidr = network(cidr.as_str().unwrap_or_default()).map_err(|why| why.at("cidr"))?;
        let gateway = gateway.as_str().map(|text| router(text, cidr)).transpose();
        let ranges = reserved.elements().iter();
        let ranges = ranges.map(|text| range(text.as_str().unwrap_or_default(), cidr));
        let mut reserved = Ranges::default();
        reserved.add(ranges.collect::<Result<Vec<_>, _>>()?);
        Ok(Some(Self {
            cidr,
            gateway: gateway?,
            reserved,
        }))
    }

    pub(super) fn usable(&self) -> Ranges {
        let (first, last) = (self.cidr.network(), self.cidr.broadcast());
        // Point-to-point links and host routes set nothing aside, and IPv6 has no broadcast.
        let is_subnet = self.cidr.max_prefix_len() - self.cidr.prefix_len() > 1;
        let special = [
            is_subnet.then_some(first),
            (is_subnet && last.is_ipv4()).then_some(last),
            self.gateway,
        ];
        let mut holes = self.reserved.clone();
        holes.add(special.into_iter().flatten().map(|one| (one, one)));
        Ranges(vec![(first, last)]).without(&holes)
    }

    /// The arguments that parse to this.
    pub(super) fn arguments(&self) -> Value {
        let spell = |(from, to): &(IpAddr, IpAddr)| match from == to {
            true => from.to_string(),
            false => format!("{from}-{to}"),
        };
        let reserved = self.reserved.0.iter().map(spell);
        Value::empty_object()
            .with("cidr", self.cidr.to_string())
            .with("gateway", self.gateway.map(|gateway| gateway.to_string()))
            .with("reserved", Value::string_list(reserved))
    }
}

fn network(text: &str) -> Result<IpNet, Problem> {
    let cidr: IpNet = text.parse().map_err(|_| {
        Problem::error(format!("`{text}` is not a network"))
            .hint("write it as 192.0.2.0/24 or 2001:db8::/64")
    })?;
    if cidr != cidr.trunc() {
        return Err(Problem::error(format!("`{text}` has host bits set"))
            .hint(format!("did you mean {}?", cidr.trunc())));
    }
    let mapped = [Ipv4Addr::UNSPECIFIED, Ipv4Addr::BROADCAST].map(|end| number(end.into()));
    let overlaps = number(cidr.network()) <= mapped[1] && number(cidr.broadcast()) >= mapped[0];
    if cidr.addr().is_ipv6() && overlaps {
        return Err(
            Problem::error(format!("`{text}` holds IPv4-mapped addresses"))
                .hint("choose a network outside ::ffff:0:0/96"),
        );
    }
    Ok(cidr)
}

fn router(text: &str, cidr: IpNet) -> Result<IpAddr, Problem> {
    let is_on_link = |gateway: &IpAddr| match (gateway, cidr) {
        (IpAddr::V6(gateway), IpNet::V6(_)) if gateway.is_unicast_link_local() => true,
        _ => cidr.contains(gateway),
    };
    text.parse().ok().filter(is_on_link).ok_or_else(|| {
        Problem::error(format!("the gateway `{text}` is not an address in {cidr}"))
            .hint("give an address of that network, without a prefix length")
            .at("gateway")
    })
}

fn range(text: &str, cidr: IpNet) -> Result<(IpAddr, IpAddr), Problem> {
    let (from, to) = text.split_once('-').unwrap_or((text, text));
    let ends = match text.parse::<IpNet>() {
        Ok(block) => (block == block.trunc()).then(|| (block.network(), block.broadcast())),
        Err(_) => from.trim().parse().ok().zip(to.trim().parse().ok()),
    };
    ends.filter(|(from, to)| from <= to && cidr.contains(from) && cidr.contains(to))
        .ok_or_else(|| {
            Problem::error(format!("`{text}` is not a range in {cidr}"))
                .hint("write one address, `first-last`, or a network")
                .at("reserved")
        })
}
