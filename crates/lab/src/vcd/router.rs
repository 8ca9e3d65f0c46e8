//! From a request to its handler, and from the handler's result to a response.

use percent_encoding::percent_decode_str;
use uuid::Uuid;

use super::entity::{Kind, media_type};
use super::error::{Error, Result, require};
use super::session::{LOGIN_PATH, Role};
use super::xml::Element;
use super::{Cloud, api, query, render, schema};
use crate::simulator::{Request, Response, TaskFate};

const REQUEST_ID_CHARS_MAX: usize = 128;

/// An authenticated request.
pub(super) struct Call<'a> {
    pub(super) request: &'a Request,
    pub(super) role: Role,
    pub(super) version: &'a str,
}

impl Call<'_> {
    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        let (_, value) = self.request.query.iter().find(|(key, _)| key == name)?;
        Some(value)
    }

    /// The body, if it has the given media type and root and its elements are in order.
    pub(super) fn body(&self, type_word: &str, root: &str) -> Result<Element> {
        let given = self.request.header("content-type").unwrap_or_default();
        let given = given.split(';').next().unwrap_or_default().trim();
        if !given.eq_ignore_ascii_case(&media_type(type_word)) && given != "application/*+xml" {
            return Err(Error::with_status(415, "Unsupported Media Type"));
        }
        let body = Element::parse(&self.request.body)?;
        if body.name != root {
            return Err(Error::bad_request(format!(
                "cvc-elt.1: Cannot find the declaration of element '{}'.",
                body.name
            )));
        }
        schema::validate(&body)?;
        Ok(body)
    }

    fn reply(&self, status: u16, document: Element) -> Response {
        let kind = document.attribute("type").unwrap_or("application/*+xml");
        let kind = format!("{kind};version={}", self.version);
        xml_response(self.request, status, document, kind)
    }
}

pub(super) fn answer(cloud: &mut Cloud, request: &Request, fate: Option<TaskFate>) -> Response {
    let id = request_id(request);
    let response = route(cloud, request, fate).unwrap_or_else(|mut error| {
        if cloud.world.switches.localised_messages {
            "Der Vorgang konnte nicht ausgeführt werden.".clone_into(&mut error.message);
        }
        error.message = format!("[ {id} ] {}", error.message);
        if request.path.starts_with("/cloudapi/") {
            error.into_json_response()
        } else {
            error.into_xml_response()
        }
    });
    response.with_header("x-vmware-vcloud-request-id", id)
}

fn route(cloud: &mut Cloud, request: &Request, fate: Option<TaskFate>) -> Result<Response> {
    let decoded = percent_decode_str(request.path.trim_end_matches('/')).decode_utf8_lossy();
    let (method, path, world) = (request.method.as_str(), &*decoded, &*cloud.world);
    if (method, path) == ("GET", "/api/versions") {
        let versions = render::versions(world, &origin(request));
        return Ok(xml_response(request, 200, versions, "text/xml".to_owned()));
    }
    if let ("POST", Some(realm)) = (method, path.strip_prefix("/oauth/")) {
        let realm = realm.strip_suffix("/token").ok_or_else(Error::not_found)?;
        let org = realm.strip_prefix("tenant/").unwrap_or("System");
        return Ok(cloud.sessions.refresh(world, request, org));
    }

    let version = accepted_version(request)
        .filter(|version| world.versions.iter().any(|offered| offered == version))
        .ok_or_else(|| {
            Error::with_status(
                406,
                "The request has an invalid Accept header: no supported API version.",
            )
        })?;
    match (method, path.strip_prefix(LOGIN_PATH)) {
        ("POST", Some("")) => return cloud.sessions.log_in(world, request, Role::Tenant),
        ("POST", Some("/provider")) => {
            return cloud
                .sessions
                .log_in(world, request, Role::SystemAdministrator);
        }
        _ => {}
    }

    let role = cloud.sessions.authenticate(world, request)?;
    let call = Call {
        request,
        role,
        version,
    };
    let document = match (method, path) {
        ("DELETE", "/api/session" | "/cloudapi/1.0.0/sessions/current") => {
            cloud.sessions.log_out(request);
            return Ok(Response::empty(204));
        }
        ("GET", "/api/session") => render::session(world, role),
        ("GET", "/api/org") => render::org_list(world),
        ("GET", "/api/query") => query::answer(cloud, &call)?,
        ("GET", _) if path.starts_with("/cloudapi/") => {
            return Ok(Response::json(200, &query::policies(world, &call, path)?));
        }
        _ => {
            let (kind, id, below) = Kind::locate(path).ok_or_else(Error::not_found)?;
            if method != "GET" {
                return write(cloud, &call, (kind, id, below), fate);
            }
            render::document(cloud, kind, id, below)?
        }
    };
    Ok(call.reply(200, document))
}

fn write(
    cloud: &mut Cloud,
    call: &Call,
    (kind, id, below): (Kind, Uuid, &str),
    fate: Option<TaskFate>,
) -> Result<Response> {
    if cloud.world.read_only {
        return Err(Error::forbidden());
    }
    if (kind, below) == (Kind::Task, "action/cancel") {
        let task = cloud.task(id)?;
        require(task.is_running(), "The task has already finished.")?;
        task.cancel.cancel();
        return Ok(Response::empty(204));
    }
    let job = api::job(cloud, call, kind, id, below)?;
    let task = cloud.start(job, fate)?;
    let answers_with_entity = kind == Kind::Vdc
        && matches!(
            below,
            "disk" | "action/composeVApp" | "action/instantiateVAppTemplate"
        );
    Ok(if answers_with_entity {
        call.reply(
            201,
            render::document(cloud, task.owner.kind, task.owner.id, "")?,
        )
    } else {
        call.reply(202, render::task(&cloud.world, &task))
    })
}

fn xml_response(request: &Request, status: u16, document: Element, kind: String) -> Response {
    Response {
        body: document.into_document(&origin(request)).into(),
        ..Response::empty(status)
    }
    .with_header("content-type", kind)
}

fn origin(request: &Request) -> String {
    format!("https://{}", request.header("host").unwrap_or("localhost"))
}

fn accepted_version(request: &Request) -> Option<&str> {
    let mut parts = request.header("accept")?.split([';', ',']);
    parts.find_map(|part| part.trim().strip_prefix("version="))
}

fn request_id(request: &Request) -> String {
    let Some(given) = request.header("x-vmware-vcloud-client-request-id") else {
        return Uuid::new_v4().to_string();
    };
    let allowed = given
        .chars()
        .filter(|letter| letter.is_ascii_alphanumeric() || *letter == '-');
    format!(
        "{}-{}",
        allowed.take(REQUEST_ID_CHARS_MAX).collect::<String>(),
        Uuid::new_v4()
    )
}
