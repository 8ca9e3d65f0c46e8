//! `-report=FILE`: what a command has really done, appended to a file as Markdown.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use underpin_gateway::report;
use underpin_proto as pb;

use crate::exit::{Context, Result};
use crate::session::{EMBEDDED_STACK, STACK};
use crate::terminal;
use crate::workspace::Workspace;

pub(super) struct Report {
    file: Option<File>,
    stack: String,
    /// A run that may exist, and whose end has not been seen.
    followed: Option<String>,
}

impl Report {
    /// Opened at once, so that a wrong path stops the command before it does anything.
    pub(super) fn open(workspace: &Workspace, path: Option<&Path>) -> Result<Self> {
        let open = |path: &Path| {
            let file = File::options()
                .create(true)
                .append(true)
                .open(workspace.root.join(path));
            file.context(format!("cannot write the report to {}", path.display()))
        };
        Ok(Self {
            file: path.map(open).transpose()?,
            stack: workspace.text(STACK)?.unwrap_or(EMBEDDED_STACK).to_owned(),
            followed: None,
        })
    }

    pub(super) fn plan(&self, plan: &pb::Plan) {
        self.append(|| report::plan(&self.stack, plan));
    }

    pub(super) fn follow(&mut self, run: Option<&str>) {
        self.followed = run.map(str::to_owned);
    }

    pub(super) fn run(
        &mut self,
        run: &pb::RunSummary,
        outcome: &pb::RunReport,
        plan: Option<&pb::Plan>,
    ) {
        self.followed = None;
        let whole = || pb::RunSummary {
            report: Some(outcome.clone()),
            ..run.clone()
        };
        self.append(|| report::run(&whole(), plan));
    }

    /// Tells of the command's failure, if that is how it has ended.
    pub(super) fn close<T>(self, result: Result<T>) -> Result<T> {
        result.inspect_err(|failure| {
            self.append(|| match &self.followed {
                Some(run) => report::unknown_outcome(&self.stack, run, &failure.diagnostics),
                None => report::failure(&self.stack, &failure.diagnostics),
            });
        })
    }

    /// The exit code tells what became of the run, so a full disk is only a warning.
    fn append(&self, markdown: impl FnOnce() -> String) {
        // What the file already holds may not end its line.
        if let Some(mut file) = self.file.as_ref()
            && let Err(error) = file.write_all(format!("\n{}", markdown()).as_bytes())
        {
            let warning = pb::Diagnostic::warning(format!("cannot write the report: {error}"));
            terminal::diagnose(&[warning]);
        }
    }
}
