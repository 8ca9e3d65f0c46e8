//! The companions' arguments and attributes, as their providers have them.

use underpin_executor::Dialect;
use underpin_values::{Nesting, ObjectType, Schema, Type, Value};

use super::data::Listing;
use super::{Form, Kind, Register};

pub(super) const TELMATE: &[(&str, Kind)] =
    &[("proxmox_pool", Kind::Entry(Register::TelmatePools))];

pub(super) const BPG: &[(&str, Kind)] = &[
    (
        "proxmox_virtual_environment_pool",
        Kind::Entry(Register::Pools),
    ),
    (
        "proxmox_virtual_environment_haresource",
        Kind::Entry(Register::Ha),
    ),
    ("proxmox_haresource", Kind::Entry(Register::Ha)),
    ("proxmox_virtual_environment_file", Kind::File(Form::File)),
    (
        "proxmox_virtual_environment_download_file",
        Kind::File(Form::Download),
    ),
    ("proxmox_download_file", Kind::File(Form::Download)),
];

pub(super) const BPG_DATA: &[(&str, Listing)] = &[
    ("proxmox_virtual_environment_vms", Listing::Vms),
    ("proxmox_virtual_environment_vm", Listing::Vm),
    ("proxmox_virtual_environment_nodes", Listing::Nodes),
    (
        "proxmox_virtual_environment_datastores",
        Listing::Datastores,
    ),
    ("proxmox_datastores", Listing::Datastores),
];

/// Adds the companions of the provider that has this type for a VM.
pub(crate) fn with_types(mut dialect: Dialect, vm_type: &str) -> Dialect {
    let (resources, listings) = match vm_type {
        "proxmox_vm_qemu" => (TELMATE, &[][..]),
        _ => (BPG, BPG_DATA),
    };
    for (name, kind) in resources {
        dialect = dialect.resource(name, of_resource(*kind));
    }
    for (name, listing) in listings {
        dialect = dialect.data_source(name, of_listing(*listing));
    }
    dialect
}

fn optional(schema: Schema, ty: Type, names: &[&str]) -> Schema {
    let add = |schema: Schema, name: &&str| schema.optional(name, ty.clone());
    names.iter().fold(schema, add)
}

pub(super) fn member() -> Type {
    let texts = ["datastore_id", "id", "node_name", "type"].map(|name| (name, Type::String));
    Type::object(texts.into_iter().chain([("vm_id", Type::Number)]))
}

pub(super) fn of_resource(kind: Kind) -> Schema {
    let schema = Schema::new().computed("id", Type::String);
    match kind {
        Kind::Entry(Register::TelmatePools) => {
            let verbs = ["create", "read", "update", "delete", "default"];
            let timeouts = optional(Schema::new(), Type::String, &verbs);
            schema
                .required("poolid", Type::String)
                .optional_computed("comment", Type::String)
                .block("timeouts", Nesting::Single, timeouts)
        }
        Kind::Entry(Register::Pools) => schema
            .required("pool_id", Type::String)
            .optional_computed("comment", Type::String)
            .computed("members", Type::list(member())),
        Kind::Entry(Register::Ha) => schema
            .required("resource_id", Type::String)
            .optional_computed("type", Type::String)
            .optional_computed("state", Type::String)
            .optional_computed("comment", Type::String)
            .optional_computed("group", Type::String)
            .optional_computed("failback", Type::Bool)
            .optional_computed("max_relocate", Type::Number)
            .optional_computed("max_restart", Type::Number),
        Kind::File(form) => {
            let schema = schema
                .required("node_name", Type::String)
                .required("datastore_id", Type::String)
                .optional("overwrite", Type::Bool);
            match form {
                Form::File => file(schema),
                Form::Download => download(schema),
            }
        }
    }
}

fn file(schema: Schema) -> Schema {
    let raw = Schema::new()
        .required("data", Type::String)
        .required("file_name", Type::String)
        .optional("resize", Type::Number);
    let source = Schema::new().required("path", Type::String);
    let source = optional(source, Type::String, &["checksum", "file_name", "min_tls"]);
    let source = optional(source, Type::Bool, &["changed", "insecure"]);
    optional(schema, Type::String, &["file_mode", "upload_mode"])
        .optional_computed("content_type", Type::String)
        .optional("timeout_upload", Type::Number)
        .computed("file_name", Type::String)
        .computed("file_size", Type::Number)
        .computed("file_tag", Type::String)
        .computed("file_modification_date", Type::String)
        .bounded_block("source_raw", Nesting::List, 0, Some(1), raw)
        .bounded_block("source_file", Nesting::List, 0, Some(1), source)
}

fn download(schema: Schema) -> Schema {
    let algorithms = ["checksum", "checksum_algorithm", "decompression_algorithm"];
    let schema = optional(schema, Type::String, &algorithms);
    optional(schema, Type::Bool, &["overwrite_unmanaged", "verify"])
        .required("content_type", Type::String)
        .required("url", Type::String)
        .optional_computed("file_name", Type::String)
        .optional("upload_timeout", Type::Number)
        .computed("size", Type::Number)
}

pub(super) fn of_listing(listing: Listing) -> Schema {
    let (text, number, flag) = (Type::String, Type::Number, Type::Bool);
    let texts = Type::list(Type::String);
    let schema = Schema::new().computed("id", Type::String);
    let columns = |schema: Schema, ty: &Type, names: &[&str]| {
        let add = |schema: Schema, name: &&str| schema.computed(name, Type::list(ty.clone()));
        names.iter().fold(schema, add)
    };
    match listing {
        Listing::Vm => schema
            .required("node_name", text.clone())
            .required("vm_id", number)
            .computed("name", text.clone())
            .computed("tags", texts)
            .optional_computed("status", text)
            .optional_computed("template", flag),
        Listing::Vms => {
            let vm = Type::object([
                ("name", text.clone()),
                ("node_name", text.clone()),
                ("status", text.clone()),
                ("tags", texts.clone()),
                ("template", flag.clone()),
                ("vm_id", number),
            ]);
            let filter = Schema::new()
                .required("name", text.clone())
                .required("values", texts.clone())
                .optional("regex", flag);
            schema
                .optional("node_name", text)
                .optional("tags", texts)
                .block("filter", Nesting::List, filter)
                .computed("vms", Type::list(vm))
        }
        Listing::Nodes => {
            let figures = [
                "cpu_count",
                "cpu_utilization",
                "memory_available",
                "memory_used",
                "uptime",
            ];
            let schema = columns(schema, &number, &figures);
            let schema = columns(
                schema,
                &text,
                &["names", "ssl_fingerprints", "support_levels"],
            );
            columns(schema, &flag, &["online"])
        }
        Listing::Datastores => {
            let spaces = ["space_available", "space_total", "space_used"];
            let flags = ["active", "enabled", "shared"];
            let store = (spaces
                .iter()
                .chain(&["space_used_fraction"])
                .map(|name| (*name, number.clone())))
            .chain(flags.map(|name| (name, flag.clone())))
            .chain(["id", "node_name", "type"].map(|name| (name, text.clone())))
            .chain([("content_types", Type::set(text.clone()))]);
            let store = Type::object(store);
            let filters = [
                ("content_types", Type::set(text.clone())),
                ("id", text.clone()),
                ("target", text.clone()),
            ];
            let filters = ObjectType {
                optional: filters
                    .iter()
                    .map(|(name, ty)| (name.to_string(), Value::null(ty.clone())))
                    .collect(),
                attributes: filters.map(|(name, ty)| (name.to_owned(), ty)).into(),
            };
            // Earlier releases of the provider had a list for each column.
            let schema = columns(columns(schema, &number, &spaces), &flag, &flags);
            let schema = columns(schema, &text, &["datastore_ids", "types"]);
            columns(schema, &texts, &["content_types"])
                .required("node_name", text)
                .optional("filters", filters.into())
                .computed("datastores", Type::list(store))
        }
    }
}
