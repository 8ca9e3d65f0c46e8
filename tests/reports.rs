//! Markdown reports, read as a CommonMark parser with GitHub's extensions reads them.

use std::fs;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use underpin_gateway::report;
use underpin_lab::Effect;
use underpin_proto as pb;

use crate::support::{Scene, example, writes_to};

const MARKUP: &str = "EVIL <img src=x> `` ``` | *EVIL* @EVIL [EVIL](http://a.example)\n\
                      ```\n# EVIL\r</details>\n\n- EVIL `";

/// What a reader sees.
#[derive(Default)]
struct Page {
    headings: Vec<String>,
    prose: String,
    code: String,
}

impl Page {
    /// Fails if the Markdown holds any element that a report does not make by itself.
    #[track_caller]
    fn parse(markdown: &str) -> Self {
        let mut page = Self::default();
        let (mut in_heading, mut in_code) = (false, false);
        for event in Parser::new_ext(markdown, Options::all()) {
            match event {
                Event::Start(Tag::Heading { .. }) => {
                    in_heading = true;
                    page.headings.push(String::new());
                }
                Event::End(TagEnd::Heading(_)) => in_heading = false,
                Event::Start(Tag::CodeBlock(_)) => in_code = true,
                Event::End(TagEnd::CodeBlock) => in_code = false,
                Event::Text(text) | Event::Code(text) if in_heading => {
                    page.headings.last_mut().unwrap().push_str(&text);
                }
                Event::Text(text) if !in_code => page.prose += &text,
                Event::Text(text) | Event::Code(text) => page.code += &text,
                Event::Html(html) => {
                    let ours = ["<details><summary>What was planned</summary>", "</details>"];
                    assert!(ours.contains(&html.trim()), "{html}\n{markdown}");
                }
                Event::Start(
                    Tag::Paragraph | Tag::Strong | Tag::List(None) | Tag::Item | Tag::HtmlBlock,
                )
                | Event::End(_) => {}
                other => panic!("{other:?}\n{markdown}"),
            }
        }
        assert!(!page.prose.contains("EVIL"), "{markdown}");
        page
    }

    #[track_caller]
    fn of(scene: &Scene) -> Self {
        Self::parse(&fs::read_to_string(scene.path("report.md")).unwrap())
    }
}

fn web() -> Scene {
    Scene::new(&example("web-nodes"))
}

#[test]
fn a_failed_apply_reports_what_was_undone_and_claims_no_addition() {
    let scene = web();
    scene.inject(writes_to("/clone$"), Effect::FailTask);
    scene.apply("-report=report.md").exits(1);
    scene.assert_as_it_began();
    let shown = scene.run("run show -markdown").exits(0).stdout;
    for page in [Page::of(&scene), Page::parse(&shown)] {
        assert_eq!(page.headings, ["default: failed and rolled back"]);
        assert!(page.prose.contains("Undone") && page.prose.contains(": removed"));
        assert!(!page.prose.contains("added") && !page.prose.contains("created"));
        assert!(page.code.contains("simulated failure"));
        assert!(page.code.contains("netbox_available_ip_address.web[1]"));
    }
}

#[test]
fn addresses_that_could_not_be_released_are_reported_as_left() {
    let scene = web();
    scene.inject(writes_to("/clone$"), Effect::FailTask);
    scene.inject(writes_to("/ip-addresses/"), Effect::Refuse { status: 403 });
    scene.apply("-report=report.md").exits(3);
    assert_eq!(scene.created().all("addresses").len(), 2);
    assert_eq!(
        Page::of(&scene).headings,
        ["default: failed, and needs attention"]
    );
    let markdown = fs::read_to_string(scene.path("report.md")).unwrap();
    let (_, left) = markdown.split_once("**Left standing**").unwrap();
    let (left, _) = left.split_once("**Why**").unwrap();
    assert_eq!(
        left.matches("- `netbox_available_ip_address.web[").count(),
        2,
        "{markdown}"
    );
}

#[test]
fn each_command_appends_its_outcome_with_markup_as_text_and_no_secret() {
    let scene = web()
        .with("TF_VAR_note", MARKUP)
        .with("TF_VAR_password", "hunter-two");
    scene.edit("main.tf", |text| {
        text.replace(
            "  os_type ",
            "  desc = var.note\n  cipassword = var.password\n  os_type ",
        ) + "variable \"note\" {}\nvariable \"password\" {}\n"
    });
    scene.write("report.md", "An earlier step's line, without its end");
    scene.run("plan -report=report.md").exits(0);
    scene.apply("-report=no/such/folder.md").exits(1);
    scene.run("apply -input=false -report=report.md").exits(1);
    assert!(scene.writes().is_empty());
    scene.apply("-report=report.md").exits(0);
    scene.apply("-report=report.md").exits(0);
    scene
        .run("destroy -auto-approve -report=report.md")
        .exits(0);

    let page = Page::of(&scene);
    assert_eq!(
        page.headings,
        [
            "default: a plan with 4 to add, 0 to change, 0 to replace, 0 to destroy",
            "default: failed, and started no run",
            "default: committed (4 added, 0 changed, 0 replaced, 0 destroyed)",
            "default: no changes",
            "default: committed (0 added, 0 changed, 0 replaced, 4 destroyed)",
        ]
    );
    assert!(page.code.contains("<img src=x> `` ``` | *EVIL* @EVIL"));
    assert!(page.code.contains("cipassword = (sensitive value)"));
    assert!(!page.code.contains("hunter-two"));
}

/// A run and its plan, with this text wherever text can be.
fn report_with(text: &str, items: usize) -> String {
    let problem = pb::Diagnostic {
        address: text.into(),
        location: Some(pb::Location {
            file: text.into(),
            ..Default::default()
        }),
        ..pb::Diagnostic::error(text)
            .with_detail(text)
            .with_hint(text)
    };
    let item = pb::run_report::Item {
        address: text.into(),
        summary: text.into(),
        problem: Some(problem.clone()),
        ..Default::default()
    };
    let difference = pb::Difference {
        argument: text.into(),
        ..Default::default()
    };
    let entry = pb::plan::Entry {
        address: text.into(),
        differences: vec![difference.clone()],
        after_commit: vec![text.into()],
        ..Default::default()
    };
    let run = pb::RunSummary {
        stack: "web".into(),
        started_by: text.into(),
        report: Some(pb::RunReport {
            causes: vec![problem; items],
            committed: vec![item.clone(); items],
            undone: vec![item.clone(); items],
            left: vec![item.clone(); items],
            owed: vec![item; items],
            ..Default::default()
        }),
        ..Default::default()
    };
    let plan = pb::Plan {
        entries: vec![entry; items],
        outputs: vec![difference; items],
        ..Default::default()
    };
    report::run(&run, Some(&plan))
}

#[test]
fn no_part_of_any_text_becomes_markup() {
    for cut in 0..=MARKUP.len() {
        for text in [&MARKUP[..cut], &MARKUP[cut..]] {
            let page = Page::parse(&report_with(text, 2));
            assert_eq!(page.headings.len(), 1);
            assert!(page.prose.contains("Planned outputs"));
        }
    }
}

#[test]
fn a_huge_run_fits_in_a_comment_and_counts_what_it_leaves_out() {
    for text in ["short".to_owned(), "`".repeat(5000), "é\n".repeat(2000)] {
        let markdown = report_with(&text, 1000);
        assert!(markdown.len() <= 60_000, "{}", markdown.len());
        let prose = Page::parse(&markdown).prose;
        assert_eq!(prose.matches("more, left out").count(), 7);
    }
}
