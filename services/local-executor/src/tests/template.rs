use super::harness;
use serde_json::json;

#[tokio::test]
async fn a_template_renders_to_text_with_the_providers_id() {
    let body = json!({"template": "${n + 1}", "vars": {"n": 2}});
    let read = harness("template")
        .read("template_file", body)
        .await
        .unwrap();
    assert_eq!(read.get("rendered").as_str(), Some("3"));
    let id = "4e07408562bedb8b60ce05c1decfe3ad16b72230967de01f640b7e4729b49fce";
    assert_eq!(read.get("id").as_str(), Some(id));
}

#[tokio::test]
async fn a_template_that_cannot_be_rendered_says_why() {
    for (template, cause) in [
        ("a\n${typo}", "the template is given no variable `typo`"),
        ("${[1]}", "not text"),
        ("${file(\"f\")}", "not available"),
    ] {
        let kit = harness("template");
        let read = kit
            .read("template_file", json!({"template": template}))
            .await;
        let problem = read.unwrap_err().to_string();
        assert!(problem.contains(cause), "{problem}");
    }
}
