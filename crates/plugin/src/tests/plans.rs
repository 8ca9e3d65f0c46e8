use super::drawing::{Draw, text};
use super::{assert_same, paths, value};
use crate::changes::changes_at;
use crate::departures;
use crate::shape::{Bounds, Flags, Form, Member, Shape};
use underpin_values::{Nesting, Path, Type, Value};

/// `value` with every `id` replaced, at any depth.
fn with_ids(value: &Value, id: &mut impl FnMut() -> Value) -> Value {
    value.map_members(|step, member| match step.name() {
        Some("id") => id(),
        _ => with_ids(member, id),
    })
}

fn without_ids(value: &Value) -> Value {
    with_ids(value, &mut || Value::null(Type::String))
}

#[test]
fn a_proposal_adds_only_what_is_computed_and_changes_nothing_unasked() {
    let mut kept = 0;
    for seed in 0..300 {
        let mut draw = Draw::new(seed);
        let shape = draw.shape(1, true);
        let ty = shape.schema().implied_type();
        let config = without_ids(&draw.value(&ty));
        let mut ids = (0..).map(|id: u32| Value::from(id.to_string()));
        let prior = with_ids(&config, &mut || ids.next().unwrap());
        assert_eq!(shape.propose(&prior, &config), prior, "seed {seed}");
        assert_eq!(shape.propose(&Value::NULL, &config), config, "seed {seed}");
        kept += usize::from(prior != config);

        let edited = without_ids(&draw.value(&ty));
        let proposed = shape.propose(&prior, &edited);
        assert_eq!(without_ids(&proposed), edited, "seed {seed}");
        assert_eq!(proposed.ty(), ty, "seed {seed}");
    }
    assert!(kept > 200);
}

fn rule() -> Shape {
    let members = [
        ("key", text(|it| it.required = true)),
        ("id", text(|it| it.computed = true)),
        (
            "token",
            text(|it| (it.optional, it.sensitive) = (true, true)),
        ),
    ];
    Shape(members.map(|(name, it)| (name.to_owned(), it)).into())
}

fn holding(form: Form, flags: Flags) -> Shape {
    Shape([("rule".to_owned(), Member { form, flags })].into())
}

fn blocks(nesting: Nesting) -> Shape {
    let form = Form::Block(nesting, rule(), Bounds::default());
    holding(form, Flags::default())
}

fn rules(shape: &Shape, rules: &[(&str, Option<&str>)]) -> Value {
    let rules = rules.iter();
    let rules = rules.map(|(key, id)| value!({"key": key, "id": id, "token": null}));
    let body = Value::object([("rule", Value::tuple(rules))]);
    body.convert(&shape.schema().implied_type()).unwrap()
}

#[test]
fn lists_are_paired_by_position_and_sets_by_what_is_configured() {
    let check = |nesting, expected: &[_]| {
        let shape = blocks(nesting);
        let prior = rules(&shape, &[("a", Some("1")), ("b", Some("2"))]);
        let config = rules(&shape, &[("b", None), ("c", None)]);
        assert_eq!(shape.propose(&prior, &config), rules(&shape, expected));
    };
    check(Nesting::List, &[("b", Some("1")), ("c", Some("2"))]);
    check(Nesting::Set, &[("b", Some("2")), ("c", None)]);
}

#[test]
fn a_computed_nested_attribute_goes_if_it_was_once_configured() {
    let flags = Flags {
        optional: true,
        computed: true,
        ..Flags::default()
    };
    let shape = holding(Form::Nested(Nesting::Single, rule()), flags);
    let config = value!({"rule": null});
    let computed = value!({"rule": {"id": "1", "key": null}});
    assert_same(&shape.propose(&computed, &config), &computed);
    let configured = value!({"rule": {"id": "1", "key": "a"}});
    assert_same(&shape.propose(&configured, &config), &config);
}

#[test]
fn members_of_nested_attributes_are_optional_and_sensitive_by_themselves() {
    let shape = holding(Form::Nested(Nesting::Map, rule()), Flags::default());
    let ty = &shape.schema().attributes["rule"].ty;
    assert!(value!({"x": {"token": "t"}}).convert(ty).is_err());
    let written = value!({"x": {"key": "a"}, "y": {"key": "b", "token": "t"}});
    let body = Value::object([("rule", written.convert(ty).unwrap())]);
    let found = shape.find(&body, |it| it.sensitive);
    assert_eq!(paths(&found), [r#"rule["y"].token"#]);
}

#[test]
fn blocks_that_a_provider_leaves_null_are_empty() {
    let filled = |nesting| blocks(nesting).with_empty_blocks(&value!({"rule": null}));
    assert_same(&filled(Nesting::Single), &value!({"rule": null}));
    assert_same(&filled(Nesting::Set), &value!({"rule": []}));
    assert_same(&filled(Nesting::Map), &value!({"rule": {}}));
    let group = value!({"rule": {"id": null, "key": null, "token": null}});
    assert_same(&filled(Nesting::Group), &group);
}

#[test]
fn only_a_real_or_possible_change_forces_a_replacement() {
    let path = Path::attribute("disk").join(0).join("size");
    let changes = |planned: Value| changes_at(&path, &value!({"disk": [{"size": 1}]}), &planned);
    assert!(!changes(value!({"disk": [{"size": 1}, {"size": 2}]})));
    assert!(changes(value!({"disk": [{"size": 2}]})));
    assert!(changes(value!({"disk": []})));
    let unknown = Value::object([("disk", Value::UNKNOWN)]);
    assert!(changes_at(&path, &value!({"disk": []}), &unknown));
}

#[test]
fn a_result_may_only_fill_in_what_was_unknown() {
    let tags = Value::set(Type::String, ["a".into(), Value::unknown(Type::String)]);
    let planned = (value!({"size": 1}).with("id", Value::UNKNOWN)).with("tags", tags);
    let found = |later: Value| paths(&departures(&planned, &later));
    assert!(found(value!({"id": "7", "size": 1, "tags": ["a"]})).is_empty());
    let other = value!({"id": null, "size": 2, "tags": ["b", "c"]});
    assert_eq!(found(other), ["size", "tags"]);
}
