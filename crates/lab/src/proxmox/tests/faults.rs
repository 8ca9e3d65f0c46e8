//! Injected faults, and the control API.

use super::*;

fn set_cores(rig: &Rig) -> RequestBuilder {
    rig.request("PUT", &format!("{STOPPED}/config"), &[("cores", "2")])
}

fn took_effect(rig: &Rig) -> bool {
    rig.guest(101).config.contains_key("cores")
}

#[tokio::test]
async fn each_effect_decides_the_reply_and_whether_the_write_happens() {
    for (effect, status, happens) in [
        (Effect::Refuse { status: 596 }, Some(596), false),
        (Effect::FailTask, Some(500), false),
        (Effect::DropRequest, None, false),
        (Effect::LoseReply, None, true),
        (Effect::Slow(Duration::from_millis(1)), Some(200), true),
    ] {
        let rig = Rig::new().await;
        let fault = rig.on_next_write(effect);
        let reply = set_cores(&rig)
            .send()
            .await
            .ok()
            .map(|reply| reply.status().as_u16());
        assert_eq!((reply, took_effect(&rig)), (status, happens), "{effect:?}");
        Reply::to(set_cores(&rig)).await.data();
        assert_eq!(fault.hits(), 1);
    }
}

#[tokio::test]
async fn a_held_write_has_happened_and_is_answered_on_release() {
    let rig = Rig::new().await;
    let fault = rig.on_next_write(Effect::Hold);
    let client = tokio::spawn(Reply::to(set_cores(&rig)));
    fault.reached().await;
    rig.get("/version").await;
    assert!(took_effect(&rig) && !client.is_finished());
    fault.release();
    client.await.unwrap().data();
}

#[tokio::test]
async fn a_late_request_lands_after_its_sender_is_gone() {
    let rig = Rig::new().await;
    let fault = rig.on_next_write(Effect::HoldBefore);
    let client = tokio::spawn(set_cores(&rig).send());
    fault.reached().await;
    client.abort();
    rig.get("/version").await;
    assert!(!took_effect(&rig));
    rig.lab.heal();
    rig.lab.settled().await;
    assert!(took_effect(&rig));
}

#[tokio::test]
async fn a_write_that_fails_for_good_fails_on_every_retry_and_spares_the_others() {
    let rig = Rig::new().await;
    rig.lab.inject(Fault {
        when: Matcher::writes().path("/clone$").unwrap().nth(2).for_good(),
        effect: Effect::FailTask,
    });
    let mut outcomes = Vec::new();
    for (newid, name) in [
        ("200", "one"),
        ("201", "two"),
        ("202", "two"),
        ("203", "three"),
    ] {
        outcomes.push(
            rig.exit_status(
                &rig.clone_template(&[("newid", newid), ("name", name)])
                    .await,
            )
            .await,
        );
    }
    assert_eq!(
        outcomes,
        [
            "OK",
            "clone failed: simulated failure",
            "clone failed: simulated failure",
            "OK"
        ]
    );
    assert!(
        rig.lab
            .snapshot()
            .proxmox
            .volumes
            .iter()
            .all(|volume| !volume.id.contains("vm-201"))
    );
    assert!(!rig.has_guest(201));
}

#[tokio::test]
async fn the_controls_work_over_http() {
    let rig = Rig::new().await;
    let control = |method: &str, path: &str, body: Value| {
        let url = format!("{}{path}", rig.lab.environment()["UNDERPIN_LAB_URL"]);
        Reply::to(rig.http.request(method.parse().unwrap(), url).json(&body))
    };
    let fault = json!({ "when": { "system": "proxmox", "path": "version", "nth": 2, "times": 2 }, "effect": { "refuse": { "status": 503 } } });
    assert_eq!(control("POST", "/faults", fault).await.body["id"], 0);
    for _ in 0..4 {
        rig.send("GET", "/version", &[]).await;
    }
    let log = control("GET", "/requests", Value::Null).await.body;
    assert_eq!(
        [0, 1, 2, 3].map(|index| log[index]["status"].clone()),
        [200, 503, 503, 200]
    );
    assert_eq!(
        control("GET", "/faults/0", Value::Null).await.body["hits"],
        2
    );
    assert_eq!(
        control(
            "POST",
            "/faults",
            json!({ "when": {}, "effect": "explode" })
        )
        .await
        .status,
        400
    );

    control("DELETE", "/requests", Value::Null).await;
    assert_eq!(rig.lab.requests(), []);
    control("PUT", "/proxmox/nodes/a", json!({ "online": false })).await;
    assert_eq!(rig.send("GET", "/nodes/a/qemu", &[]).await.status, 595);
    assert_eq!(
        control("GET", "/snapshot", Value::Null).await.body,
        json!(rig.lab.snapshot())
    );
}
