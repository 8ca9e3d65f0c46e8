//! Writes files, by speaking to `scp` on the server.

use crate::{Connection, Error};
use russh::{ChannelStream, client::Msg};
use std::io;
use std::path::{Path, PathBuf};
use tokio::fs::{self, File};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

/// Deeper than this, symbolic links form a loop.
const DEPTH_MAX: usize = 32;
const COMPLAINT_BYTES_MAX: u64 = 4096;

/// Files and folders to send, in the order of the protocol.
///
/// One file becomes the destination, or goes into it if that is a folder. So does one folder.
pub struct Upload {
    parts: Vec<Part>,
    options: &'static str,
}

enum Part {
    Bytes {
        name: String,
        mode: u32,
        bytes: Vec<u8>,
    },
    File {
        name: String,
        path: PathBuf,
    },
    EnterFolder {
        name: String,
    },
    LeaveFolder,
}

impl Upload {
    /// A file that exists keeps its mode. A new one gets 0644, less the umask.
    pub fn bytes(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        Self::one(name, bytes, 0o644, "-t")
    }

    /// Only its owner may read and run it.
    pub fn script(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        Self::one(name, bytes, 0o700, "-pt")
    }

    /// A file, or a folder with all that it holds. Symbolic links are followed.
    pub async fn path(path: &Path) -> Result<Self, Error> {
        Self::tree(vec![path.to_owned()], "-rt").await
    }

    /// All that a folder holds. The destination must be a folder.
    pub async fn contents(folder: &Path) -> Result<Self, Error> {
        Self::tree(entries(folder).await?, "-rdt").await
    }

    fn one(name: &str, bytes: Vec<u8>, mode: u32, options: &'static str) -> Result<Self, Error> {
        let name = file_name(Path::new(name))?;
        let parts = vec![Part::Bytes { name, mode, bytes }];
        Ok(Self { parts, options })
    }

    async fn tree(roots: Vec<PathBuf>, options: &'static str) -> Result<Self, Error> {
        let (mut parts, mut open) = (Vec::new(), vec![roots]);
        while let Some(siblings) = open.last_mut() {
            let Some(path) = siblings.pop() else {
                open.pop();
                parts.extend(open.last().map(|_| Part::LeaveFolder));
                continue;
            };
            let name = file_name(&path)?;
            let metadata = fs::metadata(&path).await;
            let metadata = metadata.map_err(|error| unreadable(&path, error))?;
            if metadata.is_file() {
                parts.push(Part::File { name, path });
            } else if !metadata.is_dir() {
                return Err(unreadable(&path, "it is neither a file nor a folder"));
            } else if open.len() > DEPTH_MAX {
                let cause = format!("it is more than {DEPTH_MAX} folders deep");
                return Err(unreadable(&path, cause));
            } else {
                parts.push(Part::EnterFolder { name });
                open.push(entries(&path).await?);
            }
        }
        Ok(Self { parts, options })
    }
}

impl Connection {
    /// Harmless if repeated. A file is written in place, so one that fails may be left cut short.
    pub async fn upload(&self, upload: &Upload, destination: &str) -> Result<(), Error> {
        let command = format!(
            "scp {} {}",
            upload.options,
            self.shell.quote_path(destination)?
        );
        let channel = self.session.channel_open_session().await?;
        channel.exec(false, command).await?;
        let mut receiver = Receiver(BufReader::new(channel.into_stream()));
        receiver.acknowledgement().await.map_err(|error| {
            Error::NotStarted(match error.kind() {
                io::ErrorKind::UnexpectedEof => "`scp` does not start on the server".to_owned(),
                _ => error.to_string(),
            })
        })?;
        for part in &upload.parts {
            let sent = receiver.send(part).await;
            sent.map_err(|error| Error::Upload(error.to_string()))?;
        }
        // Every part has been acknowledged.
        let _ = receiver.0.shutdown().await;
        Ok(())
    }
}

struct Receiver(BufReader<ChannelStream<Msg>>);

impl Receiver {
    async fn send(&mut self, part: &Part) -> io::Result<()> {
        match part {
            Part::Bytes { name, mode, bytes } => {
                self.file(name, *mode, bytes.len() as u64, &bytes[..]).await
            }
            Part::File { name, path } => {
                let file = File::open(path).await;
                let file = file.map_err(|error| io::Error::other(unreadable(path, error)))?;
                let size = file.metadata().await?.len();
                self.file(name, 0o644, size, file).await
            }
            Part::EnterFolder { name } => self.say(&format!("D0755 0 {name}\n")).await,
            Part::LeaveFolder => self.say("E\n").await,
        }
    }

    async fn file(
        &mut self,
        name: &str,
        mode: u32,
        size: u64,
        content: impl AsyncRead + Unpin,
    ) -> io::Result<()> {
        self.say(&format!("C{mode:04o} {size} {name}\n")).await?;
        if tokio::io::copy(&mut content.take(size), &mut self.0).await? < size {
            return Err(io::Error::other(format!(
                "`{name}` shrank while it was sent"
            )));
        }
        self.say("\0").await
    }

    async fn say(&mut self, text: &str) -> io::Result<()> {
        self.0.write_all(text.as_bytes()).await?;
        self.0.flush().await?;
        self.acknowledgement().await
    }

    /// A zero byte, or else a line that says what is wrong.
    async fn acknowledgement(&mut self) -> io::Result<()> {
        let mut line = vec![self.0.read_u8().await?];
        if line == [0] {
            return Ok(());
        }
        let mut rest = (&mut self.0).take(COMPLAINT_BYTES_MAX);
        rest.read_until(b'\n', &mut line).await?;
        let complaint = String::from_utf8_lossy(&line).replace(char::is_control, "");
        Err(io::Error::other(format!("the server says: {complaint}")))
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("`{}` cannot be sent: {cause}", path.display()))
}

fn file_name(path: &Path) -> Result<String, Error> {
    let name = path.file_name().and_then(|name| name.to_str());
    let name = name.filter(|name| !name.contains('\n')).map(str::to_owned);
    name.ok_or_else(|| unreadable(path, "it needs a name of one line, in UTF-8"))
}

async fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let failed = |error| unreadable(folder, error);
    let (mut listing, mut paths) = (fs::read_dir(folder).await.map_err(failed)?, Vec::new());
    while let Some(entry) = listing.next_entry().await.map_err(failed)? {
        paths.push(entry.path());
    }
    Ok(paths)
}
