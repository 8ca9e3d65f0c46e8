//! Follows a branch: each new commit becomes the stack's source, and then its triggers hear of it.

mod command;
mod tree;

use serde_json::json;
use underpin_functions::clean_path;
use underpin_values::Value;
use url::{Host, Url};

pub(crate) use tree::fetch;

use crate::source::{Branch, Checkout, Contents, snapshot_key, source_key};
use crate::stored::{Snapshot, Source, source::Git};
use crate::{Error, Event, Gateway, Receipt, Result, Stored, new_id, now_millis};

const POLL_SECONDS: u32 = 60;

pub(crate) fn checked(branch: Branch) -> Result<Git> {
    let url = Url::parse(&branch.url).ok();
    let url = url.filter(|url| matches!(url.scheme(), "https" | "http"));
    let url = url.ok_or_else(|| Error::invalid("the repository's URL must start with https://"))?;
    let (token, folder) = (branch.token.unwrap_or_default(), clean_path(&branch.folder));
    let is_private = url.scheme() == "https"
        || match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
    let is_odd = |letter: char| letter.is_control() || " ~^:?*[\\".contains(letter);
    let problem = if !url.username().is_empty() || url.password().is_some() || url.query().is_some()
    {
        "the repository's URL is shown to readers, so it cannot hold a login or a query; \
         give the token apart from it"
    } else if !is_private {
        "whoever is on the way could change the files, so the repository's URL must start with https://"
    } else if !(1..=255).contains(&branch.branch.len()) || branch.branch.contains(is_odd) {
        "that is not the name of a branch"
    } else if folder.starts_with('/') || folder.split('/').any(|name| name == "..") {
        "the folder must be a relative path inside the repository"
    } else if token.len() > 4096 {
        "the repository's token is too long"
    } else if branch.poll_seconds == Some(0) {
        "the branch cannot be polled more than once a second"
    } else {
        return Ok(Git {
            url: url.into(),
            branch: branch.branch,
            folder: if folder == "." { String::new() } else { folder },
            token: token.trim().to_owned(),
            poll_seconds: branch.poll_seconds.unwrap_or(POLL_SECONDS),
        });
    };
    Err(Error::invalid(problem))
}

/// Brings a stack up to its branch's newest commit. Any number of replicas may do so at once.
///
/// A commit is stored as news before its triggers fire, so after a crash they fire from here.
pub(crate) async fn catch_up(gateway: &Gateway, stack: &str) -> Result<Receipt> {
    let (mut receipt, mut has_looked) = (Receipt::Ignored, false);
    loop {
        let cell: Stored<Source> = gateway.records().get(&source_key(stack)).await?;
        let Some((record, git)) = (cell.value.as_ref()).and_then(|it| Some((it, it.git.as_ref()?)))
        else {
            return Ok(receipt);
        };
        let Some(checkout) = Checkout::of(gateway, record.clone()).await? else {
            continue;
        };
        let mut next = record.clone();
        if record.is_news {
            match announce(gateway, &checkout, git).await {
                Ok(given) => receipt = given,
                Err(error @ Error::Invalid(_)) => next.refuse(&record.commit, &error),
                Err(error) => return Err(error),
            }
            next.is_news = false;
            gateway.records().swap(vec![cell.put(&next)]).await?;
            continue;
        }
        if has_looked {
            return match record.problem.clone() {
                problem if problem.is_empty() => Ok(receipt),
                problem if record.refused_commit.is_empty() => Err(Error::Unavailable(problem)),
                problem => Err(Error::invalid(problem)),
            };
        }
        let mut writes = Vec::new();
        match look(&mut next, git, &checkout.contents.snapshot).await {
            Ok(None) => {}
            Ok(Some(snapshot)) => {
                let old = gateway.records().get(&snapshot_key(stack)).await?;
                writes.push(old.put(&snapshot));
            }
            Err(error) => (next.problem, next.refused_commit) = (error.to_string(), String::new()),
        }
        // The record was read before the branch, so a slow replica cannot bring an old commit back.
        writes.push(cell.put(&next));
        has_looked = next == *record || gateway.records().swap(writes).await?;
    }
}

/// Notes in the record what the branch now holds, and returns its files if they are new and valid.
async fn look(record: &mut Source, git: &Git, old: &Snapshot) -> Result<Option<Snapshot>> {
    let tip = tree::tip(git).await?;
    if tip == record.refused_commit {
        return Ok(None);
    }
    (record.problem, record.refused_commit) = Default::default();
    if tip == record.commit {
        return Ok(None);
    }
    let loaded = async {
        let fetched = fetch(git).await?;
        let commit = fetched.commit.clone();
        Ok((commit, Contents::load(fetched.into_snapshot(old)).await?))
    };
    let (commit, mut snapshot) = match loaded.await {
        Ok((commit, contents)) => (commit, contents.snapshot),
        Err(error @ Error::Invalid(_)) => {
            record.refuse(&tip, &error);
            return Ok(None);
        }
        Err(error) => return Err(error),
    };
    snapshot.revision = new_id();
    record.revision.clone_from(&snapshot.revision);
    record.previous_commit = std::mem::replace(&mut record.commit, commit);
    record.updated_unix_millis = now_millis();
    record.is_news = true;
    Ok(Some(snapshot))
}

async fn announce(gateway: &Gateway, checkout: &Checkout, git: &Git) -> Result<Receipt> {
    let record = checkout.record();
    let payload = Value::from_json(&json!({
        "ref": format!("refs/heads/{}", git.branch),
        "before": record.previous_commit,
        "after": record.commit,
    }));
    let (mut receipt, origin) = (Receipt::Ignored, format!("commit {:.10}", record.commit));
    for trigger in checkout.triggers().iter().filter(|it| it.follows_branch()) {
        // Not the commit, which may come back after a forced push.
        let delivery = Some(record.revision.clone());
        let event = Event {
            new_revision: Some(record.revision.clone()),
            ..checkout.event(trigger, &origin, delivery, payload.clone())
        };
        match gateway.accept(&record.stack, event).await {
            Ok(Receipt::Ignored) => {}
            Ok(given) => receipt = given,
            // The files are the stack's already, and must not ride on another trigger.
            Err(refusal @ Error::Invalid(_)) => {
                let held = gateway.edit_inbox(&record.stack, |inbox| {
                    inbox.hold(&record.revision);
                    Ok(())
                });
                return held.await.and(Err(refusal));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(receipt)
}

impl Source {
    /// Readers see the problem, so it quotes no line of the files.
    fn refuse(&mut self, commit: &str, error: &Error) {
        let first = match error {
            Error::Invalid(problems) => problems.first(),
            _ => None,
        };
        let first = first.cloned().unwrap_or_default();
        let place = first
            .location
            .map(|at| format!("{}:{}: ", at.file, at.line));
        let (place, summary, detail) = (place.unwrap_or_default(), first.summary, first.detail);
        let problem = format!("commit {commit:.10} is refused: {place}{summary}. {detail}");
        self.problem = problem.trim_end().to_owned();
        commit.clone_into(&mut self.refused_commit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::tests::{idle_gateway, pushed};

    #[tokio::test]
    async fn a_commit_that_its_trigger_refuses_waits_for_approval() {
        let gateway = idle_gateway();
        let trigger = r#"trigger "push" {
            source    = "github"
            variables = { note = event.no_such_field }
        }"#;
        let checkout = pushed(&gateway, trigger).await;
        let receipt = announce(&gateway, &checkout, &Git::default()).await;
        assert!(matches!(receipt, Err(Error::Invalid(_))));
        let inbox = gateway.inbox("web").await.unwrap();
        assert_eq!(inbox.held_revisions, [checkout.revision()]);
    }

    #[test]
    fn a_url_a_branch_and_a_folder_are_only_values() {
        let accepts = |url: &str, branch: &str, folder: &str| {
            let branch = Branch {
                url: url.to_owned(),
                branch: branch.to_owned(),
                folder: folder.to_owned(),
                ..Branch::default()
            };
            checked(branch).is_ok()
        };
        let good = "https://git.example.org/infra.git";
        assert!(accepts(good, "release/1.0", "./stacks/web/"));
        assert!(accepts("http://127.0.0.1:3000/infra.git", "main", ""));
        for url in [
            "file:///srv/infra.git",
            "/srv/infra.git",
            "ext::true",
            "--upload-pack=true",
            "git@git.example.org:infra.git",
            "http://git.example.org/infra.git",
            "https://me:secret@git.example.org/infra.git",
        ] {
            assert!(!accepts(url, "main", ""), "{url}");
        }
        for branch in ["", "*", "main:refs/heads/other", "a b", "a\n"] {
            assert!(!accepts(good, branch, ""), "{branch}");
        }
        for folder in ["..", "a/../../b", "/etc"] {
            assert!(!accepts(good, "main", folder), "{folder}");
        }
    }
}
