use std::fs;

use underpin_executor::{Presence, Work};

use super::*;

const DEBIAN: &str = "local:iso/debian.img";

#[tokio::test]
async fn another_url_replaces_a_download_under_the_same_id() {
    let bench = Bench::new().await;
    let start = bench.world();
    let image = bench.apply(DOWNLOAD, None, download(json!({}))).await;
    assert_eq!(bench.text_of(DEBIAN).unwrap(), "twelve");
    bench
        .assert_settled(
            DOWNLOAD,
            &image,
            download(json!({"upload_timeout": 5, "verify": false})),
        )
        .await;

    let body = download(json!({"url": "https://example.org/new/debian.img"}));
    let plan = bench.plan(DOWNLOAD, Some(&image), body.clone()).await;
    assert_eq!(
        (plan.action, plan.planned.get("id").as_str()),
        (Action::Replace, Some(DEBIAN))
    );
    assert_eq!(plan.held, plan.wanted);
    let image = bench.apply(DOWNLOAD, Some(&image), body).await;
    assert_eq!(bench.text_of(DEBIAN).unwrap(), "thirteen");
    bench.destroy(DOWNLOAD, &image).await;
    assert_eq!(bench.world(), start);
}

#[tokio::test]
async fn a_wrong_checksum_fails_for_good_and_leaves_nothing() {
    let bench = Bench::new().await;
    let body = download(json!({"checksum": "00", "checksum_algorithm": "md5"}));
    let mut step = bench
        .step(
            Operation::Create,
            &bench.subject(DOWNLOAD, None, Some(body)),
        )
        .await;
    let failure = bench.harness.run(&mut step).await.unwrap_err();
    assert_eq!(failure.kind, FailureKind::Failed);
    assert!(failure.problem.summary.contains("checksum mismatch"));
    assert_eq!(bench.text_of(DEBIAN), None);
}

#[tokio::test]
async fn a_foreign_file_is_overwritten_only_if_the_files_say_so() {
    for (kind, body, switch, text) in [
        (FILE, upload("used.iso", "ours"), "overwrite", "ours"),
        (
            DOWNLOAD,
            download(json!({"file_name": "used.iso", "overwrite": true})),
            "overwrite_unmanaged",
            "twelve",
        ),
    ] {
        let bench = Bench::new().await;
        make(&bench.stranger("bpg"), FILE, upload("used.iso", "mine")).await;
        let complaint = complaint(&bench.plan(kind, None, body.clone()).await);
        assert!(
            complaint.contains(&format!("`{switch} = true`")),
            "{complaint}"
        );
        let body = with(body, json!({switch: true}));
        let work = bench.plan(kind, None, body.clone()).await.work;
        assert_eq!(
            work[0].irreversible,
            "local:iso/used.iso on pve1 is overwritten"
        );
        bench.apply(kind, None, body).await;
        assert_eq!(bench.text_of("local:iso/used.iso").unwrap(), text);
    }
}

#[tokio::test]
async fn a_file_that_appears_after_the_plan_is_left_alone() {
    let ours = with(upload("debian.img", "ours"), json!({"overwrite": true}));
    for (kind, body) in [(FILE, ours), (DOWNLOAD, download(json!({})))] {
        let bench = Bench::new().await;
        let mut step = bench
            .step(Operation::Create, &bench.subject(kind, None, Some(body)))
            .await;
        make(&bench.stranger("bpg"), FILE, upload("debian.img", "mine")).await;
        for _ in 0..2 {
            let failure = bench.harness.run(&mut step).await.unwrap_err();
            assert!(
                failure.problem.summary.contains("someone else"),
                "{failure}"
            );
        }
        bench.harness.undo(&mut step).await.unwrap();
        assert_eq!(bench.text_of(DEBIAN).unwrap(), "mine");
    }
}

#[tokio::test]
async fn a_deferred_delete_spares_a_successor() {
    // One of the same size from another stack, and one of another size from anyone.
    for (shares_the_store, text) in [(true, "BBBB"), (false, "longer")] {
        let bench = Bench::new().await;
        let old = bench.apply(FILE, None, upload("seed.iso", "AAAA")).await;
        let mut deletion = bench
            .step(Operation::Delete, &bench.subject(FILE, Some(&old), None))
            .await;
        let mut other = bench.stranger("bpg");
        if shares_the_store {
            other = other.sharing_cells(&bench.harness);
        }
        make(
            &other,
            FILE,
            with(upload("seed.iso", text), json!({"overwrite": true})),
        )
        .await;
        if !shares_the_store {
            let plan = bench
                .plan(FILE, Some(&old), upload("seed.iso", "AAAA"))
                .await;
            assert_eq!((plan.presence, plan.clashes.len()), (Presence::Foreign, 1));
        }
        assert!(
            bench
                .harness
                .run(&mut deletion)
                .await
                .unwrap()
                .summary
                .contains("stays")
        );
        assert_eq!(bench.text_of("local:iso/seed.iso").unwrap(), text);
    }
}

#[tokio::test]
async fn a_local_image_is_replaced_when_its_content_changes() {
    let bench = Bench::new().await;
    let body = |path: &str| json!({"node_name": "pve1", "datastore_id": "local", "source_file": {"path": path, "file_name": "os.qcow2"}});
    let write = |name: &str, text: &str| fs::write(bench.folder.path().join(name), text).unwrap();
    let (first, second) = ("a".repeat(700_000), "b".repeat(700_000));
    write("one", &first);
    let image = bench.apply(FILE, None, body("one")).await;
    assert!(bench.text_of("local:import/os.qcow2").unwrap() == first);

    fs::rename(
        bench.folder.path().join("one"),
        bench.folder.path().join("two"),
    )
    .unwrap();
    bench.assert_settled(FILE, &image, body("one")).await;
    bench.assert_settled(FILE, &image, body("two")).await;
    write("one", &second);
    let edited = fs::File::options()
        .write(true)
        .open(bench.folder.path().join("one"));
    edited.unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    bench.apply(FILE, Some(&image), body("one")).await;
    assert!(bench.text_of("local:import/os.qcow2").unwrap() == second);
}

#[tokio::test]
async fn a_deployed_executor_uses_neither_its_disk_nor_an_agent() {
    let bench = Bench::new().await;
    let path = bench.folder.path().join("own.iso");
    fs::write(&path, "the executor's").unwrap();
    let ssh = json!({"ssh": {"username": "root", "agent": true, "agent_socket": bench.folder.path().join("agent")}});
    let deployed = Harness::new(crate::executor(), "bpg", ssh, bench.lab.environment());
    let local =
        json!({"node_name": "pve1", "datastore_id": "local", "source_file": {"path": path}});
    for (body, words) in [
        (local, "cannot read"),
        (upload("a.yaml", "a"), "cannot use an SSH agent"),
    ] {
        let subject = deployed.subject(&format!("{FILE}.this"), None, Some(body));
        assert!(complaint(&deployed.plan(&subject).await).contains(words));
        let unchecked = Comparison {
            work: vec![Work::new(Operation::Create)],
            ..Comparison::default()
        };
        let failure = deployed
            .run(&mut Step::new(Operation::Create, &subject, &unchecked))
            .await
            .unwrap_err();
        assert!(failure.problem.summary.contains(words), "{failure}");
    }
    assert!(bench.lab.requests().iter().all(|it| it.method == "GET"));
}

#[tokio::test]
async fn all_nodes_share_the_claim_on_shared_storage() {
    let bench = Bench::new().await;
    let on =
        |storage: &str, node: &str| download(json!({"datastore_id": storage, "node_name": node}));
    for (storage, is_one) in [("nas", true), ("local", false)] {
        let image = bench.apply(DOWNLOAD, None, on(storage, "pve1")).await;
        let moved = bench
            .plan(DOWNLOAD, Some(&image), on(storage, "pve2"))
            .await;
        assert_eq!(moved.held == moved.wanted, is_one);
        assert_eq!(
            moved.action,
            if is_one {
                Action::None
            } else {
                Action::Replace
            }
        );
    }
}

#[tokio::test]
async fn an_imported_file_meets_its_declaration() {
    let bench = Bench::new().await;
    let body = download(json!({"url": "https://example.org/latest?format=iso"}));
    let image = bench
        .harness
        .import(DOWNLOAD, "pve1/local:iso/theirs.iso", body.clone())
        .await;
    bench
        .assert_settled(DOWNLOAD, &image.unwrap(), body.clone())
        .await;
    let missing = bench
        .harness
        .import(DOWNLOAD, "pve1/local:iso/none.iso", body)
        .await;
    assert!(missing.unwrap_err().summary.contains("does not exist"));
}

#[tokio::test]
async fn what_proxmox_would_refuse_or_rename_is_refused_in_the_plan() {
    let bench = Bench::new().await;
    let snippet = |name: &str| with(upload(name, "a"), json!({"content_type": "snippets"}));
    for (kind, body, words) in [
        (FILE, snippet("../../etc/passwd"), "not start with a dot"),
        (FILE, snippet("a/b"), "hold no `/`"),
        (FILE, snippet("a.yaml"), "PROXMOX_VE_SSH_USERNAME"),
        (
            FILE,
            upload("a.yaml", &"x".repeat((1 << 20) + 1)),
            "at most 1048576 bytes",
        ),
        (FILE, upload("a\".iso", "a"), "hold only letters"),
        (FILE, upload("a.txt", "a"), "set `content_type`"),
        (
            FILE,
            json!({"node_name": "pve1", "datastore_id": "local"}),
            "needs one `source_raw`",
        ),
        (
            DOWNLOAD,
            download(json!({"file_name": "a.qcow2"})),
            "end in .iso or .img",
        ),
        (
            DOWNLOAD,
            download(json!({"url": "file:///etc/a.iso"})),
            "not an http or https URL",
        ),
        (
            DOWNLOAD,
            download(json!({"checksum": "00"})),
            "needs a `checksum_algorithm`",
        ),
        (
            DOWNLOAD,
            download(json!({"node_name": "pve9"})),
            "no node \"pve9\"",
        ),
        (
            DOWNLOAD,
            download(json!({"datastore_id": "none"})),
            "no storage \"none\"",
        ),
        (
            DOWNLOAD,
            download(json!({"datastore_id": "ceph"})),
            "does not take iso",
        ),
    ] {
        let complaint = complaint(&bench.plan(kind, None, body).await);
        assert!(complaint.contains(words), "{complaint}");
    }
}

#[tokio::test]
async fn the_delete_of_an_imported_file_spares_a_successor_too() {
    let bench = Bench::new().await;
    make(&bench.stranger("bpg"), FILE, upload("seed.iso", "AAAA")).await;
    let old = bench
        .harness
        .import(FILE, "pve1/local:iso/seed.iso", upload("seed.iso", "AAAA"));
    let subject = bench.subject(FILE, Some(&old.await.unwrap()), None);
    let mut deletion = bench.step(Operation::Delete, &subject).await;
    make(
        &bench.harness,
        FILE,
        with(upload("seed.iso", "BBBB"), json!({"overwrite": true})),
    )
    .await;
    bench.harness.run(&mut deletion).await.unwrap();
    assert_eq!(bench.text_of("local:iso/seed.iso").unwrap(), "BBBB");
}
