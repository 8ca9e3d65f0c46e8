use crate::{Key, KeyFileError, OpenError, ParseError, PublicKey};
use std::{fs, os::unix::fs::PermissionsExt, thread};

#[test]
fn only_the_same_key_and_purpose_open_a_seal() {
    let key = Key::generate();
    let sealed = key.seal("frame", b"hunter2");
    assert_eq!(key.open("frame", &sealed).unwrap(), b"hunter2");
    assert_ne!(sealed, key.seal("frame", b"hunter2"));
    assert_eq!(key.open("ticket", &sealed), Err(OpenError));
    assert_eq!(Key::generate().open("frame", &sealed), Err(OpenError));
}

#[test]
fn an_altered_or_cut_seal_does_not_open() {
    let key = Key::generate();
    let sealed = key.seal("frame", b"hunter2");
    for index in 0..sealed.len() {
        let mut altered = sealed.clone();
        altered[index] ^= 1;
        assert_eq!(key.open("frame", &altered), Err(OpenError));
        assert_eq!(key.open("frame", &sealed[..index]), Err(OpenError));
    }
}

#[test]
fn a_public_seal_never_passes_for_a_secret_one() {
    let key = Key::generate();
    let public = PublicKey::parse(&key.public().to_string()).unwrap();
    let sealed = public.seal("call", b"plan");
    assert_eq!(key.open_public("call", &sealed).unwrap(), b"plan");
    assert_eq!(key.open("call", &sealed), Err(OpenError));
    assert_eq!(key.open_public("job", &sealed), Err(OpenError));
    assert_eq!(key.open_public("call", &sealed[..9]), Err(OpenError));
    assert_eq!(Key::generate().open_public("call", &sealed), Err(OpenError));
}

#[test]
fn key_text_survives_editors_and_is_never_shown() {
    let key = Key::generate();
    let saved = format!("\u{feff}{}\r\n", key.expose());
    assert_eq!(Key::parse(&saved).unwrap().id(), key.id());
    assert_eq!(format!("{key:?}"), format!("Key({})", key.public().id()));
    assert_eq!(Key::parse("hunter2").unwrap_err(), ParseError::NotAKey);
    let public = key.public().to_string();
    assert_eq!(
        Key::parse(&public).unwrap_err(),
        ParseError::PublicForSecret
    );
    assert_eq!(
        PublicKey::parse(&key.expose()),
        Err(ParseError::NotAPublicKey)
    );
}

#[test]
fn racing_first_uses_share_one_private_key_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("underpin/key");
    let ids: Vec<String> = thread::scope(|scope| {
        let racers = [(); 8].map(|()| scope.spawn(|| Key::load_or_create(&path).unwrap().id()));
        racers.map(|racer| racer.join().unwrap()).into()
    });
    assert_eq!(ids, vec![Key::load(&path).unwrap().unwrap().id(); 8]);
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[test]
fn a_damaged_key_file_is_not_replaced() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Key::load_or_create(file.path()).unwrap_err();
    assert!(matches!(error, KeyFileError::Invalid { .. }), "{error}");
    assert_eq!(fs::read(file.path()).unwrap(), b"");
}
