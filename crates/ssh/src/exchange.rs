//! Runs a command whose input and output are data.

use crate::command::signal_name;
use crate::{Connection, Error, Exit};
use russh::ChannelMsg;

/// How a command ended, and what it printed, byte for byte.
#[derive(Clone, Debug)]
pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Connection {
    /// Feeds `input` to a command that has no terminal. Keeps at most `limit` bytes of each stream.
    pub async fn exchange(
        &self,
        command: &str,
        input: &[u8],
        limit: usize,
    ) -> Result<Output, Error> {
        let channel = self.session.channel_open_session().await?;
        if self.forwards_agent {
            channel.agent_forward(false).await?;
        }
        channel.exec(true, command).await?;
        let (mut reader, writer) = channel.split();
        let feed = async {
            // A command may end without reading, and then its status says why.
            if writer.data(input).await.is_ok() {
                let _ = writer.eof().await;
            }
            std::future::pending().await
        };
        let listen = async {
            let (mut exit, mut stdout, mut stderr) = (None, Vec::new(), Vec::new());
            let keep = |stream: &mut Vec<u8>, data: &[u8]| {
                stream.extend(data.iter().take(limit - stream.len()));
            };
            while let Some(message) = reader.wait().await {
                match message {
                    ChannelMsg::Data { data } => keep(&mut stdout, &data),
                    ChannelMsg::ExtendedData { data, .. } => keep(&mut stderr, &data),
                    ChannelMsg::ExitStatus { exit_status } => {
                        exit = Some(Exit::Status(exit_status));
                    }
                    ChannelMsg::ExitSignal {
                        signal_name: signal,
                        ..
                    } => exit = Some(Exit::Signal(signal_name(signal))),
                    ChannelMsg::Failure => {
                        let cause = "the server refuses to run commands".to_owned();
                        return Err(Error::NotStarted(cause));
                    }
                    _ => {}
                }
            }
            Ok(Output {
                exit: exit.ok_or(Error::Lost)?,
                stdout,
                stderr,
            })
        };
        tokio::select! {
            output = listen => output,
            never = feed => never,
        }
    }
}
