use std::fs;

use tempfile::TempDir;

use super::*;

const TOFU: &str = "registry.opentofu.org/acme/lab";
const TERRAFORM: &str = "registry.terraform.io/acme/lab";

struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Returns the package's checksum.
    fn put(&self, folder: &str, source: &str, version: &str) -> String {
        let package = format!("{folder}/{source}/{version}/{}", platform());
        self.write(&format!("{package}/terraform-provider-lab_v1"), &package);
        folder_checksum(&self.0.path().join(package)).unwrap()
    }

    /// The folder that it is found in and its version, or why it is not.
    fn find(&self, constraints: &str, locked: Option<&str>, hashes: &[&str]) -> String {
        let root = self.0.path().to_owned();
        let variables = [("HOME", "home"), ("XDG_DATA_DIRS", "shared")];
        let environment = variables.map(|(name, it)| (name.to_owned(), root.join(it).into()));
        let machine = Machine {
            root,
            environment: environment.into(),
        };
        let wanted = Wanted {
            source: "acme/lab".to_owned(),
            constraints: constraints.to_owned(),
            locked: locked.map(|it| it.parse().unwrap()),
            hashes: hashes.iter().map(ToString::to_string).collect(),
        };
        let told = match find(&machine, &wanted) {
            Ok(Found { binary, version }) => {
                format!("{} {version}", binary.ancestors().nth(6).unwrap().display())
            }
            Err(error) => error.to_string(),
        };
        told.replace(&format!("{}/", machine.root.display()), "")
    }
}

#[test]
fn the_newest_version_that_fits_is_taken_from_the_nearest_place() {
    let desk = Desk::new();
    desk.write("home/.terraformrc", "plugin_cache_dir = \"$HOME/cache\"");
    desk.put(INSTALLED, TERRAFORM, "1.2.0");
    desk.put(INSTALLED, TOFU, "1.10.0");
    desk.put(INSTALLED, TOFU, "1.11.0-rc1");
    desk.put(INSTALLED, "example.org/acme/lab", "9.0.0");
    desk.put("home/.terraform.d/plugins", TERRAFORM, "2.0.0");
    desk.put("home/cache", TOFU, "3.0.0");
    desk.write(&format!("{INSTALLED}/{TOFU}/4.0.0/plan9_mips/a"), "");
    for (constraints, locked, expected) in [
        ("", None, ".terraform/providers 1.10.0"),
        ("< 1.10", None, ".terraform/providers 1.2.0"),
        ("", Some("1.2.0"), ".terraform/providers 1.2.0"),
        ("1.11.0-rc1", None, ".terraform/providers 1.11.0-rc1"),
        (">= 2", None, "home/.terraform.d/plugins 2.0.0"),
        (">= 3", None, "home/cache 3.0.0"),
    ] {
        assert_eq!(desk.find(constraints, locked, &[]), expected);
    }
    assert!(desk.find(">= 4", None, &[]).contains("not installed"));
}

#[test]
fn only_a_package_that_the_lock_file_vouches_for_is_found() {
    let desk = Desk::new();
    desk.put(INSTALLED, TOFU, "1.0.0");
    let locked = desk.put(INSTALLED, TERRAFORM, "1.0.0");
    let find = |hashes| desk.find("", Some("1.0.0"), hashes);
    let hashes = ["zh:00", &locked];
    assert_eq!(find(&hashes), ".terraform/providers 1.0.0");
    assert!(find(&hashes[..1]).contains("none of the checksums"));
    assert!(desk.find("", None, &hashes).contains("rule out"));
    desk.write(
        &format!("{INSTALLED}/{TERRAFORM}/1.0.0/{}/a/b", platform()),
        "",
    );
    assert!(find(&hashes).contains("none of the checksums"));
}

#[test]
fn the_cli_configuration_chooses_the_mirrors() {
    let desk = Desk::new();
    desk.put("terraform.d/plugins", TOFU, "3.0.0");
    desk.put("mirror", TOFU, "1.0.0");
    let archive = format!("terraform-provider-lab_1.0.0_{}.zip", platform());
    desk.write(&format!("packed/{TOFU}/{archive}"), "");
    let mirror = |more| format!("filesystem_mirror {{\r\n path = \"mirror\"\r\n {more} }}");
    let overriding = |name| format!("dev_overrides {{ \"{name}\" = \"/a\" }} {}", mirror(""));
    for (methods, expected) in [
        (mirror("/* all */ # of them\n"), "mirror 1.0.0"),
        (
            mirror(r#"include = ["registry.terraform.io/Acme/*",]"#),
            "mirror 1.0.0",
        ),
        (mirror(r#"include = ["example.org/*/*"]"#), "not installed"),
        (mirror(r#"exclude = ["a/b", "*/*"]"#), "not installed"),
        (mirror(r#"exclude = ["lab"]"#), "not a valid pattern"),
        (mirror("include = = secret"), "line 5 is not valid"),
        (overriding("acme/other"), "mirror 1.0.0"),
        (overriding("acme/lab"), "`dev_overrides` in home/.tofurc"),
        (
            r#"filesystem_mirror { path = "packed" }"#.to_owned(),
            "still packed",
        ),
    ] {
        let login = "\u{feff}credentials \"example.org\" { token = \"a#//secret\" }";
        let text = format!("{login}\r\nprovider_installation {{\r\n{methods}\r\n}}");
        desk.write("home/.tofurc", &text);
        let told = desk.find("", None, &[]);
        assert!(
            told.contains(expected) && !told.contains("secret"),
            "{told}"
        );
    }
    let json = r#"{"provider_installation": [{"filesystem_mirror": [{"path": "mirror"}]}]}"#;
    desk.write("home/.tofurc", json);
    assert_eq!(desk.find("", None, &[]), "mirror 1.0.0");
}

#[test]
fn a_source_cannot_lead_out_of_a_folder() {
    assert!("../../lab".parse::<Name>().is_err());
}
