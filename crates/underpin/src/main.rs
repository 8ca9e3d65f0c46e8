//! The `underpin` command.
//!
//! It is always a client of the planner. By default the planner and the other services run in
//! this process; with `UNDERPIN_NATS_URL` set they are a deployment's. `docs/cli.md` is the manual.

mod arguments;
mod commands;
mod embedded;
mod exit;
mod keys;
mod nats;
mod render;
mod services;
mod session;
mod signals;
mod submitter;
mod terminal;
mod workspace;

use std::env;
use std::process::ExitCode;

use arguments::{Arguments, Command};
use exit::{Context, Exit, Result};
use workspace::Workspace;

fn main() -> ExitCode {
    let exit = run().unwrap_or_else(|failure| {
        terminal::diagnose(&failure.diagnostics);
        failure.exit
    });
    ExitCode::from(exit as u8)
}

fn run() -> Result<Exit> {
    let words = arguments::normalise(env::args_os());
    terminal::choose_colour(words.iter().any(|word| word == "--no-color"));
    let Some(arguments) = Arguments::read(words)? else {
        return Ok(Exit::Success);
    };
    if let Some(folder) = &arguments.chdir {
        env::set_current_dir(folder)
            .context(format!("cannot change to the folder {}", folder.display()))?;
    }
    start_logging(&arguments.command)?;
    let workspace = Workspace::of_process()?;
    let runtime = tokio::runtime::Runtime::new().context("cannot start")?;
    let exit = runtime.block_on(commands::run(arguments.command, &workspace));
    // A thread may be waiting for an answer on stdin that will never come.
    runtime.shutdown_background();
    exit
}

fn start_logging(command: &Command) -> Result<()> {
    let (service, default_filter) = match command {
        Command::Demo => return Ok(()),
        Command::Serve { service } => (service.to_string(), "warn,underpin=info"),
        _ => ("cli".to_owned(), "off,underpin=error"),
    };
    Ok(underpin_telemetry::init(underpin_telemetry::Options {
        service: &service,
        default_filter,
        json: false,
    })?)
}
