//! Terraform's numbers are binary floats of 512 bits, and their rounding shows: `0.1 * 3` is not
//! `0.3`. A [`Number`](crate::Number) stands for one by the shortest decimal that reads back as it.

use std::num::NonZeroU64;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};

const BITS: i64 = 512;
/// No two decimals of this many digits read as the same float.
const SAFE_DIGITS: u64 = 153;

/// The float nearest to `dividend / divisor`, with all of its digits. A tie goes to the even one.
pub(crate) fn quotient(dividend: &BigDecimal, divisor: &BigDecimal) -> BigDecimal {
    if dividend.is_zero() {
        return BigDecimal::zero();
    }
    let scale = (dividend.fractional_digit_count()).max(divisor.fractional_digit_count());
    let whole = |decimal: &BigDecimal| decimal.abs().with_scale(scale).into_bigint_and_exponent().0;
    let (mut above, mut below) = (whole(dividend), whole(divisor));
    let mut exponent = above.bits() as i64 - below.bits() as i64 - BITS;
    above <<= (-exponent).max(0);
    below <<= exponent.max(0);
    if above >= &below << BITS {
        below <<= 1;
        exponent += 1;
    }
    let mut mantissa = &above / &below;
    let twice_rest = (above - &mantissa * &below) << 1;
    if twice_rest > below || (twice_rest == below && mantissa.bit(0)) {
        mantissa += 1;
    }
    if dividend.is_negative() != divisor.is_negative() {
        mantissa = -mantissa;
    }
    let halvings = (-exponent).max(0);
    let digits = (mantissa << exponent.max(0)) * BigInt::from(5).pow(halvings as u32);
    BigDecimal::new(digits, halvings)
}

/// The float nearest to `decimal`, with all of its digits.
pub(crate) fn nearest(decimal: &BigDecimal) -> BigDecimal {
    let zeros = u64::try_from(-decimal.fractional_digit_count());
    if zeros.is_ok_and(|zeros| decimal.digits() + zeros <= SAFE_DIGITS) {
        return decimal.clone();
    }
    quotient(decimal, &1.into())
}

/// The shortest decimal that reads as the same float as `decimal`.
pub(crate) fn shortest(decimal: &BigDecimal) -> BigDecimal {
    if decimal.digits() <= SAFE_DIGITS {
        return decimal.normalized();
    }
    let float = nearest(decimal);
    (SAFE_DIGITS..=SAFE_DIGITS + 3)
        .filter_map(NonZeroU64::new)
        .map(|digits| float.with_precision_round(digits, RoundingMode::HalfEven))
        .find(|candidate| nearest(candidate) == float)
        .unwrap_or(float)
        .normalized()
}
