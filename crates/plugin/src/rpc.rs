//! Calls to a provider's process.

use crate::Error;
use crate::messages::Printed;
use crate::process::Process;
use prost::Message;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;
use tokio::process::Command;
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

/// The schemas of the largest providers take tens of megabytes.
const MAX_MESSAGE_BYTES: usize = 256 << 20;
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    V5 = 5,
    V6 = 6,
}

#[derive(Clone, Copy)]
pub(crate) enum Method {
    Schemas,
    ValidateProvider,
    Configure,
    ValidateResource,
    ValidateData,
    Upgrade,
    Read,
    Plan,
    Apply,
    Import,
    ReadData,
    CallFunction,
    Interrupt,
}

impl Method {
    fn name(self, protocol: Protocol) -> &'static str {
        use Protocol::{V5, V6};
        match (self, protocol) {
            (Self::Schemas, V5) => "GetSchema",
            (Self::Schemas, V6) => "GetProviderSchema",
            (Self::ValidateProvider, V5) => "PrepareProviderConfig",
            (Self::ValidateProvider, V6) => "ValidateProviderConfig",
            (Self::Configure, V5) => "Configure",
            (Self::Configure, V6) => "ConfigureProvider",
            (Self::ValidateResource, V5) => "ValidateResourceTypeConfig",
            (Self::ValidateResource, V6) => "ValidateResourceConfig",
            (Self::ValidateData, V5) => "ValidateDataSourceConfig",
            (Self::ValidateData, V6) => "ValidateDataResourceConfig",
            (Self::Interrupt, V5) => "Stop",
            (Self::Interrupt, V6) => "StopProvider",
            (Self::Upgrade, _) => "UpgradeResourceState",
            (Self::Read, _) => "ReadResource",
            (Self::Plan, _) => "PlanResourceChange",
            (Self::Apply, _) => "ApplyResourceChange",
            (Self::Import, _) => "ImportResourceState",
            (Self::ReadData, _) => "ReadDataSource",
            (Self::CallFunction, _) => "CallFunction",
        }
    }
}

pub(crate) struct Connection {
    pub(crate) process: Process,
    pub(crate) protocol: Protocol,
    grpc: Grpc<Channel>,
}

impl Connection {
    pub(crate) async fn open(command: Command, patience: Duration) -> Result<Self, Error> {
        // It is removed as soon as we are connected: nobody else can connect, and a kill leaves nothing.
        let socket_folder = tempfile::Builder::new()
            .prefix("underpin-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(|error| Error::Start(format!("there is no place for its socket: {error}")))?;
        let (process, greeting) = Process::start(command, socket_folder.path(), patience).await?;
        let address = format!("unix://{}", greeting.socket);
        let channel = async { Endpoint::from_shared(address)?.connect().await };
        let channel = channel.await.map_err(|_| {
            let socket = &greeting.socket;
            Error::Start(format!("it does not listen on `{socket}`, as it announced"))
        })?;
        let connection = Self {
            process,
            protocol: greeting.protocol,
            grpc: Grpc::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES),
        };
        connection.drain_prints();
        Ok(connection)
    }

    /// There is no time limit, since providers have their own and users set them.
    pub(crate) async fn call<R: Message + Default + 'static>(
        &self,
        method: Method,
        request: impl Message + 'static,
    ) -> Result<R, Error> {
        let name = method.name(self.protocol);
        let path = format!("/tfplugin{}.Provider/{name}", self.protocol as u8);
        let status = match unary(self.grpc.clone(), &path, request).await {
            Ok(reply) => return Ok(reply),
            Err(status) => status,
        };
        // The connection breaks a moment before the process is seen to have ended.
        if status.code() != Code::Unimplemented
            && let Some(status) = self.process.await_exit().await
        {
            let output = self.process.output.text();
            return Err(Error::Crashed { status, output });
        }
        Err(Error::Broken(format!("{name}: {}", status.message())))
    }

    pub(crate) async fn close(&self) {
        let polite = async {
            // It exits in the middle of this call, which therefore fails.
            let _: Result<(), _> =
                unary(self.grpc.clone(), "/plugin.GRPCController/Shutdown", ()).await;
            self.process.await_exit().await
        };
        let _ = timeout(SHUTDOWN_PATIENCE, polite).await;
        self.process.kill().await;
    }

    /// Once it serves, what a provider and its children print comes over gRPC and not over its
    /// pipes, and it blocks if nobody takes it.
    fn drain_prints(&self) {
        let (grpc, mut stream) = (self.grpc.clone(), self.process.output.stream());
        tokio::spawn(async move {
            // Old providers have no such service.
            if let Ok(mut prints) = prints(grpc).await {
                while let Ok(Some(printed)) = prints.message().await {
                    stream.push(&printed.text);
                }
            }
        });
    }
}

async fn unary<R: Message + Default + 'static>(
    mut grpc: Grpc<Channel>,
    path: &str,
    request: impl Message + 'static,
) -> Result<R, Status> {
    grpc.ready().await.map_err(unavailable)?;
    let path = path.parse().map_err(unavailable)?;
    let reply = grpc.unary(Request::new(request), path, ProstCodec::default());
    Ok(reply.await?.into_inner())
}

async fn prints(mut grpc: Grpc<Channel>) -> Result<Streaming<Printed>, Status> {
    grpc.ready().await.map_err(unavailable)?;
    let path = ("/plugin.GRPCStdio/StreamStdio".parse()).map_err(unavailable)?;
    let reply = grpc.server_streaming(Request::new(()), path, ProstCodec::default());
    Ok(reply.await?.into_inner())
}

fn unavailable(error: impl ToString) -> Status {
    Status::unavailable(error.to_string())
}
