//! What can be known of an object before its create returns. The protocol itself tells nothing.

use crate::problems;
use crate::snapshot::Kind;
use underpin_executor::Problem;
use underpin_plugin::{Error, State};
use underpin_values::Value;

const HELM_RELEASE: &str = "helm_release";
const MANIFEST: &str = "kubernetes_manifest";

/// How providers say that a name is taken, in lower case.
const TAKEN: [&str; 6] = [
    "already exist",
    "alreadyexist",
    "already in use",
    "already taken",
    "already been taken",
    "already defined",
];

/// The id that would import the planned object.
pub(crate) fn import_id(kind: &str, planned: &Value) -> Option<String> {
    let named = |object: &Value| {
        let (name, namespace) = (text(object.get("name"))?, object.get("namespace"));
        match text(namespace) {
            Some(namespace) => Some(format!("{namespace}/{name}")),
            None => (!namespace.is_unknown()).then(|| name.to_owned()),
        }
    };
    match kind {
        HELM_RELEASE => named(planned).filter(|id| id.contains('/')),
        MANIFEST => manifest_id(planned.get("manifest")),
        _ if kind.starts_with("kubernetes_") => named(planned.get("metadata").elements().first()?),
        _ => text(planned.get("id")).map(str::to_owned),
    }
}

fn manifest_id(manifest: &Value) -> Option<String> {
    let (version, kind) = (
        text(manifest.get("apiVersion"))?,
        text(manifest.get("kind"))?,
    );
    let metadata = manifest.get("metadata");
    let namespace = text(metadata.get("namespace")).map(|it| format!("namespace={it},"));
    let (namespace, name) = (namespace.unwrap_or_default(), text(metadata.get("name"))?);
    Some(format!(
        "apiVersion={version},kind={kind},{namespace}name={name}"
    ))
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Whether an import gives this argument a value that no configuration could use.
pub(crate) fn is_misread(kind: &str, argument: &str) -> bool {
    // It gives the chart's own name, and not where the chart came from.
    (kind, argument) == (HELM_RELEASE, "chart")
}

/// Whether a create failed because its object is there already.
pub(crate) fn says_taken(kind: &str, refusal: &Problem) -> bool {
    let said = refusal.to_string().to_lowercase();
    match kind {
        // Its other messages of this sort are about the objects of the chart.
        HELM_RELEASE => said.contains("a name that is still in use"),
        _ => TAKEN.iter().any(|phrase| said.contains(phrase)),
    }
}

/// These two types answer an import of nothing with an error. No other error counts as absence.
fn says_absent(kind: &str, id: &str, said: &str) -> bool {
    match (kind, id.rsplit_once(",name=")) {
        (HELM_RELEASE, _) => {
            said.contains("release: not found") || said.ends_with("release not found")
        }
        (MANIFEST, Some((_, name))) => said.contains(&format!("\"{name}\" not found")),
        _ => false,
    }
}

impl Kind<'_> {
    /// `None` only if the provider says that nothing has this id.
    pub(crate) async fn look_up(self, id: &str) -> Result<Option<State>, Problem> {
        match self.provider.import(self.name, id).await {
            Ok(reply) => Ok(reply.value),
            Err(error @ Error::Refused(_)) if says_absent(self.name, id, &error.to_string()) => {
                Ok(None)
            }
            Err(error) => Err(problems::one(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn an_id_is_known_only_where_the_plan_fixes_it() {
        let manifest =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "b"}});
        let cases = [
            (
                "kubernetes_namespace",
                json!({"metadata": [{"name": "a"}]}),
                Some("a"),
            ),
            (
                "kubernetes_secret_v1",
                json!({"metadata": [{"name": "a", "namespace": "b"}]}),
                Some("b/a"),
            ),
            (
                "kubernetes_secret_v1",
                json!({"metadata": [{"generate_name": "a"}]}),
                None,
            ),
            (
                MANIFEST,
                json!({"manifest": manifest}),
                Some("apiVersion=v1,kind=Pod,namespace=b,name=a"),
            ),
            (
                HELM_RELEASE,
                json!({"name": "a", "namespace": "b"}),
                Some("b/a"),
            ),
            (HELM_RELEASE, json!({"name": "a"}), None),
            ("example_thing", json!({"id": "7", "name": "a"}), Some("7")),
            ("example_thing", json!({"name": "a"}), None),
        ];
        for (kind, planned, id) in cases {
            let found = import_id(kind, &Value::from_json(&planned));
            assert_eq!(found.as_deref(), id, "{kind} {planned}");
        }
    }

    #[test]
    fn a_clash_within_a_chart_is_not_a_taken_release() {
        let clash = Problem::error("installation failed").detail("jobs \"hook\" already exists");
        assert!(says_taken("kubernetes_job_v1", &clash));
        assert!(!says_taken(HELM_RELEASE, &clash));
    }
}
