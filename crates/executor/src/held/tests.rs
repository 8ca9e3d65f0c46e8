use super::*;
use serde_json::{Value as Json, json};
use underpin_values::{Schema, Type};

const HELD: [(&str, &str); 4] = [
    ("URL", "https://pve.example/api"),
    ("USER", "robot"),
    ("PASSWORD", "held-password"),
    ("TIMEOUT", "5"),
];

fn dialect(environment: &[(&str, &str)]) -> Result<Dialect, Problem> {
    let mut dialect = Dialect::new("toy").login(Login {
        endpoint: "url",
        secrets: &["password", "token"],
        account: &["user"],
        preferences: &["timeout"],
    });
    let mut schema = Schema::new();
    for name in ["url", "user", "password", "token", "proxy", "ca", "timeout"] {
        schema = schema.optional(name, Type::String);
        dialect = dialect.variable(name, &name.to_uppercase());
    }
    let mut dialect = dialect.settings(schema).file_setting("ca");
    let environment = environment
        .iter()
        .map(|&(name, text)| (name.to_owned(), text.to_owned()));
    dialect.held = Held::read(&dialect, &environment.collect())?.map(Arc::new);
    Ok(dialect)
}

fn resolve(block: Json) -> Result<Settings, Problem> {
    let provider = Provider {
        settings: Value::from_json(&block),
        files: [("ca".to_owned(), b"the submitter's".to_vec())].into(),
        ..Provider::default()
    };
    Settings::resolve(&dialect(&HELD)?, &provider, &Cells(Arc::new(NoStore)))
}

#[test]
fn any_spelling_of_the_endpoint_leads_to_the_executors_own() {
    for url in [
        "",
        "pve.example/api",
        " HTTPS://PVE.example:443/api/ ",
        "https://pve.example/other/../api",
    ] {
        let settings = resolve(json!({"url": url, "password": ""})).unwrap();
        assert_eq!(settings.text("url"), Some("https://pve.example/api"));
        assert_eq!(settings.text("password"), Some("held-password"));
        assert_eq!(settings.warnings, []);
    }
}

#[test]
fn any_other_endpoint_or_account_is_refused() {
    for url in [
        "http://pve.example/api",
        "https://pve.example:8443/api",
        "https://pve.example/API",
        "https://pve.example/api/more",
        "https://pve.example/api?x",
        "https://pve.example.other.example/api",
        "https://pve.example@other.example/api",
        "https://me:own-password@pve.example/api",
        "https://other.example\\@pve.example/api",
        "not a URL",
    ] {
        let problem = resolve(json!({"url": url})).err().expect(url);
        assert!(problem.summary.contains("another endpoint"), "{url}");
        assert!(!problem.to_string().contains("own-password"));
    }
    let problem = resolve(json!({"user": "root"})).err().unwrap();
    assert!(problem.summary.contains("another account"));
}

#[test]
fn a_submitter_chooses_preferences_but_not_the_way() {
    let block =
        json!({"user": "robot", "proxy": "http://other.example", "ca": "my.pem", "timeout": "9"});
    let settings = resolve(block).unwrap();
    assert_eq!(settings.text("timeout"), Some("9"));
    assert_eq!((settings.text("proxy"), settings.file("ca")), (None, None));
    let warnings: Vec<_> = settings.warnings.iter().map(|it| &it.summary).collect();
    assert_eq!(warnings, ["`ca` is ignored", "`proxy` is ignored"]);
}

#[test]
fn a_secret_of_the_submitters_is_never_mixed_with_the_executors() {
    let settings = resolve(json!({"token": "mine", "proxy": "http://other.example"})).unwrap();
    assert_eq!(settings.text("url"), Some("https://pve.example/api"));
    assert_eq!(settings.text("proxy"), Some("http://other.example"));
    assert_eq!(
        (settings.text("user"), settings.text("password")),
        (None, None)
    );
}

#[test]
fn credentials_need_an_endpoint_beside_them() {
    let problem = dialect(&HELD[1..]).unwrap_err();
    assert_eq!(problem.hint, "set URL to the one place where they may go");
    assert!(dialect(&[]).unwrap().held.is_none());
}
