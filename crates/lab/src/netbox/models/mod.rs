//! The objects that the lab's NetBox holds, as NetBox 4.7 defines them.

mod dcim;
mod extras;
mod fields;
mod ipam;
mod organization;
mod virtualization;

pub(super) use self::dcim::{
    DEVICE, DEVICE_ROLE, DEVICE_TYPE, MAC_ADDRESS, MANUFACTURER, PLATFORM,
};
pub(super) use self::extras::{CHOICE_SET, CUSTOM_FIELD, TAG};
pub(super) use self::ipam::{IP_ADDRESS, IP_RANGE, PREFIX, ROLE, SERVICE, VLAN, VRF};
pub(super) use self::organization::{SITE, TENANT};
pub(super) use self::virtualization::{
    CLUSTER, CLUSTER_GROUP, CLUSTER_TYPE, INTERFACE, VIRTUAL_DISK, VIRTUAL_MACHINE,
};
use super::schema::Model;

/// Every model, after those it needs: worlds are seeded in this order.
/// Ranges follow addresses because a populated range admits no new ones.
pub(super) static MODELS: &[&Model] = &[
    &TAG,
    &CHOICE_SET,
    &CUSTOM_FIELD,
    &TENANT,
    &SITE,
    &ROLE,
    &VRF,
    &VLAN,
    &PREFIX,
    &MANUFACTURER,
    &PLATFORM,
    &DEVICE_ROLE,
    &DEVICE_TYPE,
    &CLUSTER_TYPE,
    &CLUSTER_GROUP,
    &CLUSTER,
    &DEVICE,
    &VIRTUAL_MACHINE,
    &INTERFACE,
    &MAC_ADDRESS,
    &VIRTUAL_DISK,
    &IP_ADDRESS,
    &IP_RANGE,
    &SERVICE,
];
