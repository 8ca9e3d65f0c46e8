use std::fmt;
use std::ops::Neg;
use std::str::FromStr;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};

/// About what Terraform's 512-bit mantissa holds.
const DIGITS: u64 = 154;
/// A quotient keeps a few more, so that `1 / 3 * 3` rounds back to 1.
const QUOTIENT_DIGITS: u64 = DIGITS + 4;
const MAX_EXPONENT: i64 = 1000;
const MAX_TEXT_BYTES: usize = 4096;

/// A decimal number, exact to 154 significant digits, between 1e-1000 and 1e1000 in size.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Number(BigDecimal);

/// Why there is no such number. The message never repeats the input, which may be a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    #[error("a decimal number is required")]
    Malformed,
    #[error("the number is out of range: its size must be between 1e-1000 and 1e1000")]
    OutOfRange,
    #[error("cannot divide by zero")]
    DivisionByZero,
}

impl Number {
    fn rounded(decimal: BigDecimal, digits: u64) -> Result<Self, NumberError> {
        if decimal.is_zero() {
            return Ok(Self::default());
        }
        let exponent =
            i128::from(decimal.digits()) - 1 - i128::from(decimal.fractional_digit_count());
        if exponent.abs() > i128::from(MAX_EXPONENT) {
            return Err(NumberError::OutOfRange);
        }
        let excess = decimal.digits().saturating_sub(digits) as i64;
        let scale = decimal.fractional_digit_count() - excess;
        Ok(Self(
            decimal
                .with_scale_round(scale, RoundingMode::HalfEven)
                .normalized(),
        ))
    }

    pub fn from_decimal(decimal: BigDecimal) -> Result<Self, NumberError> {
        Self::rounded(decimal, DIGITS)
    }

    /// The shortest decimal that reads back as `float`.
    pub fn from_f64(float: f64) -> Result<Self, NumberError> {
        if !float.is_finite() {
            return Err(NumberError::OutOfRange);
        }
        format!("{float:e}").parse()
    }

    pub fn as_decimal(&self) -> &BigDecimal {
        &self.0
    }

    /// `None` unless the number is whole and fits.
    pub fn to_i64(&self) -> Option<i64> {
        self.0.to_i64().filter(|_| self.is_integer())
    }

    /// `None` unless the number is whole and fits.
    pub fn to_u64(&self) -> Option<u64> {
        self.0.to_u64().filter(|_| self.is_integer())
    }

    /// The nearest float, which is infinite for a very large number.
    pub fn to_f64(&self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    pub fn is_integer(&self) -> bool {
        self.0.is_integer()
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_zero()
    }

    pub fn is_negative(&self) -> bool {
        self.0.is_negative()
    }

    pub fn abs(&self) -> Self {
        Self(self.0.abs())
    }

    pub fn floor(&self) -> Self {
        Self(self.0.with_scale_round(0, RoundingMode::Floor))
    }

    pub fn ceil(&self) -> Self {
        Self(self.0.with_scale_round(0, RoundingMode::Ceiling))
    }

    pub fn checked_add(&self, other: &Self) -> Result<Self, NumberError> {
        Self::from_decimal(&self.0 + &other.0)
    }

    pub fn checked_sub(&self, other: &Self) -> Result<Self, NumberError> {
        Self::from_decimal(&self.0 - &other.0)
    }

    pub fn checked_mul(&self, other: &Self) -> Result<Self, NumberError> {
        Self::from_decimal(&self.0 * &other.0)
    }

    pub fn checked_div(&self, divisor: &Self) -> Result<Self, NumberError> {
        if divisor.is_zero() {
            return Err(NumberError::DivisionByZero);
        }
        let (dividend_digits, dividend_scale) = self.0.as_bigint_and_exponent();
        let (divisor_digits, divisor_scale) = divisor.0.as_bigint_and_exponent();
        let shift = (QUOTIENT_DIGITS + divisor.0.digits() + 1) as u32;
        let digits = dividend_digits * BigInt::from(10).pow(shift) / divisor_digits;
        let scale = dividend_scale - divisor_scale + i64::from(shift);
        Self::rounded(BigDecimal::new(digits, scale), QUOTIENT_DIGITS)
    }

    /// The remainder has the sign of the dividend. As in Terraform, `x % 0` is `x`.
    pub fn checked_rem(&self, divisor: &Self) -> Result<Self, NumberError> {
        if divisor.is_zero() {
            return Ok(self.clone());
        }
        Self::from_decimal(&self.0 % &divisor.0)
    }
}

impl Neg for Number {
    type Output = Number;

    fn neg(self) -> Number {
        Number(-self.0)
    }
}

impl Neg for &Number {
    type Output = Number;

    fn neg(self) -> Number {
        -self.clone()
    }
}

impl FromStr for Number {
    type Err = NumberError;

    fn from_str(text: &str) -> Result<Self, NumberError> {
        // Rust's float grammar is Terraform's, but for the words "inf" and "nan".
        let has_digits = text.bytes().any(|byte| byte.is_ascii_digit());
        if !has_digits || text.parse::<f64>().is_err() {
            return Err(NumberError::Malformed);
        }
        if text.len() > MAX_TEXT_BYTES {
            return Err(NumberError::OutOfRange);
        }
        let decimal = text.parse().map_err(|_| NumberError::OutOfRange)?;
        Self::rounded(decimal, QUOTIENT_DIGITS)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.normalized().to_plain_string())
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Number {
            fn from(integer: $integer) -> Self {
                Self(BigInt::from(integer).into())
            }
        }

        impl From<$integer> for crate::Value {
            fn from(integer: $integer) -> Self {
                Number::from(integer).into()
            }
        }
    )*};
}

from_integers!(i32, i64, u8, u16, u32, u64, usize);
