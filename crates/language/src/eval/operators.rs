//! Operators and the conditional.

use underpin_values::{Type, Value};

use super::{Evaluator, require};
use crate::diagnostic::Outcome;
use crate::source::Span;
use crate::syntax::{Expr, Operator};

const OPERAND: &str = "this operand";

impl Evaluator<'_> {
    pub(super) fn not(&mut self, operand: &Expr) -> Outcome<Value> {
        let value = self.evaluate_as(operand, &Type::Bool, OPERAND)?;
        Ok(value.as_bool().map_or(value.clone(), |flag| {
            Value::from(!flag).marked_if(value.is_sensitive())
        }))
    }

    pub(super) fn negate(&mut self, operand: &Expr) -> Outcome<Value> {
        let value = self.evaluate_as(operand, &Type::Number, OPERAND)?;
        Ok(value.as_number().map_or(value.clone(), |number| {
            Value::from(-number).marked_if(value.is_sensitive())
        }))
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
        choose(&condition, arms, &then.span.to(&otherwise.span))
    }
}

type Operand<'a> = (Outcome<Value>, &'a Span);

fn apply(operator: Operator, left: Operand, right: Operand) -> Outcome<Value> {
    let typed = |(value, span): Operand, ty: Type| require(&value?, &ty, OPERAND, span);
    match operator {
        Operator::Or | Operator::And => logic(
            operator == Operator::Or,
            typed(left, Type::Bool),
            typed(right, Type::Bool),
        ),
        Operator::Equal => Ok(left.0?.equals(&right.0?)),
        Operator::NotEqual => {
            let equal = left.0?.equals(&right.0?);
            Ok(equal.as_bool().map_or(equal.clone(), |flag| {
                Value::from(!flag).marked_if(equal.is_sensitive())
            }))
        }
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

/// An operand equal to `decisive` settles the result, even if the other one is an error.
fn logic(decisive: bool, left: Outcome<Value>, right: Outcome<Value>) -> Outcome<Value> {
    let operands = || [&left, &right].into_iter().flatten();
    let sensitive = operands().any(Value::is_sensitive);
    let result = if operands().any(|operand| operand.as_bool() == Some(decisive)) {
        Value::from(decisive)
    } else if left?.is_unknown() || right?.is_unknown() {
        Value::unknown(Type::Bool)
    } else {
        Value::from(!decisive)
    };
    Ok(result.marked_if(sensitive))
}

fn arithmetic(operator: Operator, left: &Value, right: &Value, span: &Span) -> Outcome<Value> {
    use Operator::{Add, Divide, Greater, GreaterOrEqual, Less, LessOrEqual, Multiply, Subtract};
    let result = match (left.as_number().zip(right.as_number()), operator) {
        (None, Less | LessOrEqual | Greater | GreaterOrEqual) => Ok(Value::unknown(Type::Bool)),
        (None, _) => Ok(Value::unknown(Type::Number)),
        (Some((a, b)), Less) => Ok(Value::from(a < b)),
        (Some((a, b)), LessOrEqual) => Ok(Value::from(a <= b)),
        (Some((a, b)), Greater) => Ok(Value::from(a > b)),
        (Some((a, b)), GreaterOrEqual) => Ok(Value::from(a >= b)),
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

fn choose(condition: &Value, arms: [Outcome<Value>; 2], span: &Span) -> Outcome<Value> {
    let [a, b] = arms
        .each_ref()
        .map(|arm| arm.as_ref().map_or(Value::UNKNOWN, Value::clone));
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
        None => Value::unknown(ty),
    };
    Ok(result.marked_if(condition.is_sensitive() || a.is_sensitive() || b.is_sensitive()))
}
