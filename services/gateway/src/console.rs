//! The web console's files. They hold no data, so they are served to anyone.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($name:literal, $content_type:expr) => {
        (
            concat!("/console/", $name),
            $content_type,
            include_str!(concat!("../console/", $name)),
        )
    };
}

/// The path, content type and text of each.
const FILES: &[(&str, &str, &str)] = &[
    ("/", HTML, include_str!("../console/index.html")),
    asset!("console.css", "text/css; charset=utf-8"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("api.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("overview.js", SCRIPT),
    asset!("parts.js", SCRIPT),
    asset!("place.js", SCRIPT),
    asset!("plan.js", SCRIPT),
    asset!("run.js", SCRIPT),
    asset!("shell.js", SCRIPT),
    asset!("stack.js", SCRIPT),
    asset!("timeline.js", SCRIPT),
    asset!("words.js", SCRIPT),
];

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES
        .iter()
        .fold(Router::new(), |router, &(path, content_type, text)| {
            router.route(path, get(([(CONTENT_TYPE, content_type)], text)))
        })
}
