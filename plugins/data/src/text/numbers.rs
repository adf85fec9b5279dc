//! Numbers from text, and text from numbers as C's `printf` writes it.

use std::str::FromStr;

use tenon_abi::{Bytes, Complex32, Complex64, DType, Element, Node, Result, Tensor};
use tenon_abi::{bail, bf16, ensure, f16, status};

use super::trim;
use crate::define::{Kernel, Ops, kernel};
use crate::shapes::elementwise;
use crate::tensors::{collect, map, quoted};

/// The most that `width` and `precision` may be.
const MAX_DIGITS: i64 = 1 << 14;

pub fn define(ops: &mut Ops) {
    ops.pure(
        "StringToNumber(string_tensor: string) -> (output: out_type) \
         [out_type: {float, double, int32, int64, uint32, uint64} = float]",
        elementwise,
        to_number,
    );
    ops.pure(
        "AsString(input: T) -> (output: string) \
         [T: {realnumbertype, complex64, complex128, bool, variant, string}; precision: int = -1; \
         scientific: bool = false; shortest: bool = false; width: int = -1; fill: string = '']",
        elementwise,
        as_string,
    );
}

/// A number, with any whitespace around it.
fn parse<T: Element + FromStr>(text: &[u8]) -> Result<T> {
    let number = str::from_utf8(trim(text)).ok().and_then(|text| {
        let in_decimal =
            || hexadecimal(text).filter(|_| T::DTYPE.is_float()).map(|x| x.to_string());
        text.parse().ok().or_else(|| in_decimal()?.parse().ok())
    });
    number.ok_or_else(|| status!(InvalidArgument, "{} is not a {}", quoted(text), T::DTYPE))
}

/// A float such as `0x1.8p1`.
fn hexadecimal(text: &str) -> Option<f64> {
    let text = text.to_ascii_lowercase();
    let (sign, rest) = text.split_once("0x").filter(|(sign, _)| ["", "+", "-"].contains(sign))?;
    let (digits, exponent) = rest.split_once('p').unwrap_or((rest, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()? as f64;
    let scale = (f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64).exp2();
    Some(if sign == "-" { -mantissa } else { mantissa } * scale)
}

/// A vector of the numbers or strings that `texts` spell.
pub fn parse_all(texts: &[&[u8]], dtype: DType) -> Result<Tensor> {
    fn all<T: Element + FromStr>(texts: &[&[u8]]) -> Result<Tensor> {
        Ok(Tensor::vector(&texts.iter().map(|text| parse(text)).collect::<Result<Vec<T>>>()?))
    }
    match dtype {
        DType::F32 => all::<f32>(texts),
        DType::F64 => all::<f64>(texts),
        DType::I32 => all::<i32>(texts),
        DType::I64 => all::<i64>(texts),
        DType::U32 => all::<u32>(texts),
        DType::U64 => all::<u64>(texts),
        DType::STRING => collect(&[texts.len()], texts.iter().map(|&t| Bytes::from(t))),
        _ => bail!(InvalidArgument, "values of {dtype} cannot be read from text"),
    }
}

fn to_number(node: &Node) -> Result<Kernel> {
    let dtype = node.attr("out_type")?;
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        let texts: Vec<&[u8]> = input.as_slice::<Bytes>()?.iter().map(|text| &**text).collect();
        Ok(vec![parse_all(&texts, dtype)?.reshaped(input.shape())?])
    })
}

/// A conversion of `printf`, such as `%08.3f`.
#[derive(Clone, Copy, Default)]
pub struct Printf {
    flag: Option<u8>,
    width: usize,
    precision: usize,
    notation: Notation,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Notation {
    #[default]
    Fixed,
    Scientific,
    General,
}

impl Printf {
    /// `%.Ng`.
    pub fn general(precision: usize) -> Self {
        Self { precision, notation: Notation::General, ..Self::default() }
    }

    pub fn real(self, x: f64) -> String {
        let digits = match self.notation {
            _ if x.is_nan() => "nan".to_owned(),
            _ if x.is_infinite() => "inf".to_owned(),
            Notation::Fixed => self.pointed(format!("{:.*}", self.precision, x.abs())),
            Notation::Scientific => {
                let (mantissa, exponent) = scientific(x.abs(), self.precision);
                format!("{}e{exponent:+03}", self.pointed(mantissa))
            }
            Notation::General => {
                let decimals = self.precision.max(1) - 1;
                let (mantissa, exponent) = scientific(x.abs(), decimals);
                if (-4..=decimals as i64).contains(&exponent) {
                    self.pointed(format!("{:.*}", (decimals as i64 - exponent) as usize, x.abs()))
                } else {
                    format!("{}e{exponent:+03}", self.pointed(mantissa))
                }
            }
        };
        self.padded(x.is_sign_negative(), digits, x.is_finite())
    }

    /// `#` keeps the point and the zeros after it.
    fn pointed(self, mut digits: String) -> String {
        match (self.flag == Some(b'#'), digits.contains('.')) {
            (true, false) => digits.push('.'),
            (false, true) if self.notation == Notation::General => {
                digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
            }
            _ => {}
        }
        digits
    }

    fn integer(self, x: i128, signed: bool) -> String {
        let flag = self.flag.filter(|flag| signed || !b"+ ".contains(flag));
        Self { flag, ..self }.padded(x < 0, (x.unsigned_abs() as u64).to_string(), true)
    }

    fn padded(self, negative: bool, digits: String, is_number: bool) -> String {
        let sign = match self.flag {
            _ if negative => "-",
            Some(b'+') => "+",
            Some(b' ') => " ",
            _ => "",
        };
        let gap = self.width.saturating_sub(sign.len() + digits.len());
        match self.flag {
            _ if gap == 0 && sign.is_empty() => digits,
            Some(b'-') => [sign, &digits, &" ".repeat(gap)].concat(),
            Some(b'0') if is_number => [sign, &"0".repeat(gap), &digits].concat(),
            _ => [&" ".repeat(gap), sign, &digits].concat(),
        }
    }

    fn complex(self, re: f64, im: f64) -> String {
        format!("({},{})", self.real(re), self.real(im))
    }

    fn text(self, text: &[u8]) -> Vec<u8> {
        let (gap, mut padded) = (self.width.saturating_sub(text.len()), text.to_vec());
        let at = if self.flag == Some(b'-') { text.len() } else { 0 };
        padded.splice(at..at, std::iter::repeat_n(b' ', gap));
        padded
    }
}

fn scientific(x: f64, decimals: usize) -> (String, i64) {
    let mut text = format!("{x:.decimals$e}");
    let exponent = text.split_off(text.find('e').unwrap_or_default());
    (text, exponent[1..].parse().unwrap_or_default())
}

fn printf_of(node: &Node) -> Result<Printf> {
    let (dtype, fill): (DType, Bytes) = (node.attr("T")?, node.attr("fill")?);
    let (width, precision): (i64, i64) = (node.attr("width")?, node.attr("precision")?);
    let notation = match (node.attr("scientific")?, node.attr("shortest")?) {
        (false, false) => Notation::Fixed,
        (true, false) => Notation::Scientific,
        (false, true) => Notation::General,
        (true, true) => bail!(InvalidArgument, "scientific and shortest cannot both be set"),
    };
    ensure!(
        dtype.is_float() || dtype.is_complex() || (notation == Notation::Fixed && precision < 0),
        "scientific, shortest and precision are for floats, not {dtype}"
    );
    let is_flag = matches!(*fill, [] | [b' ' | b'+' | b'-' | b'0' | b'#']);
    ensure!(is_flag, "fill must be one of ' ', '+', '-', '0' and '#', not {}", quoted(&fill));
    ensure!(width.max(precision) <= MAX_DIGITS, "width and precision must be at most {MAX_DIGITS}");
    let (width, precision) = (width.try_into().unwrap_or(0), precision.try_into().unwrap_or(6));
    Ok(Printf { flag: fill.first().copied(), width, precision, notation })
}

fn as_string(node: &Node) -> Result<Kernel> {
    let printf = printf_of(node)?;
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        macro_rules! spell {
            ($($($type:ty),+ => |$x:ident| $text:expr;)*) => {$($(
                if input.dtype() == <$type>::DTYPE {
                    return map(&**call, &input, |$x: &$type| Ok(Bytes::from($text)));
                }
            )+)*};
        }
        spell! {
            i8, i16, i32, i64 => |x| printf.integer((*x).into(), true);
            u8, u16, u32, u64 => |x| printf.integer((*x).into(), false);
            f16, bf16, f32 => |x| printf.real((*x).into());
            f64 => |x| printf.real(*x);
            Complex32 => |x| printf.complex(x.re.into(), x.im.into());
            Complex64 => |x| printf.complex(x.re, x.im);
            bool => |x| x.to_string();
            Bytes => |x| printf.text(x);
        }
        bail!(Unimplemented, "AsString cannot describe a {}", input.dtype())
    })
}
