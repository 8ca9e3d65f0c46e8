//! `setup` by itself, and secrets that come from files. These need no server.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use underpin_seal::Key;

use super::fixture::setup;
use crate::support::{Process, process};

/// The text of every file. Each file and folder must be private.
fn contents(path: &Path) -> BTreeMap<PathBuf, String> {
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    if path.is_file() {
        return [(path.to_owned(), fs::read_to_string(path).unwrap())].into();
    }
    let entries = fs::read_dir(path).unwrap();
    entries
        .flat_map(|entry| contents(&entry.unwrap().path()))
        .collect()
}

#[test]
fn setup_changes_only_what_is_missing_or_asked_for() {
    let folder = TempDir::new().unwrap();
    let secrets = folder.path().join("secrets");
    setup(folder.path(), "-clients ci,laptop", "").exits(0);
    let first = contents(&secrets);
    assert!(!secrets.join("clients/ci/key").exists());

    fs::remove_file(secrets.join("planner/key")).unwrap();
    setup(folder.path(), "-clients ci,laptop", "").exits(0);
    assert!(contents(&secrets) == first);

    setup(folder.path(), "-clients ci -hosts nats.example.com", "").exits(0);
    let later = contents(&secrets);
    let changed = first
        .keys()
        .filter(|file| later.get(*file) != first.get(*file));
    let expected = [
        "clients/laptop/nats-login",
        "nats/hosts",
        "nats/server.pem",
        "nats/users.conf",
    ];
    assert!(changed.cloned().eq(expected.map(|file| secrets.join(file))));
    assert!(!later[&secrets.join("nats/users.conf")].contains("laptop"));

    for flags in [
        "-clients planner",
        "-clients a.>",
        "-hosts tls://nats:4222",
        "-replace-key",
        "-senders client",
        "-senders scaler=*",
        "-senders scaler=web/>",
        "-listeners chat=",
    ] {
        setup(folder.path(), flags, "").exits(1);
    }
    assert!(contents(&secrets) == later);
}

#[test]
fn setup_replaces_the_key_only_when_told_to() {
    let (folder, old, new) = (TempDir::new().unwrap(), Key::generate(), Key::generate());
    let held = |file| fs::read_to_string(folder.path().join("secrets").join(file)).unwrap();
    setup(folder.path(), "", &old.expose()).exits(0);
    setup(folder.path(), "", &new.expose())
        .exits(1)
        .says(&old.id());
    assert_eq!(held("ipam/key").trim(), old.expose());

    setup(folder.path(), "-replace-key", &new.expose()).exits(0);
    assert_eq!(held("ipam/key").trim(), new.expose());
    assert_eq!(
        held("clients/client/public-key").trim(),
        new.public().to_string()
    );
}

#[test]
fn a_secret_comes_from_a_file_however_it_was_saved() {
    let (folder, key) = (TempDir::new().unwrap(), Key::generate());
    let public_key = |text: &str, direct: &str| {
        fs::write(folder.path().join("key"), text).unwrap();
        let mut command = process::underpin();
        command.args(["key", "public"]).current_dir(&folder);
        command.envs([("UNDERPIN_KEY_FILE", "key"), ("UNDERPIN_KEY", direct)]);
        Process::spawn(&mut command, folder.path()).finish()
    };
    let secret = key.expose();
    for text in [secret.clone(), format!("\u{feff}{secret}\r\n\r\n")] {
        public_key(&text, "")
            .exits(0)
            .says(&key.public().to_string());
    }
    public_key("\n", "").exits(1).says("it is empty");
    public_key(&"k".repeat(70_000), "").exits(1).says("64 KiB");
    public_key(&secret, &secret)
        .exits(1)
        .says("both UNDERPIN_KEY and");
}
