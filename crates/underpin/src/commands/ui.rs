//! `ui`: the web console over a state folder.

mod relay;

use std::net::{Ipv4Addr, SocketAddr};

use clap::Args;
use underpin_bus::{Bus, Peer};
use underpin_gateway::{Gateway, http};

use crate::arguments::Variables;
use crate::embedded::choose_key;
use crate::exit::{Context, Exit, Failure, Result};
use crate::session::Purpose;
use crate::signals::Signals;
use crate::terminal;
use crate::workspace::{NATS_URL, TOKEN, URL, Workspace};
use relay::Relay;

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    variables: Variables,
    /// Start from nothing although the folder points to Terraform state
    #[arg(long)]
    new_stack: bool,
    /// The port on 127.0.0.1 [default: any]
    #[arg(long)]
    port: Option<u16>,
}

pub(super) async fn run(workspace: &Workspace, arguments: Arguments) -> Result<Exit> {
    if workspace.is_deployed() {
        let refusal = Failure::new("`ui` is for local state, but a deployment is set");
        return Err(refusal.hint(format!(
            "open the gateway's URL in a browser, or unset {URL}, {TOKEN} and {NATS_URL}"
        )));
    }
    let mut signals = Signals::catch()?;
    // A plan is made with the key that its run will have, so there must be one by now.
    choose_key(workspace, Purpose::Apply).await?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, arguments.port.unwrap_or(0)));
    let relay = Relay::open(workspace, arguments).await?;

    let bus = Bus::in_process();
    let planner = bus.serve(&Peer::Planner, relay.router()).await?;
    let gateway = Gateway::local(&bus);
    let engine = underpin_gateway::serve(&gateway).await?;
    let login = http::one_time_token(&gateway, &workspace.user()).await?;
    let server = http::Server::bind(gateway, http::Settings::new(address))
        .context("cannot open the console")?;
    terminal::tell("Open this link, which works once. Ctrl-C closes the console.\n");
    terminal::print(&format!("{}/#login={login}\n", server.url()))?;
    server.serve(signals.next()).await?;
    engine.stop().await;
    planner.drain().await;

    if !relay.try_release().await {
        terminal::tell("Waiting for the run to end; interrupt again to leave at once.\n");
    }
    tokio::select! {
        () = relay.release() => Ok(Exit::Success),
        () = signals.next() => Err(Failure::new("interrupted again; a run is left open")
            .hint("the next apply picks it up, or `underpin run rollback` undoes it")
            .needing_attention()),
    }
}
