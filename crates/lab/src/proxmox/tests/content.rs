//! Files on storages.

use std::fs;

use super::*;

const LOCAL: &str = "/nodes/a/storage/local";
const URL: &str = "https://images.example.org/debian.qcow2";
/// Of the text `abc`, from FIPS 180-2.
const SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

async fn rig(storage: Value) -> Rig {
    Rig::with(|world| {
        world["storages"].as_array_mut().unwrap().push(storage);
        world["downloads"] = json!({ URL: "abc" });
        world["tokens"] =
            json!([{ "id": "audit@pve!ci", "acl": [{ "path": "/", "roles": ["PVEAuditor"] }] }]);
    })
    .await
}

impl Rig {
    async fn listed(&self) -> Vec<String> {
        let rows = self.get(&format!("{LOCAL}/content")).await;
        let ids = rows.as_array().unwrap().iter();
        ids.map(|row| row["volid"].as_str().unwrap().into())
            .collect()
    }

    async fn download(
        &self,
        url: &str,
        content: &str,
        name: &str,
        checksum: Option<&str>,
    ) -> String {
        let mut params = vec![("url", url), ("content", content), ("filename", name)];
        params.extend(
            checksum
                .into_iter()
                .flat_map(|sum| [("checksum", sum), ("checksum-algorithm", "sha256")]),
        );
        self.run("POST", &format!("{LOCAL}/download-url"), &params)
            .await
    }

    async fn upload(&self, fields: Form<'_>, name: &str, data: &str) -> Reply {
        let mut body = String::new();
        for (name, value) in fields {
            body += &format!(
                "--X\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n"
            );
        }
        body += &format!(
            "--X\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"{name}\"\r\n\
             Content-Type: application/octet-stream\r\n\r\n{data}\r\n--X--\r\n"
        );
        let mut request = self
            .request("POST", &format!("{LOCAL}/upload"), &[])
            .body(body)
            .build()
            .unwrap();
        let kind = "multipart/form-data; boundary=X".parse().unwrap();
        request.headers_mut().insert("content-type", kind);
        Reply::to(RequestBuilder::from_parts(self.http.clone(), request)).await
    }
}

#[tokio::test]
async fn a_download_is_checked_and_never_overwrites() {
    let rig = rig(json!({ "id": "local", "type": "dir" })).await;
    let status = rig
        .download("https://example.org/none", "iso", "a.iso", None)
        .await;
    assert_eq!(status, "download failed: exit code 8");
    let status = rig.download(URL, "iso", "a.iso", Some("00")).await;
    assert_eq!(
        status,
        format!("checksum mismatch: got '{SHA256}' != expect '00'")
    );
    assert!(rig.listed().await.is_empty());

    assert_eq!(rig.download(URL, "iso", "a b.img", None).await, "OK");
    assert_eq!(rig.listed().await, ["local:iso/a_b.img"]);
    assert_eq!(
        rig.download(URL, "iso", "a b.img", Some(SHA256)).await,
        "OK"
    );
    let status = rig.download(URL, "iso", "a b.img", None).await;
    assert!(status.starts_with("refusing to override"), "{status}");
}

#[tokio::test]
async fn only_an_importable_file_becomes_a_disk() {
    let rig = rig(json!({ "id": "local", "type": "dir", "volumes": ["iso/d.img"] })).await;
    assert_eq!(rig.download(URL, "import", "d.qcow2", None).await, "OK");
    let reply = rig
        .configure(STOPPED, &[("scsi1", "ceph:0,import-from=local:iso/d.img")])
        .await;
    assert!(
        reply.body["errors"]["scsi1"]
            .as_str()
            .unwrap()
            .contains("wrong type 'iso'")
    );
    rig.configure(
        STOPPED,
        &[("scsi1", "ceph:0,import-from=local:import/d.qcow2")],
    )
    .await
    .data();
    assert_eq!(rig.guest(101).config["scsi1"], "ceph:vm-101-disk-1,size=1G");
}

#[tokio::test]
async fn an_upload_overwrites_and_takes_no_snippet() {
    let rig = rig(json!({ "id": "local", "type": "dir" })).await;
    let checked = [
        ("content", "iso"),
        ("checksum-algorithm", "sha256"),
        ("checksum", SHA256),
    ];
    for (fields, data) in [
        (&checked[..], "abc"),
        (&checked[..1], "two\r\n\r\nlines\r\n"),
    ] {
        let upid = rig.upload(fields, "a.iso", data).await.data();
        assert_eq!(rig.exit_status(&upid).await, "OK");
        assert_eq!(rig.lab.file("local:iso/a.iso").unwrap(), data.as_bytes());
    }
    let disordered = [checked[0], checked[2], checked[1]];
    assert_eq!(rig.upload(&disordered, "b.iso", "abc").await.status, 400);
    assert_eq!(rig.upload(&checked, "b.txt", "abc").await.status, 400);
    assert_eq!(
        rig.upload(&[("content", "snippets")], "b.yaml", "")
            .await
            .status,
        400
    );
    assert_eq!(rig.listed().await, ["local:iso/a.iso"]);
}

#[tokio::test]
async fn a_snippet_in_the_folder_is_content_that_an_auditor_cannot_see() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = rig(json!({ "id": "local", "type": "dir", "path": folder.path() })).await;
    assert_eq!(
        rig.get("/storage/local").await["path"],
        json!(folder.path())
    );
    let snippet = folder.path().join("snippets/user.yaml");
    fs::create_dir(snippet.parent().unwrap()).unwrap();
    fs::write(&snippet, "#cloud-config").unwrap();
    assert_eq!(rig.listed().await, ["local:snippets/user.yaml"]);

    rig.token = "audit@pve!ci";
    assert!(rig.listed().await.is_empty());
    let volume = format!("{LOCAL}/content/local:snippets/user.yaml");
    assert_eq!(rig.send("DELETE", &volume, &[]).await.status, 403);
    rig.token = LAB_TOKEN;
    assert_eq!(rig.get(&volume).await["size"], 13);
    assert_eq!(rig.run("DELETE", &volume, &[]).await, "OK");
    assert!(!snippet.exists() && rig.listed().await.is_empty());
}
