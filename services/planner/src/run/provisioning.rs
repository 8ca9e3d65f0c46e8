//! Evaluates the arguments of a provisioner that is about to run.

use underpin_language::InstanceAddress;
use underpin_proto::{self as pb, record};
use underpin_saga::Preparation;
use underpin_values::Value;

use crate::diagnostics::{decode, from_language, malformed};
use crate::evaluation::Evaluation;

/// Enough of a command to know it by.
const NAMED_CHARS_MAX: usize = 120;

/// For a creation-time provisioner, the evaluation must have reached its instance.
pub(super) async fn prepare(
    evaluation: &Evaluation,
    workspace: &str,
    wanted: &Preparation,
) -> Result<record::Prepared, Vec<pb::Diagnostic>> {
    let address = wanted.address.parse::<InstanceAddress>();
    let address = address.map_err(|error| vec![malformed("an address in the plan", error)])?;
    let attributes = decode(wanted.object.attributes.as_ref()).map_err(|problem| vec![problem])?;
    let (index, on_destroy) = (
        wanted.provisioner.index as usize,
        wanted.provisioner.on_destroy,
    );
    let (files, workspace) = (evaluation.files().clone(), workspace.to_owned());
    let config = evaluation.with_walk(move |walk| {
        if !on_destroy {
            return walk.provisioner(&address, index, &attributes);
        }
        let workspace = Some(workspace.as_str()).filter(|name| !name.is_empty());
        (files.configuration).destroy_provisioner(
            &*files.bundle,
            workspace,
            &address,
            index,
            &attributes,
        )
    });
    let config = config.await?.map_err(|problems| {
        let about = |problem| pb::Diagnostic {
            address: wanted.address.clone(),
            ..problem
        };
        Vec::from_iter(from_language(problems).into_iter().map(about))
    })?;
    // A connection's password or key is no reason to hide what the command prints.
    let sensitive = config.with("connection", Value::NULL).contains_sensitive();
    Ok(record::Prepared {
        step: wanted.step,
        description: describe(&wanted.provisioner.kind, &config, sensitive),
        config: Some((&config).into()),
        sensitive,
    })
}

/// Such as: local-exec `make install`.
fn describe(kind: &str, config: &Value, sensitive: bool) -> String {
    if sensitive || config.get("quiet").as_bool() == Some(true) {
        return kind.to_owned();
    }
    let arguments = ["command", "inline", "script", "scripts", "destination"];
    let arguments = arguments.map(|name| config.get(name));
    let parts = arguments.into_iter().flat_map(|argument| {
        let listed = argument.as_elements().into_iter().flatten();
        listed.chain([argument]).filter_map(Value::as_str)
    });
    let text = Vec::from_iter(parts).join("; ");
    let mut text = Vec::from_iter(text.split_whitespace()).join(" ");
    if let Some((end, _)) = text.char_indices().nth(NAMED_CHARS_MAX) {
        text.replace_range(end.., "...");
    }
    format!("{kind} `{text}`")
}
