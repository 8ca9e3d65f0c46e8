//! The standard streams. Text arrives here styled, and loses its styling if the stream is plain.

use std::env;
use std::io::{self, BufRead, ErrorKind, IsTerminal, Read, Write};

use console::strip_ansi_codes;
use underpin_proto::Diagnostic;

use crate::exit::{Context, Failure, Result};
use crate::render;

const LINE_BYTES_MAX: u64 = 1 << 20;

pub(crate) fn choose_colour(plain: bool) {
    let plain = plain
        || env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || env::var_os("TERM").is_some_and(|name| name == "dumb");
    console::set_colors_enabled(!plain && io::stdout().is_terminal());
    console::set_colors_enabled_stderr(!plain && io::stderr().is_terminal());
}

/// Writes data to stdout.
pub(crate) fn print(styled: &str) -> Result<()> {
    if console::colors_enabled() {
        write(styled)
    } else {
        write(&strip_ansi_codes(styled))
    }
}

/// Writes text to stdout byte for byte, unless a terminal would take some of it for commands.
pub(crate) fn print_raw(text: &str) -> Result<()> {
    if io::stdout().is_terminal() {
        write(&render::escape_lines(text))
    } else {
        write(text)
    }
}

/// Writes to stdout what has already happened, which a full disk must not turn into a failure.
pub(crate) fn print_result(styled: &str) {
    if print(styled).is_err() {
        tell(styled);
    }
}

fn write(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        // The reader has seen enough, as `head` does.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Writes progress or a question to stderr.
pub(crate) fn tell(styled: &str) {
    let text = if console::colors_enabled_stderr() {
        styled.into()
    } else {
        strip_ansi_codes(styled)
    };
    let _nowhere_to_complain = io::stderr().write_all(text.as_bytes());
}

pub(crate) fn diagnose(diagnostics: &[Diagnostic]) {
    tell(&render::diagnostics(diagnostics));
}

/// Fails if there is an error among the diagnostics, and otherwise shows them.
pub(crate) fn check(diagnostics: Vec<Diagnostic>) -> Result<()> {
    if diagnostics.iter().any(Diagnostic::is_error) {
        return Err(Failure::of(diagnostics));
    }
    if !diagnostics.is_empty() {
        tell(&(render::diagnostics(&diagnostics) + "\n"));
    }
    Ok(())
}

/// With its line ending. `None` if stdin has ended.
pub(crate) async fn read_line() -> Result<Option<String>> {
    let read = tokio::task::spawn_blocking(|| {
        let mut line = String::new();
        let length = io::stdin()
            .lock()
            .take(LINE_BYTES_MAX)
            .read_line(&mut line)?;
        if length as u64 == LINE_BYTES_MAX {
            return Err(io::Error::other("a line is longer than 1 MiB"));
        }
        Ok((length > 0).then(|| line.trim_start_matches('\u{feff}').to_owned()))
    });
    read.await?.context("cannot read the input")
}

/// `None` if stdin has ended.
pub(crate) async fn ask(question: &str) -> Result<Option<String>> {
    tell(question);
    let answer = read_line().await;
    tell("\n");
    Ok(answer?.map(|line| line.trim().to_owned()))
}
