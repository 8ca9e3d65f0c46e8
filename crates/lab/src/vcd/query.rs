//! The query service, and the one listing that only the JSON API has.

use serde_json::{Value, json};
use url::form_urlencoded::Serializer;

use super::entity::{Kind, id_in, link, media_type};
use super::error::{Error, Result, require};
use super::filter::{Filter, metadata_key};
use super::render::{self, records};
use super::router::Call;
use super::session::Role;
use super::world::SizingPolicy;
use super::xml::{Element, element, parse};
use super::{Cloud, VcdWorld};

const PAGE_SIZE_DEFAULT: usize = 25;
const PAGE_SIZE_MAX: usize = 128;
const METADATA_FIELDS_MAX: usize = 8;

struct QueryType {
    name: &'static str,
    record: &'static str,
    /// What a system administrator asks for instead.
    admin_name: &'static str,
    admin_record: &'static str,
    records: fn(&Cloud) -> Vec<Element>,
}

const fn query_type(
    (name, record): (&'static str, &'static str),
    (admin_name, admin_record): (&'static str, &'static str),
    records: fn(&Cloud) -> Vec<Element>,
) -> QueryType {
    QueryType {
        name,
        record,
        admin_name,
        admin_record,
        records,
    }
}

const TYPES: [QueryType; 9] = [
    query_type(
        ("orgVdc", "OrgVdc"),
        ("adminOrgVdc", "AdminVdc"),
        records::vdcs,
    ),
    query_type(
        ("catalog", "Catalog"),
        ("adminCatalog", "AdminCatalog"),
        records::catalogs,
    ),
    query_type(
        ("vAppTemplate", "VAppTemplate"),
        ("adminVAppTemplate", "AdminVAppTemplate"),
        records::templates,
    ),
    query_type(
        ("orgVdcNetwork", "OrgVdcNetwork"),
        ("orgVdcNetwork", "OrgVdcNetwork"),
        records::networks,
    ),
    query_type(
        ("orgVdcStorageProfile", "OrgVdcStorageProfile"),
        ("adminOrgVdcStorageProfile", "AdminOrgVdcStorageProfile"),
        records::storage_profiles,
    ),
    query_type(("vApp", "VApp"), ("adminVApp", "AdminVApp"), records::vapps),
    query_type(("vm", "VM"), ("adminVM", "AdminVM"), records::vms),
    query_type(("disk", "Disk"), ("adminDisk", "AdminDisk"), records::disks),
    query_type(("task", "Task"), ("adminTask", "AdminTask"), records::tasks),
];

struct Page {
    number: usize,
    size: usize,
}

impl Page {
    fn of(call: &Call) -> Result<Self> {
        let number = |name, default| {
            call.parameter(name)
                .map_or(Ok(default), |text| parse(text, name))
        };
        let page = Self {
            number: number("page", 1)?,
            size: number("pageSize", PAGE_SIZE_DEFAULT)?.min(PAGE_SIZE_MAX),
        };
        require(
            page.number > 0 && page.size > 0,
            "Invalid page or page size.",
        )?;
        Ok(page)
    }

    fn cut<T>(&self, all: Vec<T>) -> Result<impl Iterator<Item = T>> {
        let skipped = (self.number - 1).saturating_mul(self.size);
        require(
            self.number == 1 || skipped < all.len(),
            "Invalid page number: there are fewer pages.",
        )?;
        Ok(all.into_iter().skip(skipped).take(self.size))
    }
}

pub(super) fn answer(cloud: &Cloud, call: &Call) -> Result<Element> {
    let Some(name) = call.parameter("type") else {
        return Ok(query_list());
    };
    let (record_name, candidates) = candidates(cloud, call, name)?;
    let filter = filter(call)?;
    let mut found = Vec::new();
    for record in candidates {
        let owner = record.attribute("href").and_then(id_in);
        if filter.selects(&record, owner.and_then(|id| cloud.estate.metadata(id)))? {
            found.push(record);
        }
    }
    if let Some(field) = call.parameter("sortAsc").or(call.parameter("sortDesc")) {
        let key = |record: &Element| record.attribute(field).unwrap_or_default().to_owned();
        found.sort_by_cached_key(|record| {
            (key(record).parse::<i64>().ok(), key(record).to_lowercase())
        });
        if call.parameter("sortAsc").is_none() {
            found.reverse();
        }
    }

    let format = call.parameter("format").unwrap_or("records");
    require(
        matches!(format, "records" | "idrecords" | "references"),
        format!("Invalid format \"{format}\"."),
    )?;
    let fields: Option<Vec<_>> = call
        .parameter("fields")
        .map(|fields| fields.split(',').collect());
    let keys: Vec<_> = fields
        .iter()
        .flatten()
        .filter_map(|field| metadata_key(field))
        .collect();
    require(
        keys.len() <= METADATA_FIELDS_MAX,
        "A query may ask for at most 8 metadata fields.",
    )?;

    let (page, total) = (Page::of(call)?, found.len());
    let records = page.cut(found)?.map(|mut record| {
        let is_wanted = |name: &str| match (format, name) {
            (_, "href") => true,
            ("references", _) => matches!(name, "id" | "name"),
            (_, "id") => format == "idrecords",
            _ => fields.as_ref().is_none_or(|fields| fields.contains(&name)),
        };
        record
            .attributes
            .retain(|(name, value)| is_wanted(name) && !value.is_empty());
        record.name = format!(
            "{record_name}{}",
            if format == "references" {
                "Reference"
            } else {
                "Record"
            }
        );
        let owner = record.attribute("href").and_then(id_in);
        let metadata = owner
            .and_then(|id| cloud.estate.metadata(id))
            .filter(|_| !keys.is_empty());
        record.with_all(metadata.map(|all| {
            let asked_for = all.iter().filter(|(key, _)| keys.contains(key));
            element("Metadata")
                .with_all(asked_for.map(|(key, value)| render::metadata_entry(key, value)))
        }))
    });
    let root = if format == "references" {
        format!("{record_name}References")
    } else {
        "QueryResultRecords".to_owned()
    };
    let type_word = format!("query.{format}");
    let has_more = page.number.saturating_mul(page.size) < total;
    Ok(element(&root)
        .set("name", name)
        .set("page", page.number)
        .set("pageSize", page.size)
        .set("total", total)
        .set("type", media_type(&type_word))
        .with_all(has_more.then(|| link("nextPage", &page_href(call, page.number + 1), &type_word)))
        .with_all(records))
}

/// The records that the caller may see, and what they are called.
fn candidates(cloud: &Cloud, call: &Call, name: &str) -> Result<(&'static str, Vec<Element>)> {
    let query = TYPES
        .iter()
        .find(|query| [query.name, query.admin_name].contains(&name));
    let query =
        query.ok_or_else(|| Error::bad_request(format!("Unknown query type \"{name}\".")))?;
    let acts_as_tenant = call
        .request
        .header("x-vmware-vcloud-tenant-context")
        .and_then(id_in)
        == Some(cloud.world.org_entity().id);
    match call.role {
        Role::Tenant if name != query.name => Err(Error::forbidden()),
        Role::SystemAdministrator if name == query.admin_name => {
            Ok((query.admin_record, (query.records)(cloud)))
        }
        Role::SystemAdministrator if !acts_as_tenant => Ok((query.record, Vec::new())),
        _ => Ok((query.record, (query.records)(cloud))),
    }
}

fn filter(call: &Call) -> Result<Filter> {
    let filter = Filter::parse(call.parameter("filter").unwrap_or_default())?;
    let is_encoded_twice = call.parameter("filterEncoded") == Some("true") && call.version < "35.0";
    Ok(if is_encoded_twice {
        filter.decoded()
    } else {
        filter
    })
}

fn page_href(call: &Call, number: usize) -> String {
    let others = call.request.query.iter().filter(|(name, _)| name != "page");
    let query = Serializer::new(String::new()).extend_pairs(others).finish();
    format!("/api/query?{query}&page={number}")
}

fn query_list() -> Element {
    let names = TYPES
        .iter()
        .flat_map(|query| [query.name, query.admin_name]);
    let links = names.flat_map(|name| {
        ["records", "idrecords", "references"].map(|format| {
            let href = format!("/api/query?type={name}&format={format}");
            link("down", &href, &format!("query.{format}")).set("name", name)
        })
    });
    element("QueryList")
        .set("type", media_type("query.queryList"))
        .with_all(links)
}

/// Sizing and placement policies: one, all, or those of the VDC.
pub(super) fn policies(world: &VcdWorld, call: &Call, path: &str) -> Result<Value> {
    let placement = world.placement_policies.iter().map(|name| SizingPolicy {
        name: name.clone(),
        ..SizingPolicy::default()
    });
    let sizing = world.sizing_policies().map(|policy| (policy, true));
    let mut all =
        sizing
            .chain(placement.map(|policy| (policy, false)))
            .map(|(policy, is_sizing)| {
                json!({
                    "id": Kind::Policy.fixed(&policy.name).urn(),
                    "name": policy.name,
                    "description": null,
                    "policyType": "VdcVmPolicy",
                    "isSizingOnly": is_sizing,
                    "isVgpuPolicy": false,
                    "cpuCount": policy.cpus,
                    "coresPerSocket": policy.cores,
                    "memory": policy.memory_mb,
                })
            });
    let segments: Vec<_> = path.split('/').skip(2).collect();
    match segments.as_slice() {
        ["1.0.0" | "2.0.0", "vdcComputePolicies"] => {}
        ["1.0.0" | "2.0.0", "vdcs", vdc, "computePolicies"] if *vdc == world.vdc_entity().urn() => {
        }
        [_, "vdcs", _, "computePolicies"] => return Err(Error::forbidden()),
        ["1.0.0" | "2.0.0", "vdcComputePolicies", urn] => {
            return all
                .find(|policy| policy["id"] == *urn)
                .ok_or_else(Error::forbidden);
        }
        _ => return Err(Error::not_found()),
    }
    let (filter, page) = (filter(call)?, Page::of(call)?);
    let mut found = Vec::new();
    for policy in all {
        let record = policy.as_object().into_iter().flatten().fold(
            element("Policy"),
            |record, (name, value)| {
                record.set(
                    name,
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned),
                )
            },
        );
        if filter.selects(&record, None)? {
            found.push(policy);
        }
    }
    Ok(json!({
        "resultTotal": found.len(),
        "pageCount": found.len().div_ceil(page.size),
        "page": page.number,
        "pageSize": page.size,
        "values": page.cut(found)?.collect::<Vec<_>>(),
    }))
}
