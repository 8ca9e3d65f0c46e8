//! A followed branch, in a repository that git serves over HTTP.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::*;
use crate::support::RUNTIME;

const TOKEN: &str = "reader:hunter2";

struct Repository {
    folder: TempDir,
    url: String,
    server: JoinHandle<()>,
}

impl Repository {
    fn serve() -> Self {
        let folder = TempDir::new().unwrap();
        git(folder.path(), "init --initial-branch=main", b"");
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/infra.git", listener.local_addr().unwrap());
        let root = folder.path().to_owned();
        let routes = axum::Router::new().fallback(async move |method, headers, body| {
            let answer = move || upload_pack(&root, &method, &headers, &body);
            tokio::task::spawn_blocking(answer).await.unwrap()
        });
        let server = RUNTIME.spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self {
            folder,
            url,
            server,
        }
    }

    /// Its folder exists.
    fn path(&self, relative: &str) -> PathBuf {
        let path = self.folder.path().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn commit(&self, relative: &str, text: &str) -> String {
        fs::write(self.path(relative), text).unwrap();
        let git = |arguments| git(self.folder.path(), arguments, b"");
        git("add --all");
        git("-c user.name=test -c user.email=test@example.org commit --message=Change");
        String::from_utf8(git("rev-parse HEAD"))
            .unwrap()
            .trim()
            .to_owned()
    }
}

impl Drop for Repository {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn git(folder: &Path, arguments: &str, input: &[u8]) -> Vec<u8> {
    let mut command = Command::new("git");
    command.args(arguments.split(' ')).current_dir(folder);
    command
        .env_clear()
        .env("PATH", crate::support::setting("PATH"));
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Write::write_all(&mut child.stdin.take().unwrap(), input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success() || arguments.starts_with("upload-pack"),
        "git {arguments}"
    );
    output.stdout
}

/// Git's smart HTTP protocol, for those who bring the token.
fn upload_pack(
    root: &Path,
    method: &Method,
    headers: &HeaderMap,
    body: &Bytes,
) -> (StatusCode, [(&'static str, &'static str); 1], Vec<u8>) {
    let login = format!("Basic {}", BASE64_STANDARD.encode(TOKEN));
    if headers
        .get("authorization")
        .is_none_or(|sent| *sent != login)
    {
        return (
            StatusCode::UNAUTHORIZED,
            [("www-authenticate", "Basic")],
            Vec::new(),
        );
    }
    let (kind, reply) = if method == Method::GET {
        let references = git(root, "upload-pack --stateless-rpc --advertise-refs .", b"");
        let reply = [&b"001e# service=git-upload-pack\n0000"[..], &references].concat();
        ("application/x-git-upload-pack-advertisement", reply)
    } else {
        let reply = git(root, "upload-pack --stateless-rpc .", body);
        ("application/x-git-upload-pack-result", reply)
    };
    (StatusCode::OK, [("content-type", kind)], reply)
}

#[test]
#[ignore = "needs nats-server and git"]
fn each_commit_of_a_followed_branch_starts_one_run() {
    let (scene, mut gateway) = start("");
    gateway.add_replica();
    let repository = Repository::serve();
    let triggers = applying("github", "variables = { note = event.after }");
    fs::write(repository.path("stacks/web/underpin.hcl"), &triggers).unwrap();
    fs::copy(scene.path("main.tf"), repository.path("shared/main.tf")).unwrap();
    symlink(
        "../../shared/main.tf",
        repository.path("stacks/web/main.tf"),
    )
    .unwrap();
    symlink("../../shared/roles", repository.path("stacks/web/roles")).unwrap();
    symlink("..", repository.path("shared/loop")).unwrap();
    let first = repository.commit("shared/roles/web.txt", "first");

    let follow = format!("stack follow {} -folder stacks/web", repository.url);
    scene.run(&follow).exits(1).says("needs a token");
    let scene = scene.with("UNDERPIN_GIT_TOKEN", TOKEN);
    let follow = |flags: &str| scene.run(&format!("{follow} {flags}"));
    follow("-branch gone").exits(1).says("refs/heads/gone");
    follow("-poll 86400").exits(0);
    wait_for_output(&gateway, "note", &format!("\"{first}\""));

    // The forge's word is enough to fetch, and the commit is what the branch says it is.
    let second = repository.commit("shared/roles/web.txt", "second");
    let secret = scene.secret("github");
    let tell = |id| push(&gateway, "github", &secret, "main", id);
    assert_eq!(answer(tell("1")).0, 202);
    wait_for_output(&gateway, "note", &format!("\"{second}\""));
    assert_eq!(answer(tell("2")).0, 202);

    repository.commit(
        "stacks/web/underpin.hcl",
        &triggers.replace("apply", "aply"),
    );
    assert_refused(tell("3"), 422, "underpin.hcl:3");
    assert!(gateway.get(STACK).to_string().contains("cannot be `aply`"));
    repository.commit("stacks/web/underpin.hcl", &triggers);
    assert_eq!(answer(tell("4")).0, 202);
    wait_until("the third run commits", || {
        let runs = list(&gateway, "runs");
        runs.len() == 3 && runs[0]["status"] == "committed"
    });

    // Both replicas poll, and the forge says nothing.
    follow("-poll 1").exits(0);
    repository.commit("shared/roles/web.txt", "polled");
    wait_for_output(&gateway, "role", "\"polled\"");
    let plans = list(&gateway, "plans");
    assert!(
        plans.len() == 4 && plans.iter().all(|plan| plan["events"] == 1),
        "{plans:?}"
    );
    assert!(!(gateway.get(STACK).to_string() + &gateway.log(0)).contains("hunter2"));

    // This file is on the gateway's disk, but not in the repository.
    let link = repository.path("shared/roles/web.txt");
    fs::remove_file(&link).unwrap();
    symlink(scene.path("roles/db.txt"), link).unwrap();
    repository.commit("README", "");
    wait_until("the plan fails", || {
        list(&gateway, "plans")[0]["status"] == "failed"
    });
    let plan = gateway.get(&format!(
        "{STACK}/plans/{}",
        list(&gateway, "plans")[0]["id"]
    ));
    assert!(
        plan.to_string()
            .contains("was not taken from the repository"),
        "{plan}"
    );
}
