//! Ops that work element by element, each as a formula.

use tenon_abi::{Context, DType, Prepare, Registrar, Result, Tensor, bail, ensure, status};

use super::epilogue::Activation;
use super::formula::{Formula, INPUTS, clear};
use super::{Compute, add, on_floats, single, untyped};
use crate::adapter::Gpu;
use crate::launch::{Operand, vector_type};

const NUMBERS: [DType; 2] = [DType::F32, DType::I32];

/// An op, its expression for floats, and the one for `int32` if it takes that.
type Arithmetic = (&'static str, &'static str, Option<&'static str>);

const fn for_numbers(op: &'static str, expression: &'static str) -> Arithmetic {
    (op, expression, Some(expression))
}

const ARITHMETIC: &[Arithmetic] = &[
    for_numbers("Add", "$0 + $1"),
    for_numbers("AddV2", "$0 + $1"),
    for_numbers("Sub", "$0 - $1"),
    for_numbers("Mul", "$0 * $1"),
    for_numbers("SquaredDifference", "($0 - $1) * ($0 - $1)"),
    for_numbers("Neg", "-$0"),
    for_numbers("Abs", "abs($0)"),
    for_numbers("Square", "$0 * $0"),
    ("Maximum", "maximum($0, $1)", Some("max($0, $1)")),
    ("Minimum", "minimum($0, $1)", Some("min($0, $1)")),
    ("Div", "$0 / $1", None),
    ("RealDiv", "$0 / $1", None),
    ("DivNoNan", "select($0 / $1, ZERO, $1 == ZERO)", None),
    ("Pow", "power($0, $1)", None),
    ("Reciprocal", "1 / $0", None),
    ("Sqrt", "square_root($0)", None),
    ("Rsqrt", "1 / square_root($0)", None),
    ("Exp", "exponential($0)", None),
    ("Log", "logarithm($0)", None),
    ("Erf", "erf($0)", None),
    ("Erfc", "erfc($0)", None),
    ("Floor", "floor($0)", None),
    ("Ceil", "ceil($0)", None),
];

/// An op, its operator, and whether the result is then negated. NaN fails every operator.
const COMPARISONS: [(&str, &str, bool); 6] = [
    ("Less", "<", false),
    ("LessEqual", "<=", false),
    ("Greater", ">", false),
    ("GreaterEqual", ">=", false),
    ("Equal", "==", false),
    ("NotEqual", "==", true),
];

const LOGIC: [(&str, &str); 3] =
    [("LogicalAnd", "$0 & $1"), ("LogicalOr", "$0 | $1"), ("LogicalNot", "1 - $0")];

pub fn register(registrar: &mut Registrar) {
    for &(op, for_floats, for_ints) in ARITHMETIC {
        let types = &NUMBERS[..1 + usize::from(for_ints.is_some())];
        add(registrar, untyped(op).types("T", types), move |node| {
            let dtype = node.attr("T")?;
            let expression = for_ints.filter(|_| dtype == DType::I32).unwrap_or(for_floats);
            mapping(Formula::new(expression), dtype)
        });
    }
    for (op, operator, is_negated) in COMPARISONS {
        add(registrar, untyped(op).types("T", &NUMBERS), move |node| {
            comparison(node, operator, is_negated)
        });
    }
    for (op, expression) in LOGIC {
        add(registrar, untyped(op), |_| mapping(Formula::new(expression), DType::BOOL));
    }
    add(registrar, untyped("SelectV2").types("T", &NUMBERS), |node| {
        mapping(Formula::new("select($2, $1, $0 != vec4u())"), node.attr("T")?)
    });
    for op in ["Relu", "Relu6", "LeakyRelu", "Sigmoid", "Tanh"] {
        add(registrar, on_floats(op), move |node| {
            mapping(Activation::named(op, node.attr("alpha").unwrap_or(0.0))?.formula(), DType::F32)
        });
    }
    add(registrar, untyped("_TenonActivation"), |node| {
        mapping(Activation::of(node.node)?.formula(), DType::F32)
    });
    add(registrar, untyped("_TenonElementwise"), program);
    add(registrar, untyped("AddN").types("T", &NUMBERS), sum);
    add(registrar, on_floats("BiasAdd"), |node| per_channel(node, Formula::new("$0 + $1")));
    for op in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"] {
        let def = on_floats(op);
        add(
            registrar,
            if op.contains('V') { def.types("U", &[DType::F32]) } else { def },
            batch_norm,
        );
    }
    let sources = [DType::F32, DType::I32, DType::BOOL, DType::U8];
    add(registrar, untyped("Cast").types("SrcT", &sources).types("DstT", &sources[..3]), cast);
    let def = untyped("Range").types("Tidx", &NUMBERS).host_memory(&["start", "limit", "delta"]);
    add(registrar, def, |_| single(range));
}

fn mapping(formula: Formula, dtype: DType) -> Result<Compute> {
    single(move |context, inputs| formula.map(context, inputs, dtype))
}

fn comparison(node: &Prepare, operator: &str, is_negated: bool) -> Result<Compute> {
    if node.attr("incompatible_shape_error") == Ok(false) {
        bail!(Unimplemented, "the GPU compares only shapes that broadcast");
    }
    let ordered = if node.inputs[0].dtype == DType::F32 { " & !either_nan($0, $1)" } else { "" };
    let not = if is_negated { "!" } else { "" };
    mapping(Formula::new(&format!("vec4u({not}(($0 {operator} $1){ordered}))")), DType::BOOL)
}

fn cast(node: &Prepare) -> Result<Compute> {
    let (from, to): (DType, DType) = (node.attr("SrcT")?, node.attr("DstT")?);
    let expression = match to {
        DType::BOOL => format!("vec4u(!($0 == {}()))", vector_type(from)),
        _ => format!("{}($0)", vector_type(to)),
    };
    mapping(Formula::new(&expression), to)
}

fn decline_too_many_inputs(node: &Prepare) -> Result<()> {
    let bindings = Gpu::of(&**node)?.driver.limits.max_storage_buffers_per_shader_stage;
    let most = INPUTS.len().min(bindings as usize - 1);
    if node.inputs.len() > most {
        bail!(Unimplemented, "a shader reads at most {most} tensors");
    }
    Ok(())
}

fn sum(node: &Prepare) -> Result<Compute> {
    decline_too_many_inputs(node)?;
    let terms: Vec<String> = (0..node.inputs.len()).map(|index| format!("${index}")).collect();
    let formula = Formula::new(&terms.join(" + "));
    single(move |context, inputs| {
        let shape = inputs[0].shape();
        ensure!(inputs.iter().all(|x| x.shape() == shape), "the inputs must all be {shape:?}");
        formula.map(context, inputs, inputs[0].dtype())
    })
}

fn program(node: &Prepare) -> Result<Compute> {
    decline_too_many_inputs(node)?;
    let (ops, operands): (Vec<String>, Vec<i64>) = (node.attr("ops")?, node.attr("operands")?);
    ensure!(operands.len() == 2 * ops.len(), "each op needs two operands");
    let mut formula = Formula::program();
    for ((op, pair), value) in ops.iter().zip(operands.chunks(2)).zip(node.inputs.len()..) {
        let arithmetic = ARITHMETIC.iter().find(|(name, ..)| name == op);
        let expression = match arithmetic {
            Some(&(_, expression, _)) => expression,
            None => Activation::step(op)?,
        };
        let pair = if pair[1] == -1 { &pair[..1] } else { pair };
        let operands: Vec<usize> = pair.iter().map(|&operand| operand as usize).collect();
        let count = 1 + usize::from(expression.contains("$1"));
        let fits = operands.len() == count && operands.iter().all(|&operand| operand < value);
        ensure!(fits, "{op} cannot read the values {pair:?}");
        formula = formula.then(value, expression, &operands);
    }
    mapping(formula, DType::F32)
}

/// A formula of a tensor and of vectors that have a number for each of its channels.
fn per_channel(node: &Prepare, formula: Formula) -> Result<Compute> {
    let channels_first = node.attr::<String>("data_format")?.starts_with("NC");
    single(move |context, inputs| {
        let (x, shape) = (&inputs[0], inputs[0].shape());
        ensure!(x.rank() >= 2, "the input must have a batch and channels, not the shape {shape:?}");
        let axis = if channels_first { 1 } else { x.rank() - 1 };
        let spread = [&[shape[axis]], &vec![1; x.rank() - 1 - axis][..]].concat();
        let mut operands = vec![x.clone()];
        for vector in &inputs[1..] {
            let given = vector.shape();
            ensure!(given == &spread[..1], "{given:?} is not one for each channel of {shape:?}");
            operands.push(vector.clone().reshaped(&spread)?);
        }
        formula.map(context, &operands, DType::F32)
    })
}

fn batch_norm(node: &Prepare) -> Result<Compute> {
    if node.attr("is_training")? {
        bail!(Unimplemented, "the GPU runs batch norm only for inference");
    }
    let formula = Formula::new("($0 - $3) * ($1 / square_root($4 + bitcast<f32>(p.epsilon))) + $2");
    let normalize =
        per_channel(node, formula.with("epsilon", node.attr::<f32>("epsilon")?.to_bits()))?;
    let has_reserve = node.node.op() == "FusedBatchNormV3";
    Ok(Box::new(move |context, inputs| {
        let shape = inputs[0].shape();
        ensure!(matches!(shape.len(), 4 | 5), "the input must have rank 4 or 5, not be {shape:?}");
        let mut outputs = normalize(context, inputs)?;
        outputs.extend([&inputs[3..], &inputs[3..]].concat());
        if has_reserve {
            outputs.push(context.allocate(DType::F32, &[])?);
            clear(context, &outputs[5])?;
        }
        Ok(outputs)
    }))
}

fn range(context: &dyn Context, inputs: &[Tensor]) -> Result<Tensor> {
    let dtype = inputs[0].dtype();
    let number = |index: usize| -> Result<(f64, u32)> {
        ensure!(inputs[index].rank() <= 1, "start, limit and delta must be scalars");
        match dtype {
            DType::F32 => inputs[index].item::<f32>().map(|&x| (x.into(), x.to_bits())),
            _ => inputs[index].item::<i32>().map(|&x| (x.into(), x as u32)),
        }
    };
    let ((start, start_bits), (limit, _), (delta, delta_bits)) =
        (number(0)?, number(1)?, number(2)?);
    let steps = match dtype {
        DType::F32 => f64::from((limit as f32 - start as f32) / delta as f32),
        _ => (limit - start) / delta,
    };
    let astray = || status!(InvalidArgument, "steps of {delta} lead not from {start} to {limit}");
    let count =
        Some(steps).filter(|steps| steps.is_finite() && *steps >= 0.0).ok_or_else(astray)?;

    let y = context.allocate(dtype, &[count.ceil() as usize])?;
    let vector = vector_type(dtype);
    let [first, step] = ["first", "step"].map(|name| format!("bitcast<{vector}>(vec4(p.{name}))"));
    let formula =
        Formula::new(&format!("{first} + {vector}(p.columns_start + column + LANES) * {step}"));
    let formula = formula.with("first", start_bits).with("step", delta_bits);
    formula.apply(context, Vec::new(), Operand::of(&y))?;
    Ok(y)
}
