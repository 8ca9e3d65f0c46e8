//! A NATS server on loopback, for one test.

use std::process::{Child, Command, Stdio};
use std::{env, fs, thread, time::Duration};
use tempfile::TempDir;

/// Small, so that a modest body needs many messages.
pub(crate) const MAX_PAYLOAD: usize = 16 << 10;

pub(crate) struct NatsServer {
    process: Child,
    folder: TempDir,
    pub(crate) address: String,
}

impl NatsServer {
    pub(crate) fn start(extra_config: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let config = format!("max_payload: {MAX_PAYLOAD}\n{extra_config}\n");
        fs::write(folder.path().join("nats.conf"), config).unwrap();
        let process = spawn(&folder);
        let mut server = Self {
            process,
            folder,
            address: String::new(),
        };
        server.await_listening();
        server
    }

    pub(crate) fn url(&self) -> String {
        format!("nats://{}", self.address)
    }

    fn await_listening(&mut self) {
        for _ in 0..30_000 {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            assert!(
                self.process.try_wait().unwrap().is_none(),
                "nats-server exited: {log}"
            );
            if log.contains("Server is ready") {
                let (_, rest) = log.split_once("client connections on ").unwrap();
                self.address = rest.lines().next().unwrap().to_owned();
                return;
            }
            thread::sleep(Duration::from_millis(10));
        }
        panic!("nats-server did not start");
    }
}

fn spawn(folder: &TempDir) -> Child {
    let binary =
        env::var_os("UNDERPIN_TEST_NATS_SERVER").expect("UNDERPIN_TEST_NATS_SERVER is set");
    Command::new(binary)
        .args(["-a", "127.0.0.1", "-p", "-1", "-js"])
        .arg("-sd")
        .arg(folder.path())
        .arg("-c")
        .arg(folder.path().join("nats.conf"))
        .arg("-l")
        .arg(folder.path().join("log"))
        .stdin(Stdio::null())
        .spawn()
        .unwrap()
}

impl Drop for NatsServer {
    fn drop(&mut self) {
        let _already_gone = self.process.kill();
        let _reaped = self.process.wait();
    }
}
