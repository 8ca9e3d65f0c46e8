//! `setup`: a deployment's secrets, in one folder for each holder.
//!
//! What exists is kept, so this runs before every start, and finishes what an earlier run left undone.

mod certificates;
mod files;
mod outsiders;
mod users;

use std::path::{Path, PathBuf};

use underpin_seal::Key;

use crate::arguments::Service;
use crate::exit::{Context, Exit, Failure, Result};
use crate::workspace::{KEY, Workspace};
use crate::{keys, services, terminal};
use certificates::Authority;
use outsiders::Grant;
use users::User;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Where the secrets are kept
    folder: PathBuf,
    /// Names and addresses of the NATS servers, besides the loopback ones
    #[arg(long, value_name = "HOST,...", value_delimiter = ',', value_parser = certificates::parse_host)]
    hosts: Vec<String>,
    /// Names and addresses of the gateway, besides the loopback ones
    #[arg(long, value_name = "HOST,...", value_delimiter = ',', value_parser = certificates::parse_host)]
    gateway_hosts: Vec<String>,
    /// The NATS users for people and CI. Any others are revoked
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', default_value = "client", value_parser = users::parse_name)]
    clients: Vec<String>,
    /// The NATS users that may fire triggers: all, or those named
    #[arg(long, value_name = "NAME[=STACK[/TRIGGER]],...", value_delimiter = ',', default_value = "events", value_parser = outsiders::parse_grant)]
    senders: Vec<Grant>,
    /// The NATS users that may listen to events: all, or those named
    #[arg(long, value_name = "NAME[=STACK[/KIND]],...", value_delimiter = ',', default_value = "events", value_parser = outsiders::parse_grant)]
    listeners: Vec<Grant>,
    /// Also admit `provider-executor`, which runs providers' own programs for unattended runs
    #[arg(long)]
    provider_executor: bool,
    /// Put UNDERPIN_KEY in place of the present key
    #[arg(long)]
    replace_key: bool,
}

pub(super) async fn run(workspace: &Workspace, arguments: Arguments) -> Result<Exit> {
    let root = workspace.root.join(&arguments.folder);
    let mut executors = services::executor_names();
    // A planner that may not even ask for it would have to wait to learn that it is absent.
    executors.push(underpin_proto::PROVIDER_EXECUTOR.to_owned());
    let mut admitted = <Service as clap::ValueEnum>::value_variants().to_vec();
    admitted.retain(|it| arguments.provider_executor || !matches!(it, Service::ProviderExecutor));
    let outsiders = outsiders::by_name(arguments.senders, arguments.listeners);
    let users = users::all(&root, &admitted, &executors, &arguments.clients, &outsiders)?;
    let key = choose_key(workspace, &users, arguments.replace_key)?;
    let authority = Authority::open(&root.join("authority"))?;
    authority.certify_nats(&root.join("nats"), &arguments.hosts)?;
    let gateway = root.join(Service::Gateway.to_string());
    authority.certify_gateway(&gateway, &arguments.gateway_hosts)?;
    let admin_token = gateway.join("admin-token");
    if files::read(&admin_token)?.is_none() {
        files::write(&admin_token, &underpin_gateway::http::new_token())?;
    }
    for user in &users {
        files::write(&user.folder.join("ca.pem"), &authority.certificate)?;
        match user.key_file() {
            Some(file) => files::write(&file, &key.expose())?,
            None => files::write(&user.folder.join("public-key"), &key.public().to_string())?,
        }
    }
    users::admit_only(&root, &users)?;
    terminal::tell(&format!(
        "The secrets in {} are ready. The key's id is {}.\n",
        root.display(),
        key.id()
    ));
    Ok(Exit::Success)
}

fn choose_key(workspace: &Workspace, users: &[User], may_replace: bool) -> Result<Key> {
    let given = workspace.text(KEY)?.map(keys::parse).transpose()?;
    if may_replace {
        return given.ok_or_else(|| Failure::new(format!("-replace-key needs {KEY}")));
    }
    let mut chosen = given;
    for file in users.iter().filter_map(User::key_file) {
        match (read_key(&file)?, &chosen) {
            (Some(held), Some(key)) if held.id() != key.id() => {
                let (file, held, other) = (file.display(), held.id(), key.id());
                let failure = Failure::new(format!("{file} holds the key {held}, not {other}"));
                return Err(failure.hint(format!(
                    "set {KEY} to the key that seals the state, and add -replace-key"
                )));
            }
            (Some(held), _) => chosen = Some(held),
            (None, _) => {}
        }
    }
    Ok(chosen.unwrap_or_else(Key::generate))
}

fn read_key(file: &Path) -> Result<Option<Key>> {
    let key = files::read(file)?.map(|text| Key::parse(&text)).transpose();
    key.context(format!("cannot use {}", file.display()))
}
