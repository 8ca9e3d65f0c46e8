//! What the planner asks for beside the instances.

use std::sync::Arc;

use semver::Version;
use underpin_values::Path;

use super::harness::{Files, Lab, start};
use crate::*;

#[test]
fn addresses_read_back_as_they_are_written() {
    for text in [
        "lab_vm.a",
        "data.lab_vm.a[10]",
        r#"module.m["a.b\"$${c}\n"].module.n[0].lab_vm.é["]"]"#,
    ] {
        assert_eq!(text.parse::<InstanceAddress>().unwrap().to_string(), text);
    }
    for text in [
        "",
        "lab_vm",
        "module.m",
        "lab_vm.a.b",
        "lab_vm[0].a",
        "lab_vm.a[0][1]",
        "lab_vm.a[-1]",
        "lab_vm.a[b]",
        "data.lab_vm",
    ] {
        assert!(text.parse::<InstanceAddress>().is_err(), "{text}");
    }
    assert!("lab_vm.a[0]".parse::<ResourceAddress>().is_err());
    assert!("lab_vm.a[2]".parse::<InstanceAddress>().unwrap() < "lab_vm.a[10]".parse().unwrap());
    for text in [
        r#"module.m.provider["registry.terraform.io/acme/lab"].east"#,
        r#"provider["terraform.io/builtin/terraform"]"#,
        r#"provider["example.org/acme/lab"]"#,
    ] {
        assert_eq!(text.parse::<ProviderAddress>().unwrap().to_string(), text);
    }
}

fn requirement(constraint: &str, locked: &str) -> (ProviderRequirement, usize) {
    let fixture = format!(
        "terraform {{\nrequired_providers {{\nlab = {{ source = \"Acme/Lab\", version = \"{constraint}\" }}\n}}\n}}\n\
         #- .terraform.lock.hcl\nprovider \"registry.opentofu.org/acme/lab\" {{\nversion = \"{locked}\"\nhashes = []\n}}"
    );
    let configuration = Configuration::load(&Files::new(&fixture)).unwrap();
    (
        configuration.providers()[0].clone(),
        configuration.warnings().len(),
    )
}

#[test]
fn constraints_choose_versions() {
    let two = || Version::new(2, 0, 0)..Version::new(3, 0, 0);
    for (constraint, allowed, refused, allows_some_two) in [
        ("~> 2.9", "2.10.0", "3.0.0", true),
        ("~> 2.9.11", "2.9.14", "2.10.0", true),
        ("~> 3", "3.1.0", "4.0.0", false),
        ("> 2.9.11, != 2.9.12, <3", "2.9.13", "2.9.12", true),
        ("3.0.2-rc03", "3.0.2-rc03", "3.0.2", false),
        ("<= v1.5", "1.5.0", "1.5.1", false),
    ] {
        let (followed, warnings) = requirement(constraint, allowed);
        assert_eq!(
            (followed.source.as_str(), &followed.locked, warnings),
            ("acme/lab", &allowed.parse().ok(), 0),
            "{constraint}"
        );
        assert_eq!(followed.allows_any(two()), allows_some_two, "{constraint}");
        let (overruled, warnings) = requirement(constraint, refused);
        assert_eq!((overruled.locked, warnings), (None, 1), "{constraint}");
    }
}

#[test]
fn a_backend_and_a_protected_resource_are_located() {
    let fixture = "terraform {\nbackend \"s3\" {}\n}\nmodule \"m\" { source = \"./m\" }\n#- m/main.tf\n\
                   resource \"lab_vm\" \"a\" {\ncount = 0\nlifecycle { prevent_destroy = true }\n}\nresource \"lab_vm\" \"b\" {}";
    let configuration = Configuration::load(&Files::new(fixture)).unwrap();
    assert_eq!(
        configuration.backend().map(|(kind, at)| (kind, at.line)),
        Some(("s3", 2))
    );
    let protection = |address: &str| {
        configuration
            .prevents_destroy(&address.parse().unwrap())
            .map(|at| at.file)
    };
    assert_eq!(
        protection("module.m.lab_vm.a").as_deref(),
        Some("m/main.tf")
    );
    assert_eq!(
        (protection("module.m.lab_vm.b"), protection("lab_vm.a")),
        (None, None)
    );
}

#[test]
fn arguments_are_located_without_showing_secrets() {
    let fixture = "resource \"lab_vm\" \"a\" {\n  name = \"é\"\n  password = \"hunter2\"\n  disk { size = 1 }\n  disk {\n    size = 2\n  }\n}";
    let instance = start(Files::new(fixture)).unwrap().ready().remove(0);
    let place = |path: Path| {
        let at = instance.locate(&path);
        (at.line, at.source[at.start..at.end].to_owned())
    };
    assert_eq!(place(Path::attribute("name")), (2, "name = \"é\"".into()));
    assert_eq!(
        place(Path::attribute("disk").join(1).join("size")),
        (6, "size = 2".into())
    );
    assert_eq!(
        place(Path::attribute("disk").join(1).join("flag")),
        (5, "disk".into())
    );
    assert_eq!(
        place(Path::attribute("cores")),
        (1, "resource \"lab_vm\" \"a\"".into())
    );
    assert_eq!(instance.locate(&Path::attribute("password")).source, "");
}

#[test]
fn a_provider_that_no_resource_uses_is_evaluated() {
    fn sendable<T: Send + Sync>(value: T) -> T {
        value
    }
    let mut walk = sendable(start(Files::new("provider \"lab\" { url = upper(\"a\") }")).unwrap());
    let address = r#"provider["hashicorp/lab"]"#.parse().unwrap();
    assert!(walk.provider(&address).value.is_unknown());
    assert!(walk.ready().is_empty());
    assert_eq!(walk.provider(&address).value.get("url").as_str(), Some("A"));
}

#[test]
fn a_selector_contains_what_goes_on_from_it() {
    let address: InstanceAddress = "module.a[\"k\"].lab_vm.web[1]".parse().unwrap();
    for (text, contains) in [
        ("module.a", true),
        ("module.a[\"k\"]", true),
        ("module.a[\"k\"].lab_vm.web", true),
        ("module.a[\"k\"].lab_vm.web[1]", true),
        ("module.a[\"k\"].lab_vm.web[0]", false),
        ("module.a[\"k\"].data.lab_vm.web", false),
        ("module.a[\"j\"]", false),
        ("module.a.lab_vm.web", false),
        ("lab_vm.web", false),
    ] {
        let selector: Selector = text.parse().unwrap();
        assert_eq!(selector.to_string(), text);
        assert_eq!(selector.contains(&address), contains, "{text}");
    }
    for text in [
        "",
        "module",
        "lab_vm",
        "lab_vm.web.id",
        "lab_vm.web[*]",
        "lab_vm.web[a]",
    ] {
        assert!(text.parse::<Selector>().is_err(), "{text}");
    }
}

#[test]
fn a_block_is_declared_whatever_its_instances() {
    let fixture = "module \"m\" {\nsource = \"./m\"\ncount = 0\n}\n#- m/main.tf\nresource \"lab_vm\" \"a\" {}";
    let configuration = Configuration::load(&Files::new(fixture)).unwrap();
    let declares = |text: &str| configuration.declares(&text.parse().unwrap());
    assert!(declares("module.m[4].lab_vm.a"));
    assert!(!declares("module.m.data.lab_vm.a") && !declares("module.n.lab_vm.a"));
    let declares = |text: &str| configuration.declares_module(&text.parse().unwrap());
    assert!(declares("") && declares("module.m[4]") && !declares("module.m.module.m"));

    let valid = fixture
        .replace("count = 0", "count = 1")
        .replace("{}", "{ name = 1 }");
    let mut walk = start(Files::new(&valid)).unwrap();
    walk.ready();
    let has = |text: &str| walk.has_module(&text.parse().unwrap());
    assert!(has("") && has("module.m[0]") && !has("module.m[1]") && !has("module.m"));
}

#[test]
fn conditions_can_be_made_to_only_warn() {
    let files = Files::new(
        "variable \"v\" { default = 1 }\noutput \"o\" {\nvalue = var.v\nprecondition {\ncondition = var.v == 2\nerror_message = \"x\"\n}\n}",
    );
    let configuration = Arc::new(Configuration::load(&files).unwrap());
    let variables = configuration.variables(&files, &[]).unwrap();
    let options = WalkOptions {
        conditions_only_warn: true,
        ..WalkOptions::default()
    };
    let (lab, files) = (Arc::new(Lab::new()), Arc::new(files));
    let mut walk = Walk::with_options(configuration, lab, variables, files, options).unwrap();
    walk.ready();
    let severities = walk
        .take_diagnostics()
        .into_iter()
        .map(|each| each.severity);
    assert_eq!(Vec::from_iter(severities), [Severity::Warning]);
    assert_eq!(walk.outputs()["o"].value, walk.variables()["v"]);
}

#[test]
fn a_long_chain_of_moves_is_followed_and_a_longer_one_refused() {
    let chain = |length: usize| {
        let link = |n| format!("moved {{\nfrom = lab_vm.n{n}\nto = lab_vm.n{}\n}}\n", n + 1);
        Files::new(&(0..length).rev().map(link).collect::<String>())
    };
    let configuration = Configuration::load(&chain(1_000)).unwrap();
    let (moves, _) = configuration.moves(&["lab_vm.n0".parse().unwrap()]);
    assert_eq!(moves[0].to.to_string(), "lab_vm.n1000");
    let refusal = start(chain(10_001)).err().unwrap();
    assert_eq!(
        refusal[0].summary,
        "there are more than 10000 `moved` blocks"
    );
}
