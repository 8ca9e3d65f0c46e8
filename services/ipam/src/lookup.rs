//! The data sources that find exactly one object.

use crate::api::{Api, Query as Filter};
use crate::field::{Field, Kind, Usage};
use crate::record::{Model, Record, as_text, host};
use crate::resource::{Rule, check};
use crate::{catalog, devices};
use underpin_executor::{Problem, Query, Session};
use underpin_values::{Schema, Value};

const MATCHES_NAMED: usize = 3;
/// NetBox's filter of this name finds a range only by an address with the range's own mask.
const CONTAINS: &str = "contains";

pub(crate) struct Lookup {
    pub(crate) name: &'static str,
    pub(crate) model: &'static Model,
    pub(crate) fields: &'static [&'static [Field]],
    /// The arguments that may be set, each with its query parameter.
    pub(crate) filters: &'static [(&'static str, &'static str)],
    pub(crate) deprecated: &'static [(&'static str, &'static str)],
    pub(crate) rules: &'static [Rule],
}

impl Lookup {
    fn fields(&self) -> impl Iterator<Item = &'static Field> + use<> {
        self.fields.iter().copied().flatten()
    }

    fn parameter(&self, field: &Field) -> Option<&'static str> {
        let filter = self
            .filters
            .iter()
            .find(|(argument, _)| *argument == field.argument);
        filter.map(|(_, parameter)| *parameter)
    }

    pub(crate) fn schema(&self) -> Schema {
        let schema =
            self.fields()
                .fold(Schema::new(), |schema, field| match self.parameter(field) {
                    Some(_) if field.usage == Usage::Required => {
                        schema.required(field.argument, field.ty())
                    }
                    Some(_) => schema.optional_computed(field.argument, field.ty()),
                    None => schema.computed(field.argument, field.ty()),
                });
        self.deprecated
            .iter()
            .fold(schema, |schema, (name, advice)| {
                schema.deprecated(name, advice)
            })
    }

    fn filter(&self, config: &Value) -> Filter {
        let text = |value: &Value| as_text(&value.to_json().unwrap_or_default());
        let mut filter = Filter::new();
        for field in self.fields() {
            let value = config.get(field.argument);
            match self.parameter(field).filter(|_| field.is_set(value)) {
                Some(prefix) if matches!(field.kind, Kind::CustomFields) => {
                    let entries = value.entries().iter();
                    filter.extend(
                        entries.map(|(name, value)| (format!("{prefix}{name}"), text(value))),
                    );
                }
                Some(parameter) => filter.push((parameter.to_owned(), text(value))),
                None => {}
            }
        }
        filter
    }

    /// NetBox matches custom fields by substring, and ignores those that do not exist.
    fn confirms(&self, config: &Value, record: &Record) -> bool {
        if let Some(address) = config
            .get(CONTAINS)
            .as_str()
            .and_then(|text| host(text.trim()))
        {
            let (start, end) = (
                host(record.fields.text("start_address")),
                host(record.fields.text("end_address")),
            );
            return (start..=end).contains(&Some(address));
        }
        let mut custom = self
            .fields()
            .filter(|field| matches!(field.kind, Kind::CustomFields));
        custom.all(|field| {
            field
                .encode(config.get(field.argument))
                .unmet_by(&record.fields)
                .is_empty()
        })
    }

    fn attributes(&self, config: &Value, record: &Record) -> Value {
        Value::object(self.fields().map(|field| {
            let asked = config.get(field.argument);
            let echoes = field.is_set(asked) && !matches!(field.kind, Kind::CustomFields);
            (
                field.argument,
                if echoes {
                    asked.clone()
                } else {
                    field.read(record)
                },
            )
        }))
    }
}

pub(crate) async fn read(api: &Api, session: &Session, query: &Query) -> Result<Value, Problem> {
    if query.type_name == devices::NAME {
        return devices::read(api, &query.config).await;
    }
    let (lookup, config) = (catalog::lookup(&query.type_name)?, &query.config);
    let (model, noun) = (lookup.model, lookup.model.noun);
    if let Some(problem) = check(&lookup.fields().collect::<Vec<_>>(), lookup.rules, config)
        .into_iter()
        .next()
    {
        return Err(problem);
    }
    let filter = lookup.filter(config);
    let Some(first) = lookup.filters.first().filter(|_| !filter.is_empty()) else {
        let arguments: Vec<_> = lookup
            .filters
            .iter()
            .map(|(argument, _)| *argument)
            .collect();
        return Err(Problem::error(format!("nothing says which {noun} to find"))
            .hint(format!("set at least one of `{}`", arguments.join("`, `"))));
    };
    let mut sent = filter.clone();
    sent.retain(|(parameter, _)| parameter != CONTAINS);
    let records = session
        .once(&format!("{} {sent:?}", model.path), api.list(model, &sent))
        .await?;
    let matches: Vec<_> = records
        .iter()
        .filter(|record| lookup.confirms(config, record))
        .collect();
    let terms: Vec<_> = filter
        .iter()
        .map(|(name, value)| format!("{name} = {value}"))
        .collect();
    let terms = terms.join(", ");
    let problem = match matches[..] {
        [record] => return Ok(lookup.attributes(config, record)),
        [] => Problem::error(format!("NetBox has no {noun} with {terms}"))
            .hint("create it in NetBox, or check that the token may view it"),
        _ => {
            let named = matches.iter().take(MATCHES_NAMED);
            let named: Vec<_> = named
                .map(|record| format!("{} (id {})", record.title(model), record.id))
                .collect();
            Problem::error(format!("NetBox has more than one {noun} with {terms}"))
                .detail(format!(
                    "{} match, among them {}",
                    matches.len(),
                    named.join(", ")
                ))
                .hint("add an argument that tells them apart")
        }
    };
    Err(if config.get(first.0).is_null() {
        problem
    } else {
        problem.at(first.0)
    })
}
