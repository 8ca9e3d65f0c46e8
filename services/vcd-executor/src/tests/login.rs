use super::*;

async fn can_read(harness: &Harness) -> Result<(), String> {
    let read = harness.read("vcd_vapp", json!({"name": "home"})).await;
    read.map(drop).map_err(|problem| problem.to_string())
}

fn user(bench: &Bench, settings: Json) -> Harness {
    Harness::new(
        crate::executor(),
        "vcd-3",
        settings,
        bench.lab.environment(),
    )
}

fn service_account(bench: &Bench) -> Harness {
    let settings = json!({"auth_type": "service_account_token_file", "service_account_token_file": "token.json"});
    user(bench, settings).with_file(
        "service_account_token_file",
        "\u{feff}{\"refresh_token\": \"first-token\"}\r\n",
    )
}

#[tokio::test]
async fn each_login_is_renewed_when_its_session_expires() {
    for status in [401, 403] {
        let bench = Bench::with(json!({"expired_session_status": status})).await;
        for harness in [
            user(&bench, json!({})),
            user(&bench, json!({"user": "administrator", "sysorg": "System"})),
            user(
                &bench,
                json!({"auth_type": "api_token", "api_token": "lasting-token"}),
            ),
            service_account(&bench),
        ] {
            for _ in 0..3 {
                assert_eq!(can_read(&harness).await, Ok(()));
                bench.lab.expire_vcd_sessions();
            }
        }
    }
}

#[tokio::test]
async fn a_wrong_password_is_said_to_be_one() {
    let bench = Bench::new().await;
    let error = can_read(&user(&bench, json!({"password": "mistaken"})))
        .await
        .unwrap_err();
    assert!(error.starts_with("cannot log in"), "{error}");
}

#[tokio::test]
async fn replicas_share_a_service_account_and_outlive_each_other() {
    let bench = Bench::new().await;
    let first = service_account(&bench);
    let replicas: Vec<_> = (0..4)
        .map(|_| service_account(&bench).sharing_cells(&first))
        .collect();
    assert_eq!(can_read(&first).await, Ok(()));
    drop(first);
    bench.lab.expire_vcd_sessions();
    for read in futures::future::join_all(replicas.iter().map(can_read)).await {
        assert_eq!(read, Ok(()));
    }
    assert_eq!(
        bench
            .lab
            .requests()
            .iter()
            .filter(|it| it.path.starts_with("/oauth"))
            .count(),
        2
    );
}

#[tokio::test]
async fn a_token_that_cannot_be_saved_is_not_spent() {
    let bench = Bench::new().await;
    let writer = service_account(&bench);
    let reader = service_account(&bench)
        .sharing_cells(&writer)
        .with_read_only_cells();
    assert!(can_read(&reader).await.unwrap_err().contains("cannot save"));
    assert_eq!(can_read(&writer).await, Ok(()));
    assert_eq!(can_read(&reader).await, Ok(()));
}

#[tokio::test]
async fn a_spent_token_does_not_fetch_its_successor_to_another_server() {
    let (home, elsewhere) = (Bench::new().await, Bench::new().await);
    let owner = service_account(&home);
    assert_eq!(can_read(&owner).await, Ok(()));

    // The other server accepts the first token, and none that the first server has made since.
    let other = service_account(&elsewhere).sharing_cells(&owner);
    assert_eq!(can_read(&other).await, Ok(()));
    let requests = elsewhere.lab.requests();
    assert!(requests.iter().all(|it| it.status == Some(200)));
    assert!(requests.iter().any(|it| it.path.starts_with("/oauth")));

    home.lab.expire_vcd_sessions();
    assert_eq!(can_read(&owner).await, Ok(()));
}
