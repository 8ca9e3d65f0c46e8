//! Values on the wire: MessagePack that names no types, but where the schema leaves them open.

use crate::json::parse_type;
use crate::{Error, messages::Encoded};
use rmpv::Value as Packed;
use underpin_values::{ConversionError, Number, Path, Step, Type, Value, View};

const MAX_DEPTH: usize = 400;

type Fitted<T> = Result<T, ConversionError>;

/// Drops the sensitive marks.
pub(crate) fn encode(value: &Value, ty: &Type) -> Result<Encoded, Error> {
    let unfit = |cause: &dyn std::error::Error| {
        Error::Unfit(format!("the provider cannot take this value: {cause}"))
    };
    let packed = pack(value, ty).map_err(|cause| unfit(&cause))?;
    let mut encoded = Encoded::default();
    rmpv::encode::write_value(&mut encoded.msgpack, &packed).map_err(|cause| unfit(&cause))?;
    Ok(encoded)
}

/// A value that was left out is null.
pub(crate) fn decode(encoded: Option<Encoded>, ty: &Type) -> Result<Value, Error> {
    let broken = |cause: &dyn std::error::Error| {
        Error::Broken(format!("a value does not match its own schema: {cause}"))
    };
    let Encoded { msgpack, json } = encoded.unwrap_or_default();
    let value = if !msgpack.is_empty() {
        let packed = rmpv::decode::read_value_with_max_depth(&mut &msgpack[..], MAX_DEPTH);
        unpack(&packed.map_err(|cause| broken(&cause))?, ty)
    } else if !json.is_empty() {
        let json = serde_json::from_slice(&json).map_err(|cause| broken(&cause))?;
        crate::json::read(&json, ty)
    } else {
        Ok(Value::null(ty.clone()))
    };
    value.map_err(|cause| broken(&cause))
}

fn pack(value: &Value, ty: &Type) -> Fitted<Packed> {
    if *ty == Type::Any && value.ty() != Type::Any {
        let own = value.ty();
        let spelt = Packed::Binary(own.to_json().to_string().into_bytes());
        return Ok(Packed::Array(vec![spelt, pack(value, &own)?]));
    }
    let member = |step: Step, member: &Value, ty: &Type| {
        // The path would give away the keys of a sensitive map.
        pack(member, ty).map_err(|cause| match value.is_sensitive() {
            true => misfit(cause.message),
            false => within(step, cause),
        })
    };
    let entry = |name: &String, ty: &Type| {
        let packed = member(Step::from(name.as_str()), value.get(name), ty)?;
        Ok((name.as_str().into(), packed))
    };
    match (value.view(), ty) {
        (View::Null, _) => Ok(Packed::Nil),
        (View::Unknown, _) => Ok(Packed::Ext(0, vec![0])),
        (View::Bool(flag), Type::Bool) => Ok(flag.into()),
        (View::Number(number), Type::Number) => Ok(pack_number(number)),
        (View::String(text), Type::String) => Ok(text.into()),
        (_, Type::Bool | Type::Number | Type::String) => pack(&value.convert(ty)?, ty),
        (View::Map(entries) | View::Object(entries), Type::Map(element)) => {
            let entries = entries.keys().map(|key| entry(key, element));
            entries.collect::<Fitted<_>>().map(Packed::Map)
        }
        (View::Map(entries) | View::Object(entries), Type::Object(object)) => {
            let is_stray = |name: &&String| !object.attributes.contains_key(*name);
            if let Some(name) = entries.keys().find(is_stray) {
                return Err(misfit(format!("there is no attribute {name:?}")));
            }
            let entries = object.attributes.iter().map(|(name, ty)| entry(name, ty));
            entries.collect::<Fitted<_>>().map(Packed::Map)
        }
        (View::List(items) | View::Set(items) | View::Tuple(items), _) => {
            let items = value.steps().zip(element_types(ty, items.len())?);
            let items = items.map(|((step, item), ty)| member(step, item, ty));
            items.collect::<Fitted<_>>().map(Packed::Array)
        }
        _ => Err(required(ty)),
    }
}

/// Text keeps every digit, where a float would not.
fn pack_number(number: &Number) -> Packed {
    match number.to_i64() {
        Some(integer) => integer.into(),
        None if number.is_finite() => number.to_string().into(),
        None => Packed::F64(number.to_f64()),
    }
}

fn unpack(packed: &Packed, ty: &Type) -> Fitted<Value> {
    match (packed, ty) {
        (Packed::Nil, _) => Ok(Value::null(ty.clone())),
        // Some extensions say more about the unknown, which is safe to forget.
        (Packed::Ext(..), _) => Ok(Value::unknown(ty.clone())),
        (Packed::Array(pair), Type::Any) => {
            let [spelt, packed] = &pair[..] else {
                return Err(required(ty));
            };
            let own = spelt.as_slice().and_then(parse_type);
            unpack(packed, &own.ok_or_else(|| misfit("its type is malformed"))?)
        }
        (Packed::Boolean(flag), Type::Bool) => Ok((*flag).into()),
        (_, Type::Number) => (unpack_number(packed).map(Value::from)).ok_or_else(|| required(ty)),
        (_, Type::String) => text(packed).map(Value::from),
        (Packed::Array(items), _) => {
            let items = items
                .iter()
                .zip(element_types(ty, items.len())?)
                .enumerate();
            let items = items.map(|(index, (item, ty))| {
                unpack(item, ty).map_err(|cause| within(Step::Index(index), cause))
            });
            let items = items.collect::<Fitted<Vec<_>>>()?;
            match ty {
                Type::List(element) if !element.contains_any() => {
                    Ok(Value::list(Type::clone(element), items))
                }
                Type::Set(element) if !element.contains_any() => {
                    Ok(Value::set(Type::clone(element), items))
                }
                Type::Tuple(_) => Ok(Value::tuple(items)),
                _ => Value::tuple(items).convert(ty),
            }
        }
        (Packed::Map(entries), Type::Map(_) | Type::Object(_)) => {
            let entries = entries.iter().map(|(key, packed)| {
                let key = text(key)?;
                let ty = ty.element().or(ty.attribute(&key));
                let ty = ty.ok_or_else(|| misfit(format!("there is no attribute {key:?}")))?;
                let value = unpack(packed, ty).map_err(|cause| within(key.as_str().into(), cause));
                Ok((key, value?))
            });
            let entries = entries.collect::<Fitted<Vec<_>>>()?;
            match ty {
                Type::Map(element) if !element.contains_any() => {
                    Ok(Value::map(Type::clone(element), entries))
                }
                Type::Object(object) if object.attributes.len() == entries.len() => {
                    Ok(Value::object(entries))
                }
                _ => Value::object(entries).convert(ty),
            }
        }
        _ => Err(required(ty)),
    }
}

fn unpack_number(packed: &Packed) -> Option<Number> {
    match packed {
        Packed::Integer(integer) => integer.to_string().parse().ok(),
        Packed::String(text) => text.as_str()?.parse().ok(),
        _ => match packed.as_f64()? {
            // The shortest spelling of a large whole float has other digits than the float.
            whole if whole.fract() == 0.0 => format!("{whole:.0}").parse().ok(),
            float => Number::from_f64(float).ok(),
        },
    }
}

/// Go's strings may hold any bytes. A state file would replace the invalid ones too.
fn text(packed: &Packed) -> Fitted<String> {
    let bytes = packed.as_slice().ok_or_else(|| required(&Type::String))?;
    Ok(String::from_utf8_lossy(bytes).into_owned())
}

fn element_types(ty: &Type, length: usize) -> Fitted<Vec<&Type>> {
    match ty {
        Type::List(element) | Type::Set(element) => Ok(vec![element; length]),
        Type::Tuple(types) if types.len() == length => Ok(types.iter().collect()),
        _ => Err(required(ty)),
    }
}

fn misfit(message: impl Into<String>) -> ConversionError {
    ConversionError {
        path: Path::new(),
        message: message.into(),
    }
}

fn required(ty: &Type) -> ConversionError {
    misfit(format!("{} is required", ty.described()))
}

fn within(step: Step, mut cause: ConversionError) -> ConversionError {
    cause.path.insert(0, step);
    cause
}
