//! Activation functions and biases, with their gradients.

use std::convert::identity;

use tenon_abi::{CPU, Call, KernelDef, Registrar};

use super::Channels;
use crate::math::{addition, same_shapes};
use crate::numeric::elementary::{exp_m1, sigmoid, softplus};
use crate::numeric::{Number, Ordered, compute, elementwise, kernels, loops, map, table};
use crate::reduce::sum;

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_FLOOR: f64 = 1.758_099_340_847_376_8;

pub fn register(registrar: &mut Registrar) {
    table! { registrar, identity;
        "Relu" => { ordered: |x| x.larger(T::ZERO) }
        "Relu6" => { ordered: |x| x.larger(T::ZERO).smaller(T::of(6.0)) }
        "Softsign" => { floats: |x| x / (x.abs() + 1.0) }
    }
    table! { registrar, |inner| inner.costing(8);
        "Elu" => { floats: |x| if x < 0.0 { exp_m1(x) } else { x } }
        "Selu" => {
            floats: |x| if x < 0.0 { T::of(SELU_FLOOR) * exp_m1(x) } else { T::of(SELU_SCALE) * x }
        }
        "Softplus" => { floats: |x| softplus(x) }
    }
    table! { registrar, |inner| inner.checking(same_shapes);
        "ReluGrad" => { ordered: |dy, x| dy.times(T::from(x > T::ZERO)) }
        "Relu6Grad" => { ordered: |dy, x| dy.times(T::from((x > T::ZERO) & (x < T::of(6.0)))) }
        "EluGrad" => { floats: |dy, y| if y < 0.0 { (y + 1.0) * dy } else { dy } }
        "SeluGrad" => {
            floats: |dy, y| dy * if y < 0.0 { y + T::of(SELU_FLOOR) } else { T::of(SELU_SCALE) }
        }
        "SoftplusGrad" => { floats: |dy, x| dy * sigmoid(x) }
        "SoftsignGrad" => { floats: |dy, x| dy / ((x.abs() + 1.0) * (x.abs() + 1.0)) }
    }
    elementwise(registrar, "LeakyRelu", |node, dtype| {
        let alpha: f32 = node.attr("alpha")?;
        loops!(dtype, floats: |x| if x > 0.0 { x } else { x * T::from(alpha) })
    });
    elementwise(registrar, "LeakyReluGrad", |node, dtype| {
        let alpha: f32 = node.attr("alpha")?;
        let inner = loops!(dtype, floats: |dy, x| if x > 0.0 { dy } else { dy * T::from(alpha) })?;
        Ok(inner.checking(same_shapes))
    });

    for op in ["BiasAdd", "BiasAddV1"] {
        registrar.kernel(KernelDef::new(op, CPU), |node| {
            let (channels, add) = (Channels::of(node), addition(node.inputs[0].dtype)?);
            Ok(move |call: &mut Call| {
                let [x, bias] = call.take_inputs()?;
                let bias = channels.spread("the bias", &bias, &x)?;
                let y = map(&**call, &add, &[&x, &bias], x.dtype())?;
                call.set_output(0, y)
            })
        });
    }
    kernels(registrar, "BiasAddGrad", |node| {
        let channels = Channels::of(node);
        compute(move |cx, [dy]| {
            let axis = channels.axis(&dy)?;
            Ok([sum(cx, &dy, &|other| other != axis)?.reshaped(&[dy.shape()[axis]])?])
        })
    });
}
