use super::*;

async fn read(bench: &Bench, name: &str, body: Json) -> Result<Json, String> {
    let read = bench
        .harness
        .read(&format!("proxmox_virtual_environment_{name}"), body)
        .await;
    read.map(|value| value.to_json().unwrap())
        .map_err(|problem| problem.summary)
}

#[tokio::test]
async fn vms_are_filtered_by_node_tags_and_attributes() {
    let bench = Bench::new().await;
    let filter = |name: &str, value: &str, regex: bool| json!({"filter": {"name": name, "values": [value], "regex": regex}});
    let ids = async |body: Json| {
        let answer = read(&bench, "vms", body).await.unwrap();
        answer["vms"]
            .as_array()
            .unwrap()
            .iter()
            .map(|vm| vm["vm_id"].clone())
            .collect::<Json>()
    };
    assert_eq!(ids(json!({})).await, json!([101, 9000, 100]));
    assert_eq!(ids(json!({"node_name": "pve2"})).await, json!([100]));
    assert_eq!(ids(json!({"tags": ["shop", "prod"]})).await, json!([100]));
    assert_eq!(ids(filter("template", "true", false)).await, json!([9000]));
    assert_eq!(ids(filter("name", "web", false)).await, json!([100]));
    assert_eq!(ids(filter("name", "^web", true)).await, json!([101, 100]));
    assert!(
        read(&bench, "vms", filter("name", "(", true))
            .await
            .is_err()
    );
    assert!(
        read(&bench, "vms", filter("colour", "red", false))
            .await
            .is_err()
    );

    bench.lab.set_node_online("pve2", false);
    assert_eq!(ids(json!({})).await, json!([101, 9000, 100]));
    let nodes = read(&bench, "nodes", json!({})).await.unwrap();
    assert_eq!(
        (&nodes["names"], &nodes["online"]),
        (&json!(["pve1", "pve2"]), &json!([true, false]))
    );
}

#[tokio::test]
async fn one_vm_and_the_datastores_are_read() {
    let bench = Bench::new().await;
    let vm = read(&bench, "vm", json!({"node_name": "pve2", "vm_id": 100}))
        .await
        .unwrap();
    assert_eq!(
        (&vm["id"], &vm["tags"], &vm["status"]),
        (&json!("100"), &json!(["prod", "shop"]), &json!("running"))
    );
    let elsewhere = read(&bench, "vm", json!({"node_name": "pve1", "vm_id": 100})).await;
    assert!(elsewhere.unwrap_err().contains("no VM 100"));

    let body = json!({"node_name": "pve1", "filters": {"content_types": ["iso"]}});
    let stores = read(&bench, "datastores", body).await.unwrap();
    assert_eq!(stores["datastore_ids"], json!(["local", "nas"]));
    assert_eq!(stores["datastores"][1]["shared"], json!(true));
}
