use super::drawing::Draw;
use super::{assert_same, value};
use crate::messages::Encoded;
use crate::msgpack::{decode, encode};
use crate::{Error, json};
use underpin_values::{Number, Type, Value};

fn unpacked(msgpack: &[u8], ty: &Type) -> Result<Value, Error> {
    let (msgpack, json) = (msgpack.to_vec(), Vec::new());
    decode(Some(Encoded { msgpack, json }), ty)
}

#[test]
fn any_value_comes_back_whole_and_no_part_of_one_passes_for_it() {
    for seed in 0..500 {
        let mut draw = Draw::new(seed);
        draw.unknowns = true;
        let ty = draw.ty(3, true);
        let value = draw.value(&ty);
        let bytes = encode(&value.marked(), &ty).unwrap().msgpack;
        assert_eq!(unpacked(&bytes, &ty), Ok(value), "seed {seed}");
        if bytes.len() > 1 {
            assert!(unpacked(&bytes[..bytes.len() - 1], &ty).is_err());
        }
        let spelt = ty.to_json().to_string();
        assert_eq!(json::parse_type(spelt.as_bytes()), Some(ty));
    }
}

#[test]
fn the_bytes_are_those_of_the_protocol() {
    let bytes = |value: Value, ty: Type| encode(&value, &ty).unwrap().msgpack;
    assert_eq!(bytes(Value::UNKNOWN, Type::String), b"\xd4\0\0");
    assert_eq!(
        bytes(value!("x"), Type::Any),
        b"\x92\xc4\x08\"string\"\xa1x"
    );
    assert_eq!(bytes(value!(0.1), Type::Number), b"\xa30.1");
    let infinity = Value::from(Number::infinity());
    assert_eq!(bytes(infinity, Type::Number), b"\xcb\x7f\xf0\0\0\0\0\0\0");
    let ty = Type::object([("a", Type::Bool), ("b", Type::set(Type::Number))]);
    assert_eq!(
        bytes(value!({"b": ["1"]}), ty),
        b"\x82\xa1a\xc0\xa1b\x91\x01"
    );
}

#[test]
fn other_spellings_of_a_value_are_read() {
    let refined = unpacked(b"\xc7\x03\x0c\x81\x01\xc2", &Type::String);
    assert_eq!(refined, Ok(Value::unknown(Type::String)));
    let number = |bytes: &[u8]| unpacked(bytes, &Type::Number).unwrap().to_string();
    assert_eq!(number(b"\xca\x3f\0\0\0"), "0.5");
    assert_eq!(
        number(b"\xcb\x44\x50\0\0\0\0\0\0"),
        "1180591620717411303424"
    );
    assert_eq!(
        unpacked(b"\xa2a\xff", &Type::String),
        Ok("a\u{fffd}".into())
    );
}

#[test]
fn state_json_names_the_type_where_the_schema_does_not() {
    let ty = Type::object([("open", Type::Any), ("unset", Type::Any)]);
    let value = value!({"unset": null}).with("open", Value::string_set(["x"]));
    let text = json::with_types(&value, &ty).to_json_text().unwrap();
    let expected = r#"{"open":{"type":["set","string"],"value":["x"]},"unset":null}"#;
    assert_eq!(text, expected);
    let (msgpack, json) = (Vec::new(), text.into_bytes());
    assert_eq!(decode(Some(Encoded { msgpack, json }), &ty), Ok(value));
    let older = value!({"dropped": [1]});
    assert_same(&json::with_types(&older, &ty), &older);
}

#[test]
fn a_misfit_is_located_unless_that_shows_a_secret() {
    let ty = Type::object([("ports", Type::map(Type::Bool))]);
    let error = |ports: Value| {
        let body = Value::object([("ports", ports)]);
        encode(&body, &ty).unwrap_err().to_string()
    };
    let ports = value!({"hunter2": []});
    assert!(error(ports.clone()).contains("at ports.hunter2: a bool is required"));
    assert!(error(ports.marked()).contains("at ports: a bool is required"));
}
