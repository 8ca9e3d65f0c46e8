//! Calls through the tunnel that the command line would never make.

use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Message, Role};
use underpin_bus::{CallError, FarEnd, Router, Socket, Tunnel};
use underpin_proto::{self as pb, answer::Kind as Answer, question::Kind as Question};

use super::{create_token, deployed};
use crate::support::{Gateway, RUNTIME};

/// Its files are one output.
struct Client(FarEnd);

impl Client {
    fn connect(gateway: &Gateway, token: &str) -> Self {
        let request = (gateway.request("GET", "/v1/tunnel").bearer_auth(token))
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key());
        let socket = RUNTIME.block_on(async {
            let connection = request.send().await.unwrap().upgrade().await.unwrap();
            WebSocketStream::from_raw_socket(connection, Role::Client, None).await
        });
        let socket = Socket::new(socket, |message: Message| Some(message.into_data()));
        let files = Router::new().on(|question: pb::Question| async {
            let kind = match question.kind.unwrap() {
                Question::ListDirectory(_) => Answer::Directory(pb::answer::Directory {
                    files: vec!["main.tf".into()],
                    directories: Vec::new(),
                }),
                Question::ReadFile(path) if path.ends_with("main.tf") => {
                    Answer::File(br#"output "one" { value = 1 }"#.into())
                }
                Question::Variables(_) => Answer::Variables(Default::default()),
                _ => Answer::Missing(true),
            };
            Ok(pb::Answer { kind: Some(kind) })
        });
        let (tunnel, far_end) = Tunnel::new();
        RUNTIME.spawn(tunnel.serve(socket, files));
        Self(far_end)
    }

    fn call<C: pb::Call>(&self, request: &C) -> Result<C::Reply, CallError> {
        RUNTIME.block_on(self.0.call(request))
    }

    #[track_caller]
    fn is_refused<C: pb::Call>(&self, request: &C, reason: &str) {
        match self.call(request).err() {
            Some(CallError::Refused(text)) => assert!(text.contains(reason), "{text}"),
            other => panic!("{} was not refused: {other:?}", C::NAME),
        }
    }
}

#[test]
#[ignore = "needs a NATS server"]
fn the_gateway_takes_no_client_at_its_word() {
    let (scene, gateway) = deployed();
    let [web, other, reader] = [
        "web -role=admin -stacks=web",
        "other -role=admin -stacks=other",
        "reader -role=read",
    ]
    .map(|arguments| Client::connect(&gateway, &create_token(&scene, arguments)));

    web.is_refused(&pb::MoveRequest::default(), "does not know the call");
    web.is_refused(&pb::GetCellsRequest::default(), "does not know the call");
    web.is_refused(&pb::HistoryRequest::default(), "name");
    let huge = pb::HistoryRequest {
        stack: "a".repeat(100_000),
    };
    assert_eq!(reader.call(&huge).err(), Some(CallError::Lost));

    let plan = web.call(&pb::PlanRequest {
        stack: "web".into(),
        ..Default::default()
    });
    let plan = plan.unwrap().plan.unwrap();
    let apply = |stack: &str| pb::ApplyRequest {
        stack: stack.into(),
        ticket: plan.ticket.clone(),
        hash: plan.hash.clone(),
        run: "0123456789".into(),
        started_by: "somebody else".into(),
        approved_by: "somebody else".into(),
        ..Default::default()
    };
    other.is_refused(&apply(""), "name");
    other.is_refused(&apply("web"), "is not for the stack");
    let verdict = other.call(&apply("other")).unwrap();
    assert!(verdict.diagnostics[0].summary.contains("another plan"));
    scene.run("run list").exits(0).says("no run yet");

    assert!(web.call(&apply("web")).unwrap().diagnostics.is_empty());
    (scene.run("run show").exits(0).says("by token web")).never_says("somebody else");
}
