//! `serve gateway`: the engine, and its ways in and out.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use underpin_bus::{Bus, Events};
use underpin_gateway::{Gateway, http, intake, outgoing};

use crate::exit::{Context, Failure, Result};
use crate::monitor::{Lack, Readiness, require};
use crate::nats;
use crate::workspace::{Workspace, read_secret};

const ADDRESS: &str = "UNDERPIN_GATEWAY_ADDRESS";
const CERTIFICATE: &str = "UNDERPIN_GATEWAY_CERTIFICATE";
const PRIVATE_KEY: &str = "UNDERPIN_GATEWAY_PRIVATE_KEY";
const BEHIND_PROXY: &str = "UNDERPIN_GATEWAY_BEHIND_PROXY";
const ADMIN_TOKEN: &str = "UNDERPIN_GATEWAY_ADMIN_TOKEN";
const RATE: &str = "UNDERPIN_GATEWAY_REQUESTS_PER_MINUTE";
const DEFAULT_PORT: u16 = 8443;

pub(super) struct Running {
    engine: underpin_gateway::Running,
    events: Events,
    intake: intake::Running,
    outgoing: outgoing::Running,
    http: JoinHandle<()>,
    close_http: oneshot::Sender<()>,
}

pub(super) async fn start(bus: &Bus, workspace: &Workspace) -> Result<Running> {
    let gateway = Gateway::deployed(bus);
    let server = http::Server::bind(gateway.clone(), http_settings(workspace)?)?;
    let events = Events::connect(nats::settings(workspace)?).await?;
    let engine = underpin_gateway::serve(&gateway).await?;
    let intake = intake::serve(&gateway, &events).await?;
    let outgoing = outgoing::serve(&gateway, &events);
    tracing::info!(target: underpin_telemetry::NOTICE, "listening on {}", server.url());
    let (close_http, closed) = oneshot::channel();
    let http = tokio::spawn(async move {
        let closed = async { closed.await.unwrap_or_default() };
        if let Err(error) = server.serve(closed).await {
            tracing::error!(%error, "cannot serve HTTP");
        }
    });
    Ok(Running {
        engine,
        events,
        intake,
        outgoing,
        http,
        close_http,
    })
}

impl Running {
    pub(super) async fn check(&self) -> Result<(), Lack> {
        require(self.events.check(), Readiness::NoBus).await?;
        require(self.engine.check(), Readiness::NoStore).await
    }

    /// The ways in close first. Whatever is stored and not yet done falls to another replica.
    pub(super) async fn stop(self) {
        drop(self.close_http);
        let (_ended, ()) = tokio::join!(self.http, self.intake.stop());
        self.engine.stop().await;
        self.outgoing.stop().await;
    }
}

fn http_settings(workspace: &Workspace) -> Result<http::Settings> {
    let workspace = &workspace.clone().with_files_of([ADMIN_TOKEN])?;
    let address = match workspace.text(ADDRESS)? {
        Some(text) => text.trim().parse().map_err(|_| {
            Failure::new(format!("{ADDRESS} is not an address"))
                .hint("give an IP address and a port, as in 127.0.0.1:8443")
        })?,
        None => SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT)),
    };
    let behind_proxy = match workspace.text(BEHIND_PROXY)? {
        None | Some("false") => false,
        Some("true") => true,
        Some(_) => {
            return Err(Failure::new(format!(
                "{BEHIND_PROXY} must be true or false"
            )));
        }
    };
    let tls = match (pem(workspace, CERTIFICATE)?, pem(workspace, PRIVATE_KEY)?) {
        (Some(certificate_pem), Some(private_key_pem)) => Some(http::Tls {
            certificate_pem,
            private_key_pem,
        }),
        (None, None) => None,
        _ => {
            let half = format!("only one of {CERTIFICATE} and {PRIVATE_KEY} is set");
            return Err(Failure::new(half).hint("`underpin setup` makes both files"));
        }
    };
    Ok(http::Settings {
        tls,
        behind_proxy,
        first_token: workspace.text(ADMIN_TOKEN)?.map(str::to_owned),
        requests_per_minute: workspace.number(RATE)?,
        ..http::Settings::new(address)
    })
}

fn pem(workspace: &Workspace, variable: &str) -> Result<Option<String>> {
    let file = workspace.setting(variable);
    let text = file.map(|file| read_secret(&workspace.root.join(file)));
    text.transpose()
        .context(format!("cannot use the file that {variable} names"))
}
