//! An OpenSSH server and an agent of a test's own.

use std::fs::{self, File, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;
use tokio::{net::TcpListener, task::JoinHandle};

use crate::support::{Process, RUNTIME, setting};

pub(super) const PASSWORD: &str = "correct horse";
const PASSWORD_HASH: &str = "$6$underpin$vCfvzU3al2z78PsVKpY57Hsd3cELO6omjkHxBfbjFXN0XEuXty01h4s8Ah6HoxNGwyhSphAxIsbZBIf8RT0ur1";
const NOBODY: u32 = 65534;

/// The server sees accounts, logs and a `/run` of its own, and changes none of this machine's.
const ISOLATED: &str = r#"set -e
mount -t tmpfs -o mode=755 none /run && mkdir -m 755 /run/sshd
mount -t tmpfs none /var/log
mount --bind passwd /etc/passwd
mount --bind shadow /etc/shadow
exec "$0" -i -e -f "$PWD/config""#;

/// It has one user, `guest`, who may log in with `key`, a certificate from `authority` or the password.
pub(super) struct Sshd {
    pub(super) port: u16,
    folder: TempDir,
    connections: Arc<AtomicUsize>,
    listener: JoinHandle<()>,
}

impl Sshd {
    /// `options` are lines of its configuration, and take precedence.
    pub(super) fn start(options: &str) -> Self {
        // The user must be able to reach it, wherever TMPDIR is.
        let folder = TempDir::new_in("/tmp").unwrap();
        let root = folder.path().to_owned();
        fs::set_permissions(&root, Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(root.join("home")).unwrap();
        chown(root.join("home"), Some(NOBODY), Some(NOBODY)).expect("this test needs root");
        for (name, kind) in [
            ("host", "ed25519"),
            ("host_ecdsa", "ecdsa"),
            ("key", "ed25519"),
            ("authority", "ed25519"),
        ] {
            keygen(&root, &format!("-t {kind} -f {name}"));
        }
        keygen(&root, "-s authority -h -I host -n 127.0.0.1 host.pub");
        let write = |name, text: String| {
            fs::write(root.join(name), text).unwrap();
            fs::set_permissions(root.join(name), Permissions::from_mode(0o644)).unwrap();
        };
        write(
            "authorized",
            fs::read_to_string(root.join("key.pub")).unwrap(),
        );
        let at = root.display();
        write(
            "passwd",
            format!(
                "root:x:0:0::/:/bin/false\nsshd:x:100:{NOBODY}::/run/sshd:/bin/false\nguest:x:{NOBODY}:{NOBODY}::{at}/home:/bin/sh\n"
            ),
        );
        write("shadow", format!("guest:{PASSWORD_HASH}:19000::::::\n"));
        write(
            "config",
            options.replace("%folder", &at.to_string())
                + &format!(
                    "
            HostKey {at}/host
            HostKey {at}/host_ecdsa
            AuthorizedKeysFile {at}/authorized
            TrustedUserCAKeys {at}/authority.pub
            PermitOpen 127.0.0.1:*
            PermitRootLogin no
            StrictModes no
            UsePAM no
            LoginGraceTime 0\n"
                ),
        );
        let socket = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let connections = Arc::<AtomicUsize>::default();
        Self {
            port: socket.local_addr().unwrap().port(),
            listener: RUNTIME.spawn(serve(
                socket,
                setting("UNDERPIN_TEST_SSHD"),
                root,
                connections.clone(),
            )),
            folder,
            connections,
        }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    #[track_caller]
    pub(super) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// An expression for the contents of one of its files.
    pub(super) fn file(&self, name: &str) -> String {
        format!("file({:?})", self.path(name))
    }

    pub(super) fn keygen(&self, arguments: &str) {
        keygen(self.folder.path(), arguments);
    }

    pub(super) fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// An agent at `agent.socket` that holds these keys, in this order.
    pub(super) fn agent(&self, keys: &[&str]) -> Process {
        let socket = self.path("agent.socket");
        let mut command = Command::new("ssh-agent");
        let mut agent = Process::spawn(command.arg("-Da").arg(&socket), self.folder.path());
        agent.wait_for_text("Agent pid");
        let mut add = Command::new("ssh-add");
        add.env("SSH_AUTH_SOCK", socket).current_dir(&self.folder);
        Process::spawn(add.args(keys), self.folder.path())
            .finish()
            .exits(0);
        agent
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.listener.abort();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.path("log")).unwrap_or_default();
            eprintln!("--- sshd on port {}\n{log}", self.port);
        }
    }
}

/// Starts a server for each connection, as inetd would, so that the port is never let go of.
async fn serve(socket: TcpListener, sshd: String, root: PathBuf, connections: Arc<AtomicUsize>) {
    let mut servers = Vec::new();
    while let Ok((stream, _)) = socket.accept().await {
        connections.fetch_add(1, Ordering::SeqCst);
        let stream = stream.into_std().unwrap();
        stream.set_nonblocking(false).unwrap();
        let stream = OwnedFd::from(stream);
        let log = File::options()
            .create(true)
            .append(true)
            .open(root.join("log"));
        let mut command = tokio::process::Command::new("unshare");
        command.args(["--mount", "sh", "-c", ISOLATED, &sshd]);
        command.stdin(stream.try_clone().unwrap()).stdout(stream);
        command.stderr(log.unwrap()).current_dir(&root);
        servers.push(command.kill_on_drop(true).spawn().unwrap());
    }
}

fn keygen(folder: &Path, arguments: &str) {
    let mut command = Command::new("ssh-keygen");
    command.args(["-N", ""]).args(arguments.split(' '));
    Process::spawn(command.current_dir(folder), folder)
        .finish()
        .exits(0);
}
