//! Ops whose results are bools, and what strings can do elementwise.

use std::convert::identity;

use tenon_abi::{Bytes, CPU, Call, DType, Element, KernelDef, Registrar, Result, Tensor};
use tenon_geometry::broadcast;

use super::same_shapes;
use crate::numeric::{Cx, Flag, Walk, elementwise, filled, in_blocks, loops, map, table};

pub fn register(registrar: &mut Registrar) {
    table! { registrar, identity;
        "Less" => { ordered: |x, y| Flag::new(x < y), bytes: |x, y| Flag::new(x < y) }
        "LessEqual" => { ordered: |x, y| Flag::new(x <= y), bytes: |x, y| Flag::new(x <= y) }
        "Greater" => { ordered: |x, y| Flag::new(x > y), bytes: |x, y| Flag::new(x > y) }
        "GreaterEqual" => { ordered: |x, y| Flag::new(x >= y), bytes: |x, y| Flag::new(x >= y) }
        "IsFinite" => { floats: |x| Flag::new(x.is_finite()) }
        "IsInf" => { floats: |x| Flag::new(x.is_infinite()) }
        "IsNan" => { floats: |x| Flag::new(x.is_nan()) }
        "LogicalNot" => { bools: |x| Flag::new(!x.is_set()) }
        "LogicalAnd" => { bools: |x, y| Flag::new(x.is_set() & y.is_set()) }
        "LogicalOr" => { bools: |x, y| Flag::new(x.is_set() | y.is_set()) }
    }
    elementwise(registrar, "ApproximateEqual", |node, dtype| {
        let tolerance: f32 = node.attr("tolerance")?;
        let inner = loops!(dtype, floats: |x, y| Flag::new((x - y).abs() <= T::from(tolerance)))?;
        Ok(inner.checking(same_shapes))
    });
    equality(registrar, "Equal", false);
    equality(registrar, "NotEqual", true);
    registrar.function_kernel(
        KernelDef::new("Add", CPU).rank(1).types("T", &[DType::STRING]),
        |call| {
            let [x, y] = call.take_inputs()?;
            let join = |x: &[u8], y: &[u8]| {
                let mut text = call.vec_for(x.len() + y.len())?;
                text.extend_from_slice(x);
                text.extend_from_slice(y);
                Ok(Bytes::from(text))
            };
            call.set_output(0, zip_strings(&**call, &x, &y, join)?)
        },
    );
}

fn equality(registrar: &mut Registrar, op: &str, is_negated: bool) {
    registrar.kernel(KernelDef::new(op, CPU), move |node| {
        let must_broadcast: bool = node.attr("incompatible_shape_error")?;
        let inner = match node.inputs[0].dtype {
            DType::STRING => None,
            dtype => Some(loops!(dtype,
                numbers: |x, y| Flag::new((x == y) != is_negated),
                bytes: |x, y| Flag::new((x == y) != is_negated),
                bools: |x, y| Flag::new((x.is_set() == y.is_set()) != is_negated),
            )?),
        };
        Ok(move |call: &mut Call| {
            let [x, y] = call.take_inputs()?;
            let result = match &inner {
                _ if !must_broadcast && broadcast(x.shape(), y.shape()).is_err() => {
                    Tensor::scalar(is_negated)
                }
                Some(inner) => map(&**call, inner, &[&x, &y], DType::BOOL)?,
                None => zip_strings(&**call, &x, &y, |x, y| Ok((x == y) != is_negated))?,
            };
            call.set_output(0, result)
        })
    });
}

fn zip_strings<T: Element>(
    cx: &Cx,
    x: &Tensor,
    y: &Tensor,
    function: impl Fn(&[u8], &[u8]) -> Result<T> + Sync,
) -> Result<Tensor> {
    let shape = broadcast(x.shape(), y.shape())?;
    tenon_abi::Shape::count(&shape)?;
    let (x_walk, y_walk) = (Walk::new(x.shape(), &shape), Walk::new(y.shape(), &shape));
    let (x, y) = (x.as_slice::<Bytes>()?, y.as_slice::<Bytes>()?);
    filled(cx, &shape, |results| {
        in_blocks(cx, results, 1, 32, &|first, results: &mut [T]| {
            results.iter_mut().zip(first..).try_for_each(|(to, index)| {
                function(&x[x_walk.offset(index)], &y[y_walk.offset(index)]).map(|made| *to = made)
            })
        })
    })
}
