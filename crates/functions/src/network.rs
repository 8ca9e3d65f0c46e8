//! IPv4 and IPv6 prefixes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use bigdecimal::ToPrimitive;
use itertools::Itertools;
use underpin_values::{Type, Value};

use crate::Function;
use crate::call::{Call, Fault, Outcome};

pub(crate) fn functions() -> Vec<Function> {
    use Type::{Bool, Number, String};
    vec![
        Function::new("cidrcontains", &[String, String], Bool, cidrcontains),
        Function::new("cidrhost", &[String, Number], String, cidrhost),
        Function::new("cidrnetmask", &[String], String, cidrnetmask),
        Function::new("cidrsubnet", &[String, Number, Number], String, cidrsubnet),
        Function::new("cidrsubnets", &[String], Type::list(String), cidrsubnets).variadic(Number),
    ]
}

#[derive(Clone, Copy)]
struct Prefix {
    first: u128,
    host_bits: u32,
    /// 32 or 128.
    address_bits: u32,
}

/// The highest number that fits in `bits`.
fn ones(bits: u32) -> u128 {
    u128::MAX.checked_shr(128 - bits).unwrap_or(0)
}

impl Prefix {
    fn argument(call: &Call, position: usize) -> Outcome<Prefix> {
        Prefix::parse(call.text(position)).ok_or_else(|| {
            call.refuse(
                position,
                "a prefix in CIDR notation, such as 10.0.0.0/24, is required",
            )
        })
    }

    fn parse(text: &str) -> Option<Prefix> {
        let (address, length) = text.split_once('/')?;
        let address = Prefix::of_address(address)?;
        let host_bits = address.address_bits.checked_sub(decimal(length)?.into())?;
        Some(Prefix {
            first: address.first & !ones(host_bits),
            host_bits,
            ..address
        })
    }

    fn of_address(text: &str) -> Option<Prefix> {
        if text.contains(':') {
            return Some(Prefix {
                first: text.parse::<Ipv6Addr>().ok()?.into(),
                host_bits: 0,
                address_bits: 128,
            });
        }
        // Terraform reads the octet 010 as ten, where the standard parser refuses it.
        let [a, b, c, d] = text.split('.').map(decimal).collect_array()?;
        Some(Prefix {
            first: u32::from_be_bytes([a?, b?, c?, d?]).into(),
            host_bits: 0,
            address_bits: 32,
        })
    }

    fn last(self) -> u128 {
        self.first | ones(self.host_bits)
    }

    fn address(self, bits: u128) -> IpAddr {
        if self.address_bits == 32 {
            Ipv4Addr::from(bits as u32).into()
        } else {
            Ipv6Addr::from(bits).into()
        }
    }

    /// The host bits that remain once the prefix is longer by the argument at `position`.
    fn extended_by(self, call: &Call, position: usize) -> Outcome<u32> {
        let remaining = u32::try_from(call.natural(position)?)
            .ok()
            .and_then(|added| self.host_bits.checked_sub(added));
        remaining.ok_or_else(|| {
            Fault::at(position, "the prefix cannot be extended that far")
                .detail(format!("{self} has {} bits left", self.host_bits))
        })
    }
}

impl std::fmt::Display for Prefix {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}/{}",
            self.address(self.first),
            self.address_bits - self.host_bits
        )
    }
}

fn decimal(digits: &str) -> Option<u8> {
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}

/// Whether the whole number at `position` is negative, and its size if that fits an address.
fn ordinal(call: &Call, position: usize) -> Outcome<(bool, Option<u128>)> {
    let number = call.number(position)?;
    if !number.is_integer() {
        return Err(call.refuse(position, "a whole number is required"));
    }
    Ok((number.is_negative(), number.abs().as_decimal().to_u128()))
}

fn cidrhost(call: &Call) -> Outcome {
    let prefix = Prefix::argument(call, 0)?;
    let address = match ordinal(call, 1)? {
        (true, size) => size.and_then(|size| prefix.last().checked_sub(size - 1)),
        (false, size) => size.and_then(|size| prefix.first.checked_add(size)),
    };
    let address = address
        .filter(|address| (prefix.first..=prefix.last()).contains(address))
        .ok_or_else(|| {
            let detail = format!(
                "{prefix} has hosts 0 to {}, not {}",
                ones(prefix.host_bits),
                call.value(1)
            );
            Fault::at(1, "the host number does not fit in the prefix").detail(detail)
        })?;
    Ok(prefix.address(address).to_string().into())
}

fn cidrnetmask(call: &Call) -> Outcome {
    let prefix = Prefix::argument(call, 0)?;
    if prefix.address_bits != 32 {
        return Err(call.refuse(0, "only an IPv4 prefix has a netmask"));
    }
    Ok(prefix.address(!ones(prefix.host_bits)).to_string().into())
}

fn cidrsubnet(call: &Call) -> Outcome {
    let prefix = Prefix::argument(call, 0)?;
    let host_bits = prefix.extended_by(call, 1)?;
    let highest = ones(prefix.host_bits - host_bits);
    match ordinal(call, 2)? {
        (false, Some(number)) if number <= highest => {
            let first = prefix.first | number.checked_shl(host_bits).unwrap_or(0);
            Ok(Prefix {
                first,
                host_bits,
                ..prefix
            }
            .to_string()
            .into())
        }
        _ => Err(
            Fault::at(2, "the subnet number does not fit in the added bits")
                .detail(format!("it must be 0 to {highest}, not {}", call.value(2))),
        ),
    }
}

fn cidrsubnets(call: &Call) -> Outcome {
    let prefix = Prefix::argument(call, 0)?;
    let (mut subnets, mut free) = (Vec::new(), Some(prefix.first));
    for position in 1..call.arguments.len() {
        let host_bits = prefix.extended_by(call, position)?;
        if host_bits == prefix.host_bits {
            return Err(Fault::at(
                position,
                "the prefix must be extended by at least one bit",
            ));
        }
        let first = free
            .and_then(|free| free.checked_next_multiple_of(1 << host_bits))
            .filter(|first| *first <= prefix.last());
        let first = first.ok_or_else(|| {
            Fault::at(position, "the prefix has no room left for this subnet").detail(prefix)
        })?;
        let subnet = Prefix {
            first,
            host_bits,
            ..prefix
        };
        free = subnet.last().checked_add(1);
        subnets.push(subnet.to_string());
    }
    Ok(Value::string_list(subnets))
}

fn cidrcontains(call: &Call) -> Outcome {
    let outer = Prefix::argument(call, 0)?;
    let inner = Prefix::of_address(call.text(1)).or_else(|| Prefix::parse(call.text(1)));
    let inner = inner.ok_or_else(|| call.refuse(1, "an IP address or a prefix is required"))?;
    if inner.address_bits != outer.address_bits {
        return Err(Fault::at(1, "IPv4 cannot be compared with IPv6"));
    }
    Ok((outer.first <= inner.first && inner.last() <= outer.last()).into())
}
