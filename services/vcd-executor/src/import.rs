//! Adopting an object that exists already.

use itertools::Itertools;
use underpin_executor::{Inherited, Object, Problem};
use underpin_values::Value;

use crate::Cloud;
use crate::api::{Place, Result, Vdc};
use crate::kinds::Kind;
use crate::model::{Role, meets};
use crate::record::Record;

/// The id in Terraform's state is proof enough. What the object was made from is taken as met.
pub(crate) fn inherit(
    cloud: &Cloud,
    inherited: &Inherited,
) -> std::result::Result<Object, Problem> {
    let object = Object::new(inherited.attributes.clone());
    let record = Record {
        origin_unknown: true,
        ..Record::of(cloud, &object)?
    };
    Ok(object.with_private(&record))
}

/// `id` is the provider's: the org, the VDC and the names that lead to the object.
pub(crate) async fn import(
    cloud: &Cloud,
    kind: &dyn Kind,
    id: &str,
    config: &Value,
) -> Result<Object> {
    let (separator, steps) = (cloud.import_separator.as_str(), kind.import_path());
    let parts = id.trim().splitn(steps.len() + 2, separator).collect_vec();
    let Some(([org, vdc], names)) = parts
        .split_first_chunk()
        .filter(|(_, names)| names.len() == steps.len())
    else {
        let form = ["org", "vdc"].iter().chain(steps).join(separator);
        let problem = Problem::error(format!("{id:?} is not the id of a {}", kind.noun()));
        return Err(problem.hint(format!("write it as {form}")).into());
    };
    let place = Place {
        org: (*org).to_owned(),
        vdc: (*vdc).to_owned(),
    };
    let vdc = Vdc::open(&cloud.client, &place).await?;
    let names = Value::object(
        steps
            .iter()
            .copied()
            .zip(names.iter().map(|name| Value::from(*name))),
    );
    let record = Record {
        // `config` lacks what is not known yet, so it cannot say what the object was made from.
        origin_unknown: true,
        ..Record::new(&vdc, kind.the_one(&vdc, &names).await?)
    };
    let attributes = record.reread(kind, &vdc, config).await?;
    for argument in kind
        .arguments()
        .iter()
        .filter(|it| it.role == Role::Identity)
    {
        let (declared, live) = (config.get(argument.name), attributes.get(argument.name));
        let is_given = argument.is_set(declared) && declared.is_wholly_known();
        if is_given && !meets(&argument.normal(live), &argument.normal(declared)) {
            return Err(Problem::error(format!(
                "this is not the {} that the files describe",
                kind.noun()
            ))
            .detail(format!("its `{}` is {live}", argument.name))
            .hint("check the id, or make the files match")
            .at(argument.name)
            .into());
        }
    }
    Ok(record.object(kind, &attributes, config))
}
