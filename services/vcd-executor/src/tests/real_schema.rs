//! Our request bodies against VMware's published schema.

use std::process::{Command, Output};

use super::*;

fn validate(bodies: &[String]) -> Output {
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!(bodies).to_string()).unwrap();
    Command::new(variable("UNDERPIN_TEST_PYTHON"))
        .args(["-c", include_str!("validate.py")])
        .arg(format!(
            "{}/data/vcd-xsd/requests.xsd",
            variable("UNDERPIN_TEST_SHARED")
        ))
        .arg(file.path())
        .output()
        .unwrap()
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_SHARED and UNDERPIN_TEST_PYTHON"]
async fn real_schema_accepts_every_request_body_and_rejects_a_wrong_order() {
    let (bench, other) = (Bench::new().await, Bench::new().await);
    for (kind, body, edits) in samples() {
        let made = bench.apply(kind, None, &body).await;
        let changed = bench.apply(kind, Some(&made), &merged(body, edits)).await;
        bench
            .harness
            .apply(&bench.subject(kind, Some(&changed), None))
            .await
            .unwrap();
    }
    life::exercise_the_rest(&other).await;
    let requests = [bench, other]
        .into_iter()
        .flat_map(|bench| bench.lab.requests());
    let bodies = requests.filter_map(|request| json!(request.body).as_str().map(str::to_owned));
    let bodies: Vec<_> = bodies.filter(|body| body.starts_with('<')).collect();

    let output = validate(&bodies);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert_eq!(
        String::from_utf8_lossy(&output.stdout).trim(),
        "ComposeVAppParams DeployVAppParams InstantiateVmTemplateParams LeaseSettingsSection Metadata \
         NetworkConfigSection ProductSectionList RecomposeVAppParams UndeployVAppParams Vm"
    );

    let recompose = bodies
        .iter()
        .find(|body| body.contains("<SourcedItem>"))
        .unwrap();
    let mut disordered = crate::xml::Element::parse(recompose.as_bytes()).unwrap();
    disordered.children.reverse();
    let output = validate(&[String::from_utf8(disordered.to_bytes()).unwrap()]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("This element is not expected"));
}
