//! Free address space, computed from what is taken and never by walking a prefix.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use ipnet::IpNet;

/// Consecutive hosts of one family, as numbers.
pub(super) type Span = RangeInclusive<u128>;

pub(super) fn number(host: IpAddr) -> u128 {
    match host {
        IpAddr::V4(host) => host.to_bits().into(),
        IpAddr::V6(host) => host.to_bits(),
    }
}

/// The hosts that a prefix may hand out.
pub(super) fn usable(prefix: IpNet, is_pool: bool) -> Span {
    let (first, last) = (number(prefix.network()), number(prefix.broadcast()));
    if is_pool || last - first <= 1 {
        first..=last
    } else {
        first + 1..=last - u128::from(prefix.addr().is_ipv4())
    }
}

/// The hosts of `span` that are not `taken`, lowest first and lazily.
pub(super) fn free_hosts(
    span: &Span,
    mut taken: Vec<Span>,
    is_ipv4: bool,
) -> impl Iterator<Item = IpAddr> + use<> {
    taken.sort_by_key(|other| *other.start());
    let (mut gaps, mut next, last) = (Vec::new(), Some(*span.start()), *span.end());
    for other in taken {
        let Some(first) = next else { break };
        if *other.start() > first {
            gaps.push(first..=last.min(other.start() - 1));
        }
        next = other.end().checked_add(1).map(|after| after.max(first));
    }
    gaps.extend(next.map(|first| first..=last));
    gaps.into_iter()
        .flatten()
        .map(move |number| match u32::try_from(number) {
            Ok(bits) if is_ipv4 => Ipv4Addr::from_bits(bits).into(),
            _ => Ipv6Addr::from_bits(number).into(),
        })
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
