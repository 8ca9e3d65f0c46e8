//! `provisioner` and `connection` blocks, as they are written.

use super::Configuration;
use super::blocks::check_labels;
use crate::address::InstanceAddress;
use crate::diagnostic::{Location, Outcome, Report};
use crate::source::Span;
use crate::syntax::{Block, Body};

const KINDS: [&str; 3] = ["local-exec", "remote-exec", "file"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provisioner {
    /// `local-exec`, `remote-exec` or `file`.
    pub kind: &'static str,
    pub when: When,
    pub continues_on_failure: bool,
    pub location: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Create,
    Destroy,
}

/// The provisioners of a `resource` or `removed` block, and the connection that they share.
#[derive(Default)]
pub(crate) struct Provisioning {
    pub(crate) provisioners: Vec<ProvisionerBlock>,
    pub(crate) connection: Option<Block>,
}

pub(crate) struct ProvisionerBlock {
    pub(crate) kind: &'static str,
    pub(crate) when: When,
    continues_on_failure: bool,
    pub(crate) header: Span,
    pub(crate) body: Body,
    pub(crate) connection: Option<Block>,
}

impl Configuration {
    /// In written order: those of the instance's resource or, if that is gone, of its `removed` block.
    pub fn provisioners(&self, address: &InstanceAddress) -> Vec<Provisioner> {
        let found = self.provisioning(address).into_iter();
        found
            .flat_map(|(_, provisioning)| &provisioning.provisioners)
            .map(|block| Provisioner {
                kind: block.kind,
                when: block.when,
                continues_on_failure: block.continues_on_failure,
                // A block on one line shares it with its command.
                location: block.header.location().without_source(),
            })
            .collect()
    }

    /// With the branch in which they are written.
    pub(crate) fn provisioning(&self, address: &InstanceAddress) -> Option<(usize, &Provisioning)> {
        match self.resource(address.resource()) {
            Some((branch, resource)) => Some((branch, &resource.provisioning)),
            None => self
                .removed_block(address)
                .filter(|(_, block)| block.destroy)
                .map(|(branch, block)| (branch, &block.provisioning)),
        }
    }
}

impl Provisioning {
    pub(super) fn take(body: &mut Body, report: &mut Report) -> Self {
        let blocks = body.take_blocks("provisioner").into_iter();
        Self {
            provisioners: blocks
                .filter_map(|block| report.ok(ProvisionerBlock::decode(block)))
                .collect(),
            connection: report.ok(take_connection(body)).flatten(),
        }
    }

    /// The shared connection, with each argument that the provisioner sets for itself replaced.
    pub(crate) fn connection_of(&self, provisioner: &ProvisionerBlock) -> Body {
        let mut merged = Body::default();
        for block in provisioner.connection.iter().chain(&self.connection) {
            for argument in &block.body.arguments {
                if merged.argument(&argument.name.text).is_none() {
                    merged.arguments.push(argument.clone());
                }
            }
        }
        merged
    }
}

impl ProvisionerBlock {
    fn decode(mut block: Block) -> Outcome<Self> {
        check_labels(&block, &["TYPE"])?;
        let written = &block.labels[0];
        let Some(kind) = KINDS.into_iter().find(|kind| *kind == written.text) else {
            let summary = format!("there is no provisioner `{}`", written.text);
            let error = written.span.error(summary);
            let error = error.hint("use `local-exec`, `remote-exec` or `file`");
            return Err(error.suggest(&written.text, KINDS).into());
        };
        let header = block.header();
        let body = &mut block.body;
        let when = [("create", When::Create), ("destroy", When::Destroy)];
        let on_failure = [("fail", false), ("continue", true)];
        Ok(Self {
            kind,
            when: take_choice(body, "when", when)?,
            continues_on_failure: take_choice(body, "on_failure", on_failure)?,
            header,
            connection: take_connection(body)?,
            body: block.body,
        })
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.kind != "local-exec"
    }
}

/// The first choice is the default.
fn take_choice<T: Copy>(body: &mut Body, name: &str, choices: [(&str, T); 2]) -> Outcome<T> {
    let [(first, default), (second, _)] = choices;
    let Some(written) = body.take(name) else {
        return Ok(default);
    };
    let reference = written.as_reference();
    let keyword = reference.as_ref().and_then(|word| word.keyword());
    let chosen = choices.iter().find(|(word, _)| Some(*word) == keyword);
    chosen.map(|(_, choice)| *choice).ok_or_else(|| {
        let summary = format!("`{name}` must be `{first}` or `{second}`");
        written.span.error(summary).into()
    })
}

fn take_connection(body: &mut Body) -> Outcome<Option<Block>> {
    let connection = super::blocks::take_single(body, "connection")?;
    let arguments = connection.iter().map(|block| &block.body);
    for protocol in arguments.filter_map(|body| body.argument("type")) {
        if let Some(literal) = protocol.value.literal() {
            crate::body::check_protocol(literal, &protocol.value.span)?;
        }
    }
    Ok(connection)
}
