//! Whether the login works and reaches its VDC. Cloud Director shows a tenant its rights only as
//! the links that a document offers.

use underpin_executor::Problem;
use underpin_values::Value;

use crate::Cloud;
use crate::api::Vdc;

pub(crate) async fn check(cloud: &Cloud, writes: bool) -> Result<Vec<Problem>, Problem> {
    if cloud.client.login_spends_token() {
        cloud.client.version().await?;
        let untried = Problem::warning(
            "the login is not tried, as it would spend the service account's token",
        );
        return Ok(vec![
            untried.hint("`underpin apply` logs in, even if you decline its plan"),
        ]);
    }
    let Ok(place) = cloud.place(&Value::NULL) else {
        cloud.client.get("org").await?;
        return Ok(Vec::new());
    };
    let vdc = Vdc::open(&cloud.client, &place).await?;
    if !writes
        || vdc
            .document
            .all("Link")
            .any(|link| link.attribute("rel") == "add")
    {
        return Ok(Vec::new());
    }
    let summary = format!(
        "the VDC {:?} offers this user no way to create anything",
        place.vdc
    );
    Ok(vec![
        Problem::warning(summary).hint("give the user a role such as vApp Author"),
    ])
}
