//! Operators and the conditional.

use underpin_values::{Type, Value};

use super::{Evaluator, require};
use crate::diagnostic::Outcome;
use crate::source::Span;
use crate::syntax::{Expr, Kind, Operator};

const OPERAND: &str = "this operand";

impl Evaluator<'_> {
    pub(super) fn not(&mut self, operand: &Expr) -> Outcome<Value> {
        let value = self.evaluate_as(operand, &Type::Bool, OPERAND)?;
        Ok(opposite(&value))
    }

    pub(super) fn negate(&mut self, operand: &Expr) -> Outcome<Value> {
        let value = self.evaluate_as(operand, &Type::Number, OPERAND)?;
        let negated = value.as_number().map(|number| Value::from(-number));
        Ok(or_unknown(negated, Type::Number).marked_if(value.is_sensitive()))
    }

    pub(super) fn operation(&mut self, first: &Expr, chain: &[(Operator, Expr)]) -> Outcome<Value> {
        let mut result = self.attempt(first)?;
        let mut left_span = first.span.clone();
        for (operator, operand) in chain {
            let right = self.attempt(operand)?;
            result = apply(*operator, (result, &left_span), (right, &operand.span));
            left_span.end = operand.span.end;
        }
        result
    }

    pub(super) fn conditional(
        &mut self,
        condition: &Expr,
        then: &Expr,
        otherwise: &Expr,
    ) -> Outcome<Value> {
        let condition = self.evaluate_as(condition, &Type::Bool, "this condition")?;
        // Both arms decide the type of the result, so both are evaluated.
        let arms = [self.attempt(then)?, self.attempt(otherwise)?];
        choose(&condition, arms, [then, otherwise])
    }
}

type Operand<'a> = (Outcome<Value>, &'a Span);

/// No operator gives null.
fn or_unknown(result: Option<Value>, ty: Type) -> Value {
    result.unwrap_or_else(|| Value::unknown(ty).never_null())
}

fn opposite(flag: &Value) -> Value {
    let opposite = flag.as_bool().map(|flag| Value::from(!flag));
    or_unknown(opposite, Type::Bool).marked_if(flag.is_sensitive())
}

fn apply(operator: Operator, left: Operand, right: Operand) -> Outcome<Value> {
    let typed = |(value, span): Operand, ty: Type| require(&value?, &ty, OPERAND, span);
    match operator {
        Operator::Or | Operator::And => {
            let decisive = operator == Operator::Or;
            logic(decisive, flag(left, decisive)?, flag(right, decisive)?)
        }
        Operator::Equal => Ok(left.0?.equals(&right.0?)),
        Operator::NotEqual => Ok(opposite(&left.0?.equals(&right.0?))),
        Operator::Less => is_less(left, right),
        Operator::Greater => is_less(right, left),
        Operator::GreaterOrEqual => Ok(opposite(&is_less(left, right)?)),
        Operator::LessOrEqual => Ok(opposite(&is_less(right, left)?)),
        _ => {
            let span = left.1.to(right.1);
            arithmetic(
                operator,
                &typed(left, Type::Number)?,
                &typed(right, Type::Number)?,
                &span,
            )
        }
    }
}

/// The inner error is one that the other operand may excuse. For `&&`, null counts as false.
fn flag((value, span): Operand, is_or: bool) -> Outcome<Outcome<Value>> {
    Ok(match value {
        Ok(value) if !value.is_null() => Ok(require(&value, &Type::Bool, OPERAND, span)?),
        Ok(null) if is_or => require(&null, &Type::Bool, OPERAND, span),
        Ok(null) => Ok(Value::from(false).marked_if(null.is_sensitive())),
        Err(error) => Err(error),
    })
}

/// An operand equal to `decisive` settles the result, even if the other one is an error.
fn logic(decisive: bool, left: Outcome<Value>, right: Outcome<Value>) -> Outcome<Value> {
    let operands = || [&left, &right].into_iter().flatten();
    let sensitive = operands().any(Value::is_sensitive);
    let result = if operands().any(|operand| operand.as_bool() == Some(decisive)) {
        Value::from(decisive)
    } else if left?.is_unknown() || right?.is_unknown() {
        Value::unknown(Type::Bool).never_null()
    } else {
        Value::from(!decisive)
    };
    Ok(result.marked_if(sensitive))
}

fn is_less(left: Operand, right: Operand) -> Outcome<Value> {
    let number = |(value, span): Operand| require(&value?, &Type::Number, OPERAND, span);
    let (left, right) = (number(left)?, number(right)?);
    let verdict = match left.bounds().zip(right.bounds()) {
        Some(((_, most), (least, _))) if most < least => Some(true.into()),
        Some(((least, _), (_, most))) if least >= most => Some(false.into()),
        _ => None,
    };
    Ok(or_unknown(verdict, Type::Bool).marked_if(left.is_sensitive() || right.is_sensitive()))
}

fn arithmetic(operator: Operator, left: &Value, right: &Value, span: &Span) -> Outcome<Value> {
    use Operator::{Add, Divide, Multiply, Subtract};
    let result = match (left.as_number().zip(right.as_number()), operator) {
        (None, _) => Ok(Value::unknown(Type::Number).never_null()),
        (Some((a, b)), Add) => a.checked_add(b).map(Value::from),
        (Some((a, b)), Subtract) => a.checked_sub(b).map(Value::from),
        (Some((a, b)), Multiply) => a.checked_mul(b).map(Value::from),
        (Some((a, b)), Divide) => a.checked_div(b).map(Value::from),
        (Some((a, b)), _) => a.checked_rem(b).map(Value::from),
    };
    let result =
        result.map_err(|cause| span.error(format!("this calculation has no result: {cause}")))?;
    Ok(result.marked_if(left.is_sensitive() || right.is_sensitive()))
}

/// What is certain about a value that will be one of two.
fn either(a: &Value, b: &Value, ty: Type) -> Value {
    if a.is_null() && b.is_null() {
        return Value::null(ty);
    }
    let has_bounds = a.ty() == b.ty() && (ty == Type::Number || ty.element().is_some());
    let mut result = Value::unknown(ty);
    if a.is_never_null() && b.is_never_null() {
        result = result.never_null();
    }
    match a.bounds().zip(b.bounds()) {
        Some((a, b)) if has_bounds => result.between(a.0.min(b.0), a.1.max(b.1)),
        _ => result,
    }
}

/// What the form of an expression tells about the value that it failed to give.
fn outline(expression: &Expr) -> Value {
    match &*expression.kind {
        Kind::Literal(value) => value.clone(),
        Kind::Template(_) => Value::unknown(Type::String),
        Kind::Tuple(elements) => Value::tuple(elements.iter().map(outline)),
        _ => Value::UNKNOWN,
    }
}

fn choose(condition: &Value, arms: [Outcome<Value>; 2], written: [&Expr; 2]) -> Outcome<Value> {
    let span = written[0].span.to(&written[1].span);
    let [a, b] = [0, 1].map(|arm| match &arms[arm] {
        Ok(value) => value.clone(),
        Err(_) => outline(written[arm]),
    });
    let types = [a.ty(), b.ty()];
    let inconsistent = || {
        let error = span.error("the two results of this conditional have no type in common");
        // An object's type spells out its keys.
        let secret = a.contains_sensitive() || b.contains_sensitive();
        if secret {
            error
        } else {
            error.detail(format!("One is {}, the other {}.", types[0], types[1]))
        }
    };
    let open = [&a, &b]
        .into_iter()
        .zip(&types)
        .any(|(arm, ty)| arm.is_unknown() && *ty == Type::Any);
    let ty = if open {
        Type::Any
    } else {
        Type::unify(&types).ok_or_else(inconsistent)?
    };
    let [then, otherwise] = arms;
    let result = match condition.as_bool() {
        Some(flag) => if flag { then } else { otherwise }?
            .convert(&ty)
            .map_err(|_| inconsistent())?,
        None => either(&a, &b, ty),
    };
    Ok(result.marked_if(condition.is_sensitive() || a.is_sensitive() || b.is_sensitive()))
}
