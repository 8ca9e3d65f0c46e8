//! Takes a request through upstream's checks, in upstream's order: authenticate, route, declared
//! permission, forward to the node, verify parameters, run.

use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use serde_json::Value;

use super::access::{Identity, Requires};
use super::api;
use super::cluster::Cluster;
use super::error::{Error, Result};
use super::guest::{Guest, Vmid};
use super::schema::{self, Param};
use super::task::{self, Access, TaskSpec, Worker};
use super::wire::{API_ROOT, Params, percent_decode};
use crate::gateway::lock;
use crate::simulator::{INJECTED_FAILURE, Request, Response, TaskFate};

pub(super) const LOGIN_PATH: &str = "/access/ticket";
pub(super) static ENDPOINTS: LazyLock<Vec<Endpoint>> = LazyLock::new(api::endpoints);

type Handler = fn(&mut Call<'_>) -> Result<Value>;

pub(super) struct Endpoint {
    pub(super) method: &'static str,
    pub(super) path: String,
    pub(super) params: Vec<Param>,
    /// An ACL path with placeholders, and the privileges of which one is enough.
    pub(super) permission: Option<(&'static str, &'static [&'static str])>,
    /// What version 8 asks for on the same path, where that differs.
    pub(super) privileges_in_8: Option<&'static [&'static str]>,
    handler: Handler,
    forks: bool,
    waits_for_guest: bool,
}

impl Endpoint {
    pub(super) fn new(method: &'static str, path: &str, handler: Handler) -> Self {
        let params = path
            .split('/')
            .filter_map(placeholder)
            .map(schema::path_param)
            .collect();
        Self {
            method,
            path: path.to_owned(),
            params,
            permission: None,
            privileges_in_8: None,
            handler,
            forks: false,
            waits_for_guest: false,
        }
    }

    pub(super) fn on_guest(method: &'static str, tail: &str, handler: Handler) -> Self {
        Self::new(
            method,
            &format!("/nodes/{{node}}/qemu/{{vmid}}{tail}"),
            handler,
        )
    }

    pub(super) fn takes(mut self, params: impl IntoIterator<Item = Param>) -> Self {
        self.params.extend(params);
        self
    }

    pub(super) fn needs_on(self, path: &'static str, any_of: &'static [&'static str]) -> Self {
        Self {
            permission: Some((path, any_of)),
            ..self
        }
    }

    pub(super) fn needs(self, any_of: &'static [&'static str]) -> Self {
        self.needs_on("/vms/{vmid}", any_of)
    }

    pub(super) fn needs_in_8(self, any_of: &'static [&'static str]) -> Self {
        Self {
            privileges_in_8: Some(any_of),
            ..self
        }
    }

    pub(super) fn may_omit(mut self, name: &str) -> Self {
        let named = self.params.iter_mut().filter(|param| param.name == name);
        named.for_each(|param| param.required = false);
        self
    }

    /// The handler starts a task.
    pub(super) fn forks(self) -> Self {
        Self {
            forks: true,
            ..self
        }
    }

    /// The handler runs under the guest's file lock.
    pub(super) fn waits_for_guest(self) -> Self {
        Self {
            waits_for_guest: true,
            ..self
        }
    }

    fn captures(&self, segments: &[String]) -> Option<Vec<(String, String)>> {
        let pattern = self.path.split('/').skip(1);
        let (length, mut segments) = (pattern.clone().count(), segments.to_vec());
        // A volume's name takes the rest of the path, slashes and all.
        if self.path.ends_with("{volume}") && segments.len() > length {
            let name = segments.split_off(length - 1).join("/");
            segments.push(name);
        }
        if length != segments.len() {
            return None;
        }
        let mut captures = Vec::new();
        for (expected, segment) in pattern.zip(segments) {
            match placeholder(expected) {
                Some(name) => captures.push((name.to_owned(), segment)),
                None if expected == segment => {}
                None => return None,
            }
        }
        Some(captures)
    }
}

fn placeholder(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

/// A request that has passed every check, and the cluster it may now change.
pub(super) struct Call<'a> {
    pub(super) cluster: &'a mut Cluster,
    pub(super) user: &'a Identity,
    pub(super) params: &'a Params,
    pub(super) node: &'a str,
    pub(super) vmid: Vmid,
    pub(super) upload: Option<Bytes>,
    fate: Option<TaskFate>,
}

impl Call<'_> {
    pub(super) fn guest(&self) -> Result<&Guest> {
        self.cluster.guest(self.node, self.vmid)
    }

    pub(super) fn may(&self, path: &str, any_of: &[&str]) -> bool {
        self.cluster
            .authorize(self.user, path, Requires::Any(any_of))
            .is_ok()
    }

    pub(super) fn require(&self, path: &str, privilege: &str) -> Result<()> {
        self.cluster
            .authorize(self.user, path, Requires::All(&[privilege]))
    }

    pub(super) fn skips_lock(&self) -> Result<bool> {
        match self.params.flag("skiplock") {
            true if !self.user.is_root() => Err(Error::parameter(
                "skiplock",
                "Only root may use this option.",
            )),
            skips => Ok(skips),
        }
    }

    /// Starts a task about this call's guest, and returns its UPID.
    pub(super) fn fork<F>(
        &mut self,
        kind: &'static str,
        body: impl FnOnce(Worker) -> F,
    ) -> Result<Value>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.fork_about(kind, self.vmid.to_string(), body)
    }

    pub(super) fn fork_about<F>(
        &mut self,
        kind: &'static str,
        id: String,
        body: impl FnOnce(Worker) -> F,
    ) -> Result<Value>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let spec = TaskSpec {
            kind,
            id,
            node: self.node.to_owned(),
            vmid: self.vmid,
            user: self.user.clone(),
            fate: self.fate.take(),
        };
        self.cluster.fork(spec, body).map(Value::from)
    }
}

struct Admitted {
    endpoint: &'static Endpoint,
    user: Identity,
    params: Params,
    upload: Option<Bytes>,
    node: String,
    vmid: Vmid,
    fate: Option<TaskFate>,
}

pub(super) fn answer(
    shared: &Arc<Mutex<Cluster>>,
    request: &Request,
    fate: Option<TaskFate>,
) -> Response {
    let mut cluster = lock(shared);
    let (style, patience) = (cluster.style, cluster.timing.lock_wait);
    cluster.collect_reports();
    cluster.storages.rescan();
    let admitted = match admit(&cluster, request, fate) {
        Ok(admitted) => admitted,
        Err(error) => return style.encode(Err(error)),
    };
    if !admitted.is_blocked(&cluster) {
        return style.encode(admitted.run(&mut cluster));
    }
    let shared = Arc::clone(shared);
    Response::later(async move {
        let attempt =
            |cluster: &mut Cluster| (!admitted.is_blocked(cluster)).then(|| admitted.run(cluster));
        let outcome = task::poll(&shared, patience, attempt).await;
        style.encode(outcome.unwrap_or_else(|| Err(task::lock_timeout(admitted.vmid))))
    })
}

fn admit(cluster: &Cluster, request: &Request, fate: Option<TaskFate>) -> Result<Admitted> {
    let path = request
        .path
        .strip_prefix(API_ROOT)
        .ok_or_else(|| Error::failed(format!("no such file '{}'", request.path)))?;
    let (mut params, upload) = Params::read(request)?;
    let user = match path {
        LOGIN_PATH => Identity::default(),
        _ => cluster.accounts.authenticate(request)?,
    };

    let segments: Vec<_> = path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .map(percent_decode)
        .collect();
    let (endpoint, captures) = ENDPOINTS
        .iter()
        .filter(|endpoint| request.method == endpoint.method)
        .find_map(|endpoint| Some((endpoint, endpoint.captures(&segments)?)))
        .ok_or_else(|| {
            Error::new(
                501,
                format!("Method '{} {path}' not implemented", request.method),
            )
        })?;
    for (name, value) in captures {
        if !params.admits(&name, &value) {
            return Err(Error::parameter(
                &name,
                "duplicate parameter (already defined in URI) with conflicting values!",
            ));
        }
        params.0.insert(name, value);
    }

    if let Some((template, any_of)) = endpoint.permission {
        let segments: Vec<_> = template
            .split('/')
            .map(|part| placeholder(part).map_or(part, |name| params.text(name)))
            .collect();
        let any_of = (endpoint.privileges_in_8.filter(|_| cluster.is_before_9())).unwrap_or(any_of);
        cluster.authorize(&user, &segments.join("/"), Requires::Any(any_of))?;
    }
    let node = params.text("node").to_owned();
    if endpoint.path.starts_with("/nodes/{node}") {
        cluster.reach(&node)?;
    }
    schema::verify(&endpoint.params, &params.0).map_err(Error::parameters)?;
    let is_too_new = |param: &&Param| param.since_9 && params.get(&param.name).is_some();
    if let Some(param) = endpoint
        .params
        .iter()
        .find(is_too_new)
        .filter(|_| cluster.is_before_9())
    {
        return Err(Error::parameter(&param.name, schema::UNKNOWN));
    }

    if matches!(fate, Some(TaskFate::Fails)) && !endpoint.forks {
        return Err(Error::failed(INJECTED_FAILURE));
    }
    let vmid = params.number("vmid").unwrap_or_default();
    Ok(Admitted {
        endpoint,
        user,
        params,
        upload,
        node,
        vmid,
        fate,
    })
}

impl Admitted {
    fn is_blocked(&self, cluster: &Cluster) -> bool {
        self.endpoint.waits_for_guest && !cluster.can_lock(&self.node, self.vmid, Access::Exclusive)
    }

    fn run(&self, cluster: &mut Cluster) -> Result<Value> {
        let Self {
            endpoint,
            user,
            params,
            upload,
            node,
            vmid,
            fate,
        } = self;
        (endpoint.handler)(&mut Call {
            cluster,
            user,
            params,
            node,
            vmid: *vmid,
            upload: upload.clone(),
            fate: fate.clone(),
        })
    }
}
