//! The committed compose file as a project of its own, which is removed with all that it made.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::stand_ins;
use crate::support::process::{self, Output};
use crate::support::{Process, http_client, send, setting};

pub(crate) struct Compose {
    project: String,
    variables: BTreeMap<String, String>,
    folder: TempDir,
}

pub(crate) fn deploy_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy")
}

impl Compose {
    /// With the lab, and ports that Docker picks. Starts nothing.
    pub(crate) fn new() -> Self {
        let project = format!("underpin-test-{:016x}", rand::random::<u64>());
        let image = |name| format!("{project}-{name}");
        let variables = [
            ("COMPOSE_PROJECT_NAME", project.as_str()),
            ("COMPOSE_PROFILES", "lab"),
            // Leaves out `.env` and `compose.override.yaml`, which are a developer's own.
            ("COMPOSE_FILE", "compose.yaml"),
            ("COMPOSE_DISABLE_ENV_FILE", "true"),
            // BuildKit is a plug-in that may be missing.
            ("DOCKER_BUILDKIT", "0"),
            ("BUILD_IMAGE", &image("build")),
            ("RUNTIME_IMAGE", &image("runtime")),
            ("GATEWAY_IMAGE", &image("runtime")),
            ("NATS_IMAGE", &image("nats")),
            ("UNDERPIN_IMAGE", &image("underpin")),
            ("UNDERPIN_CREDENTIALS", "lab"),
            ("UNDERPIN_NATS_PORT", "0"),
            ("UNDERPIN_NATS_PORT_2", "0"),
            ("UNDERPIN_NATS_PORT_3", "0"),
            ("UNDERPIN_GATEWAY_PORT", "0"),
            ("UNDERPIN_LAB_PORT", "0"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let compose = Self {
            project,
            variables: variables.into(),
            folder: TempDir::new().unwrap(),
        };
        stand_ins::import(&compose.project, compose.folder.path());
        compose
    }

    pub(crate) fn with(mut self, variable: &str, value: &str) -> Self {
        self.variables.insert(variable.to_owned(), value.to_owned());
        self
    }

    /// A path in `$SCRATCH`.
    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    fn shell(&self, script: &str) -> Command {
        let is_for_docker =
            |name: &str| name.starts_with("DOCKER_") || name == "PATH" || name == "HOME";
        let inherited = std::env::vars().filter(|(name, _)| is_for_docker(name));
        let mut shell = Command::new("sh");
        shell.env_clear().envs(inherited).envs(&self.variables);
        shell
            .env("COMPOSE", setting("UNDERPIN_TEST_COMPOSE"))
            .env("SCRATCH", self.folder.path());
        shell.args([
            "-ec",
            &format!("compose() {{ \"$COMPOSE\" \"$@\"; }}; {script}"),
        ]);
        shell.current_dir(deploy_folder());
        shell
    }

    /// Runs shell commands that must succeed, in which `compose` is `docker compose` and `$SCRATCH` is a folder.
    #[track_caller]
    pub(crate) fn run(&self, script: &str) -> Output {
        Process::spawn(&mut self.shell(script), self.folder.path())
            .finish()
            .exits(0)
    }

    /// Starts everything, and fetches the clients' settings.
    #[track_caller]
    pub(crate) fn up(&self, flags: &str) {
        self.run(&format!("compose up --wait {flags}"));
        self.run(r#"compose cp setup:/var/lib/underpin/secrets/clients "$SCRATCH""#);
    }

    /// Where a container's port is published.
    #[track_caller]
    pub(crate) fn address(&self, service: &str, port: u16) -> String {
        let output = self.run(&format!("compose port {service} {port}"));
        output.stdout.trim().to_owned()
    }

    /// Runs the binary in a folder of Terraform files, as a client of this NATS server.
    #[track_caller]
    pub(crate) fn client(&self, server: &str, files: &Path, arguments: &str) -> Output {
        let mut command = process::underpin();
        command
            .args(arguments.split_whitespace())
            .current_dir(files);
        let secrets = self.folder.path().join("clients/client");
        command
            .env(
                "UNDERPIN_NATS_URL",
                format!("tls://{}", self.address(server, 4222)),
            )
            .env("UNDERPIN_NATS_CA", secrets.join("ca.pem"))
            .env("UNDERPIN_NATS_LOGIN_FILE", secrets.join("nats-login"))
            .env("UNDERPIN_PUBLIC_KEY_FILE", secrets.join("public-key"))
            .env("UNDERPIN_STACK", "test");
        Process::spawn(&mut command, self.folder.path()).finish()
    }

    /// What exists in the lab, once no task is running.
    pub(crate) fn lab(&self) -> underpin_lab::Snapshot {
        let lab = self.address("lab", 8000);
        let get = |path| -> Value { send(http_client().get(format!("http://{lab}/{path}"))) };
        get("settled");
        serde_json::from_value(get("snapshot")).unwrap()
    }
}

impl Drop for Compose {
    /// Checks nothing, since a second panic would hide the first.
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(logs) = self.shell("compose logs --no-color --tail 40").output()
        {
            eprintln!("--- containers\n{}", String::from_utf8_lossy(&logs.stdout));
        }
        let _ = self
            .shell("compose down --volumes --remove-orphans --timeout 0")
            .output();
        // The build's first stage has no name, but descends from the stand-in.
        let label = format!("label=stand-in={}", self.project);
        let images = ["underpin-gateway", "underpin", "runtime", "nats", "build"]
            .map(|name| format!("{}-{name}", self.project));
        let _ = Command::new("docker").arg("rmi").args(images).output();
        let _ = Command::new("docker")
            .args(["image", "prune", "--force", "--filter", &label])
            .output();
    }
}
