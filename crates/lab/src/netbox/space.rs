//! Free address space, computed from what is taken and never by walking a prefix.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::{IpAddrRange, IpNet, Ipv4AddrRange, Ipv6AddrRange};

/// The hosts of `prefix` that are not `taken`, lowest first and lazily.
pub(super) fn free_hosts(
    prefix: IpNet,
    is_pool: bool,
    taken: BTreeSet<IpAddr>,
) -> impl Iterator<Item = IpAddr> {
    let everything = match prefix {
        IpNet::V4(net) => IpAddrRange::from(Ipv4AddrRange::new(net.network(), net.broadcast())),
        IpNet::V6(net) => IpAddrRange::from(Ipv6AddrRange::new(net.network(), net.broadcast())),
    };
    let uses_edges = is_pool || prefix.max_prefix_len() - prefix.prefix_len() <= 1;
    let is_edge = move |host: &IpAddr| {
        *host == prefix.network() || (host.is_ipv4() && *host == prefix.broadcast())
    };
    everything.filter(move |host| (uses_edges || !is_edge(host)) && !taken.contains(host))
}

/// The largest blocks of `block` that no prefix in `taken` touches, lowest first.
pub(super) fn free_blocks(block: IpNet, taken: &[IpNet]) -> Vec<IpNet> {
    if taken.iter().any(|other| other.contains(&block)) {
        return Vec::new();
    }
    let inside: Vec<_> = taken
        .iter()
        .copied()
        .filter(|other| block.contains(other))
        .collect();
    if inside.is_empty() {
        return vec![block];
    }
    let halves = block.subnets(block.prefix_len() + 1).into_iter().flatten();
    halves.flat_map(|half| free_blocks(half, &inside)).collect()
}

/// Takes the lowest block of that length out of `free`.
pub(super) fn carve(free: &mut Vec<IpNet>, length: u8) -> Option<IpNet> {
    let (index, &block) = free
        .iter()
        .enumerate()
        .find(|(_, block)| block.prefix_len() <= length)?;
    let carved = IpNet::new(block.network(), length).ok()?;
    free.splice(index..=index, free_blocks(block, &[carved]));
    Some(carved)
}
