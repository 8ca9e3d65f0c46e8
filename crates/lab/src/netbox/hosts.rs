//! The rules and filters of clusters and devices.

use super::filter::{Predicate, through};
use super::models::{CLUSTER_GROUP, DEVICE, MANUFACTURER, VIRTUAL_MACHINE};
use super::reply::{FieldErrors, Refusal};
use super::schema::{Body, Change};
use super::store::{Record, Store};

pub(super) fn check_cluster(store: &Store, cluster: &Record) -> Result<(), FieldErrors> {
    let Some(site) = store.follow(cluster.get("scope")) else {
        return Ok(());
    };
    let hosts = store.having(&DEVICE, "cluster", cluster.link());
    match hosts
        .filter(|host| host.get("site") != cluster.get("scope"))
        .count()
    {
        0 => Ok(()),
        count => Err(FieldErrors::one(
            "scope",
            format!(
                "{count} devices are assigned as hosts for this cluster but are not in site {}",
                site.display()
            ),
        )),
    }
}

/// A cluster with a site takes its machines there.
pub(super) fn move_machines(store: &mut Store, change: &Change) {
    let cluster = change.after;
    if cluster.lacks("scope") {
        return;
    }
    let machines: Vec<_> = store
        .having(&VIRTUAL_MACHINE, "cluster", cluster.link())
        .map(Record::link)
        .collect();
    for machine in machines {
        store.amend(machine, "site", cluster.get("scope").clone());
    }
}

pub(super) fn prepare_device(
    store: &Store,
    device: &mut Record,
    _: &Body,
) -> Result<(), FieldErrors> {
    if device.created.is_none() && device.lacks("platform") {
        let platform = store
            .reach(device, &["device_type", "default_platform"])
            .clone();
        device.cells.insert("platform", platform);
    }
    Ok(())
}

pub(super) fn check_device(store: &Store, device: &Record) -> Result<(), FieldErrors> {
    let at = |path| store.follow(store.reach(device, path));
    if let (Some(limit), Some(maker)) = (
        at(&["platform", "manufacturer"]),
        at(&["device_type", "manufacturer"]),
    ) && limit.id != maker.id
    {
        let (limit, maker) = (limit.display(), maker.display());
        return Err(FieldErrors::one(
            "platform",
            format!(
                "The assigned platform is limited to {limit} device types, but this device's type belongs to {maker}."
            ),
        ));
    }
    match at(&["cluster", "scope"]) {
        Some(site) if device.get("site").links() != [site.link()] => Err(FieldErrors::one(
            "cluster",
            format!(
                "The assigned cluster belongs to a different site ({})",
                site.display()
            ),
        )),
        _ => Ok(()),
    }
}

pub(super) fn device_filter<'a>(
    store: &'a Store,
    parameter: &str,
    values: &[&str],
) -> Result<Option<Predicate<'a>>, Refusal> {
    let query = (parameter, values);
    if parameter.starts_with("manufacturer") {
        through(
            store,
            query,
            ("manufacturer", &MANUFACTURER),
            &["device_type", "manufacturer"],
        )
    } else {
        through(
            store,
            query,
            ("cluster_group", &CLUSTER_GROUP),
            &["cluster", "group"],
        )
    }
}
