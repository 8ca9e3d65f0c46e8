//! Watching and stopping tasks.

use serde_json::{Value, json};

use crate::proxmox::error::{Error, Result};
use crate::proxmox::format::{self, pattern};
use crate::proxmox::router::{Call, Endpoint};
use crate::proxmox::schema::{choice, flag, integer, list, text, vmid};
use crate::proxmox::task::Task;
use crate::proxmox::wire::{Params, without_nulls};

pub(super) fn endpoints() -> Vec<Endpoint> {
    let paging = || [integer("start").min(0), integer("limit").min(0)];
    vec![
        Endpoint::new("GET", "/cluster/tasks", recent),
        Endpoint::new("GET", "/nodes/{node}/tasks", index)
            .takes(paging())
            .takes([
                choice("source", "archive active all"),
                vmid("vmid"),
                text("typefilter"),
                text("userfilter"),
                list(
                    "statusfilter",
                    pattern!("(?i)ok|error|warning|unknown", "invalid status '{}'"),
                ),
                flag("errors"),
                integer("since"),
                integer("until"),
            ]),
        Endpoint::new("GET", "/nodes/{node}/tasks/{upid}/status", status),
        Endpoint::new("GET", "/nodes/{node}/tasks/{upid}/log", log)
            .takes(paging())
            .takes([flag("download")]),
        Endpoint::new("DELETE", "/nodes/{node}/tasks/{upid}", stop),
    ]
}

/// A user owns the tasks of their tokens, but a token owns only its own.
fn owns(call: &Call<'_>, task: &Task) -> bool {
    let owner = &task.spec.user.id;
    *owner == call.user.id
        || owner
            .split_once('!')
            .is_some_and(|(user, _)| user == call.user.id)
}

fn named<'a>(call: &'a Call<'_>, privilege_of_others: &str) -> Result<&'a Task> {
    let upid = call.params.text("upid");
    let task = call
        .cluster
        .tasks
        .iter()
        .find(|task| task.upid == upid && task.spec.node == call.node);
    let reason = if upid.starts_with("UPID:") {
        "no such task"
    } else {
        "unable to parse worker upid"
    };
    let task = task.ok_or_else(|| Error::parameter("upid", reason))?;
    if !owns(call, task) {
        call.require(&format!("/nodes/{}", call.node), privilege_of_others)?;
    }
    Ok(task)
}

fn describe(task: &Task) -> Value {
    let owner = &task.spec.user.id;
    let (user, token) = owner
        .split_once('!')
        .map_or((owner.as_str(), None), |(user, token)| (user, Some(token)));
    json!({
        "upid": task.upid,
        "node": task.spec.node,
        "pid": task.pid,
        "pstart": task.pid,
        "starttime": task.started,
        "type": task.spec.kind,
        "id": task.spec.id,
        "user": user,
        "tokenid": token,
    })
}

/// In listings, unlike in `status`, the field `status` holds the exit text.
fn row(task: &Task) -> Value {
    let mut row = describe(task);
    row["status"] = task
        .end
        .as_ref()
        .map_or("RUNNING", |end| &end.status)
        .into();
    row["endtime"] = task.end.as_ref().map(|end| end.time).into();
    without_nulls(row)
}

fn page(params: &Params, items: impl Iterator<Item = Value>) -> Value {
    let limit = Some(params.number("limit").unwrap_or(50)).filter(|limit| *limit > 0);
    items
        .skip(params.number("start").unwrap_or(0))
        .take(limit.unwrap_or(usize::MAX))
        .collect()
}

fn recent(call: &mut Call<'_>) -> Result<Value> {
    let sees_all = call.may("/", &["Sys.Audit"]);
    let is_visible = |task: &Task| sees_all || (owns(call, task) && !call.user.id.contains('!'));
    let newest_first = call.cluster.tasks.iter().rev().enumerate();
    let kept =
        newest_first.filter(|(age, task)| is_visible(task) && (task.is_running() || *age < 25));
    Ok(kept.map(|(_, task)| row(task)).collect())
}

fn index(call: &mut Call<'_>) -> Result<Value> {
    let params = call.params;
    let sees_all = call.may(&format!("/nodes/{}", call.node), &["Sys.Audit"]);
    let is_wanted = |task: &&Task| {
        let verdict = match task.end.as_ref().map(|end| end.status.as_str()) {
            None => "unknown",
            Some("OK") => "ok",
            Some(status) if status.starts_with("WARNINGS") => "warning",
            Some(_) => "error",
        };
        let is_in_source = match params.get("source") {
            Some("all") => true,
            Some("active") => task.is_running(),
            _ => !task.is_running(),
        };
        is_in_source
            && task.spec.node == call.node
            && (sees_all || owns(call, task))
            && params.admits("vmid", &task.spec.id)
            && params.admits("typefilter", task.spec.kind)
            && task
                .spec
                .user
                .id
                .to_lowercase()
                .contains(&params.text("userfilter").to_lowercase())
            && params.filled("statusfilter").is_none_or(|all| {
                format::split_list(all).any(|one| one.eq_ignore_ascii_case(verdict))
            })
            && !(params.flag("errors") && verdict == "ok")
            && params
                .number("since")
                .is_none_or(|since: i64| task.started >= since)
            && params
                .number("until")
                .is_none_or(|until: i64| task.started <= until)
    };
    Ok(page(
        params,
        call.cluster.tasks.iter().rev().filter(is_wanted).map(row),
    ))
}

fn status(call: &mut Call<'_>) -> Result<Value> {
    let task = named(call, "Sys.Audit")?;
    let mut status = describe(task);
    status["status"] = if task.is_running() {
        "running"
    } else {
        "stopped"
    }
    .into();
    status["exitstatus"] = task.end.as_ref().map(|end| end.status.as_str()).into();
    Ok(without_nulls(status))
}

fn log(call: &mut Call<'_>) -> Result<Value> {
    let lines = named(call, "Sys.Audit")?.log.iter().enumerate();
    Ok(page(
        call.params,
        lines.map(|(index, line)| json!({ "n": index + 1, "t": line })),
    ))
}

fn stop(call: &mut Call<'_>) -> Result<Value> {
    named(call, "Sys.Modify")?.interrupt.cancel();
    Ok(Value::Null)
}
