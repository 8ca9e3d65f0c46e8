use super::{create, harness_in, refusal};
use serde_json::{Value as Json, json};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use tempfile::TempDir;
use underpin_executor::testing::{Harness, Step};
use underpin_executor::{Action, Operation};

const FILE: &str = "local_file.this";

struct Folder {
    root: TempDir,
    kit: Harness,
}

impl Folder {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let kit = harness_in(root.path(), "local");
        Self { root, kit }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o777
    }

    fn entries(&self) -> usize {
        fs::read_dir(&self.root).unwrap().count()
    }

    async fn create_step(&self, body: Json) -> Step {
        let subject = self.kit.subject(FILE, None, Some(body));
        Step::new(Operation::Create, &subject, &self.kit.plan(&subject).await)
    }
}

fn file(name: &str, content: &str) -> Json {
    json!({"filename": name, "content": content})
}

#[tokio::test]
async fn a_sensitive_file_is_private_and_reads_back() {
    let it = Folder::new();
    let body = json!({"filename": "ключи/key", "content_base64": "YW\nJj"});
    let object = create(&it.kit, "local_sensitive_file.this", body).await;
    assert_eq!((it.mode("ключи"), it.mode("ключи/key")), (0o700, 0o700));
    let id = object.attributes.get("id");
    assert_eq!(
        id.as_str(),
        Some("a9993e364706816aba3e25717850c26c9cd0d89d")
    );

    let body = json!({"filename": "ключи/key"});
    let read = it.kit.read("local_sensitive_file", body).await.unwrap();
    assert_eq!(
        read.get("content"),
        &underpin_values::Value::from("abc").marked()
    );
    assert_eq!(read.get("id"), id);
}

#[tokio::test]
async fn each_byte_that_is_not_text_reads_as_one_replacement() {
    let it = Folder::new();
    fs::write(it.path("f"), b"a\xe2\x82").unwrap();
    let read = it.kit.read("local_file", json!({"filename": "f"})).await;
    assert_eq!(
        read.unwrap().get("content").as_str(),
        Some("a\u{fffd}\u{fffd}")
    );
}

#[tokio::test]
async fn an_overwritten_file_comes_back_however_often_the_write_was_tried() {
    let it = Folder::new();
    fs::write(it.path("real"), b"\xffmine").unwrap();
    fs::set_permissions(it.path("real"), Permissions::from_mode(0o666)).unwrap();
    symlink("real", it.path("link")).unwrap();
    let body = json!({"filename": "link", "content": "new", "file_permission": "400"});
    let mut step = it.create_step(body).await;
    it.kit.cut_after(1);
    it.kit.run(&mut step).await.unwrap_err();
    it.kit.run(&mut step).await.unwrap();
    assert_eq!((it.text("real"), it.mode("real")), ("new".into(), 0o400));
    for _ in 0..2 {
        it.kit.undo(&mut step).await.unwrap();
        assert_eq!(fs::read(it.path("link")).unwrap(), b"\xffmine");
        assert_eq!((it.mode("real"), it.entries()), (0o666, 2));
    }
    assert!(it.path("link").is_symlink());
}

#[tokio::test]
async fn new_folders_go_with_the_last_file_in_them() {
    let it = Folder::new();
    fs::create_dir(it.path("old")).unwrap();
    let mut steps = Vec::new();
    for name in ["old/a/b/first", "old/a/b/second"] {
        let mut step = it.create_step(file(name, "")).await;
        it.kit.run(&mut step).await.unwrap();
        steps.push(step);
    }
    for step in &mut steps {
        assert!(it.path("old/a/b/second").exists());
        it.kit.undo(step).await.unwrap();
    }
    assert_eq!(fs::read_dir(it.path("old")).unwrap().count(), 0);
}

#[tokio::test]
async fn an_undo_spares_a_later_edit() {
    let it = Folder::new();
    fs::write(it.path("f"), "old").unwrap();
    let mut step = it.create_step(file("f", "new")).await;
    it.kit.run(&mut step).await.unwrap();
    fs::write(it.path("f"), "edited").unwrap();
    let failure = it.kit.undo(&mut step).await.unwrap_err();
    assert!(failure.to_string().contains("was edited"), "{failure}");
    fs::rename(it.path("f"), it.path("aside")).unwrap();
    it.kit.undo(&mut step).await.unwrap();
    assert_eq!([it.text("f"), it.text("aside")], ["old", "edited"]);
}

#[tokio::test]
async fn a_delete_spares_a_successor_with_the_same_path_and_content() {
    let it = Folder::new();
    let mut object = create(&it.kit, FILE, file("f", "same")).await;
    for name in ["./f", "g"] {
        let subject = it
            .kit
            .subject(FILE, Some(&object), Some(file(name, "same")));
        assert_eq!(it.kit.plan(&subject).await.action, Action::Replace);
        object = it.kit.apply(&subject).await.unwrap().unwrap();
        assert_eq!((it.text(name), it.entries()), ("same".into(), 1));
    }
    let removal = it.kit.subject(FILE, Some(&object), None);
    it.kit.apply(&removal).await.unwrap();
    assert_eq!(it.entries(), 0);
}

#[tokio::test]
async fn a_delete_that_is_planned_again_still_spares_the_successor() {
    let it = Folder::new();
    let old = create(&it.kit, FILE, file("f", "same")).await;
    let removal = it.kit.plan(&it.kit.subject(FILE, Some(&old), None)).await;
    create(&it.kit, FILE, file("f", "same")).await;
    let owed = it.kit.subject(FILE, removal.live.as_ref(), None);
    it.kit.apply(&owed).await.unwrap();
    assert_eq!(it.text("f"), "same");
}

#[tokio::test]
async fn an_edited_file_is_written_again_but_never_deleted() {
    let it = Folder::new();
    let object = create(&it.kit, FILE, file("f", "ours")).await;
    let kept = it.kit.subject(FILE, Some(&object), Some(file("f", "ours")));
    assert_eq!(it.kit.plan(&kept).await.action, Action::None);
    fs::write(it.path("f"), "edited").unwrap();
    let removal = it.kit.subject(FILE, Some(&object), None);
    assert_eq!(it.kit.plan(&removal).await.action, Action::None);
    assert_eq!(it.kit.plan(&kept).await.action, Action::Create);
    it.kit.apply(&kept).await.unwrap();
    assert_eq!(it.text("f"), "ours");
}

#[tokio::test]
async fn what_cannot_be_written_or_kept_is_refused_by_the_plan() {
    let it = Folder::new();
    fs::create_dir(it.path("folder")).unwrap();
    symlink("loop", it.path("loop")).unwrap();
    let huge = fs::File::create(it.path("huge")).unwrap();
    huge.set_len(1 << 30).unwrap();
    for (body, cause) in [
        (file("folder", ""), "not a regular file"),
        (file("loop", ""), "loop"),
        (file("huge", ""), "larger than 32 MiB"),
        (file("new/", ""), "file's name"),
        (json!({"filename": "f"}), "exactly one"),
        (
            json!({"filename": "f", "content": "", "source": "s"}),
            "exactly one",
        ),
        (
            json!({"filename": "f", "content_base64": "!"}),
            "not base64",
        ),
        (
            json!({"filename": "f", "content": "", "file_permission": "0999"}),
            "permission",
        ),
    ] {
        let refusal = refusal(&it.kit, FILE, body).await;
        assert!(refusal.contains(cause), "{refusal}");
    }
}
