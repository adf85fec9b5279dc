//! Kernels that check or print values.

use std::io::Write;
use std::sync::atomic::{AtomicI64, Ordering};

use tenon_abi::{
    Bytes, Call, Complex32, Complex64, DType, Element, Node, Registrar, Result, Tensor, bail, bf16,
    ensure, f16,
};

use crate::args::{plain, prepared, require_scalar};
use crate::numeric::cast;

pub fn register(registrar: &mut Registrar) {
    for op in ["CheckNumerics", "CheckNumericsV2"] {
        prepared(registrar, op, |node| node.attr("message"), check_numerics);
    }
    prepared(
        registrar,
        "Assert",
        |node| node.attr("summarize"),
        |call, &shown| {
            let [condition] = call.take_inputs()?;
            require_scalar("the condition", &condition)?;
            ensure!(*condition.item()?, "assertion failed: {}", summarize(call.take_rest(), shown));
            Ok(())
        },
    );
    plain(registrar, "ToBool", |call| {
        let [x] = call.take_inputs()?;
        let truth = match (x.rank(), x.dtype()) {
            (0, DType::STRING) => Tensor::scalar(!x.item::<Bytes>()?.is_empty()),
            (0, _) => cast(&**call, &x, DType::BOOL)?,
            _ => Tensor::scalar(!x.is_empty()),
        };
        call.set_output(0, truth)
    });
    prepared(registrar, "Print", Print::of, print);
}

/// The first `shown` elements of each tensor, or all if that is negative.
fn summarize(tensors: &[Tensor], shown: i64) -> String {
    let shown = usize::try_from(shown).unwrap_or(usize::MAX);
    let words = |tensor: &Tensor| -> Vec<String> {
        macro_rules! show {
            ($($type:ty),*) => {$(
                if tensor.dtype() == <$type>::DTYPE && let Ok(elements) = tensor.as_slice::<$type>() {
                    return elements.iter().take(shown).map(<$type>::to_string).collect();
                }
            )*};
        }
        show!(
            bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex32, Complex64
        );
        match tensor.as_slice::<Bytes>() {
            Ok(strings) => strings
                .iter()
                .take(shown)
                .map(|text| String::from_utf8_lossy(text).into())
                .collect(),
            Err(_) => vec![format!("{tensor:?}")],
        }
    };
    let summary = |tensor| {
        format!("[{}{}]", words(tensor).join(" "), if tensor.len() > shown { "..." } else { "" })
    };
    tensors.iter().map(summary).collect::<Vec<_>>().join(" ")
}

fn check_numerics(call: &mut Call, message: &Bytes) -> Result<()> {
    let [x] = call.take_inputs()?;
    macro_rules! faults {
        ($type:ty) => {
            x.as_slice::<$type>()?.iter().fold((false, false), |(nan, infinite), value| {
                (nan | value.is_nan(), infinite | value.is_infinite())
            })
        };
    }
    let faults = match x.dtype() {
        DType::F16 => faults!(f16),
        DType::BF16 => faults!(bf16),
        DType::F32 => faults!(f32),
        _ => faults!(f64),
    };
    let found = match faults {
        (false, false) => return call.set_output(0, x),
        (true, false) => "NaN",
        (false, true) => "Inf",
        (true, true) => "Inf and NaN",
    };
    bail!(InvalidArgument, "{}: the tensor had {found} values", String::from_utf8_lossy(message))
}

struct Print {
    message: Bytes,
    shown: i64,
    limit: i64,
    runs: AtomicI64,
}

impl Print {
    fn of(node: &Node) -> Result<Self> {
        let (message, shown) = (node.attr("message")?, node.attr("summarize")?);
        Ok(Self { message, shown, limit: node.attr("first_n")?, runs: AtomicI64::new(0) })
    }
}

fn print(call: &mut Call, Print { message, shown, limit, runs }: &Print) -> Result<()> {
    let [x] = call.take_inputs()?;
    if *limit < 0 || runs.fetch_add(1, Ordering::Relaxed) < *limit {
        let line = [message, summarize(call.take_rest(), *shown).as_bytes(), b"\n"].concat();
        std::io::stderr().write_all(&line)?;
    }
    call.set_output(0, x)
}
