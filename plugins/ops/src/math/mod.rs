//! Elementwise arithmetic, comparison and logic; casts, ranges and simulated quantization.

mod gradient;

use tenon_abi::{Dim, DimOp, Infer, Registrar, Result, TensorInfo};

use crate::define::{FLOAT, FLOAT_OR_COMPLEX, NUMBER, REAL, define, unchanged};
use crate::dims;
use crate::rules::{followed_count, known, set_values, shared_shape};

const INTEGER: &str = "T: {int8, int16, int32, int64, uint8, uint16, uint32, uint64}";
const SIGNED: &str =
    "T: {half, bfloat16, float, double, int8, int16, int32, int64, complex64, complex128}";
const ARITHMETIC: &str = "T: {realnumbertype, complex64, complex128}";
const SINGLE_OR_DOUBLE: &str = "T: {float, double}";
const COMPLEX_TO_REAL: &str =
    "T: {complex64, complex128} = complex64; Tout: {float, double} = float";
const BITS: &str = "num_bits: int = 8; narrow_range: bool = false";
const RANGE: &str = "min: float = -6; max: float = 6";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, gradient::of;
        Abs "(x: T) -> (y: T)"
            ["T: {half, bfloat16, float, double, int8, int16, int32, int64}"] => unchanged;
        Neg | Sign | Round | Inv | Reciprocal "(x: T) -> (y: T)" [SIGNED] => unchanged;
        Square "(x: T) -> (y: T)" [ARITHMETIC] => unchanged;
        Sqrt | Rsqrt | Exp | Expm1 | Log | Log1p | Sigmoid | Sin | Cos | Tan | Sinh | Cosh | Tanh
            | Asin | Acos | Atan | Asinh | Acosh | Atanh
            "(x: T) -> (y: T)" [FLOAT_OR_COMPLEX] => unchanged;
        Ceil | Floor | Rint | Erf | Erfc | Erfinv | Ndtri | Lgamma | Digamma
            | BesselI0 | BesselI0e | BesselI1 | BesselI1e "(x: T) -> (y: T)" [FLOAT] => unchanged;
        IsFinite | IsInf | IsNan "(x: T) -> (y: bool)" [FLOAT] => unchanged;
        InvGrad | ReciprocalGrad | RsqrtGrad | SqrtGrad | SigmoidGrad | TanhGrad
            "(y: T, dy: T) -> (z: T)" [FLOAT_OR_COMPLEX] => unchanged;

        Add "(x: T, y: T) -> (z: T)"
            ["T: {half, bfloat16, float, double, uint8, int8, int16, int32, int64, complex64,
              complex128, string}"] => |op| arithmetic(op, DimOp::Add);
        AddV2 "(x: T, y: T) -> (z: T)" [ARITHMETIC] => |op| arithmetic(op, DimOp::Add);
        Sub "(x: T, y: T) -> (z: T)" [ARITHMETIC] => |op| arithmetic(op, DimOp::Sub);
        Mul "(x: T, y: T) -> (z: T)" [ARITHMETIC] => |op| arithmetic(op, DimOp::Mul);
        FloorDiv "(x: T, y: T) -> (z: T)" [ARITHMETIC] => |op| arithmetic(op, DimOp::FloorDiv);
        Div | RealDiv | TruncateDiv "(x: T, y: T) -> (z: T)" [ARITHMETIC] => broadcast;
        MulNoNan | DivNoNan | Xdivy | Xlogy | Xlog1py
            "(x: T, y: T) -> (z: T)" [FLOAT_OR_COMPLEX] => broadcast;
        Mod | TruncateMod "(x: T, y: T) -> (z: T)"
            ["T: {int32, int64, half, bfloat16, float, double}"] => broadcast;
        FloorMod | Maximum | Minimum "(x: T, y: T) -> (z: T)" [REAL] => broadcast;
        Pow "(x: T, y: T) -> (z: T)" [SIGNED] => broadcast;
        SquaredDifference "(x: T, y: T) -> (z: T)"
            ["T: {half, bfloat16, float, double, int32, int64, complex64, complex128}"]
            => broadcast;
        Atan2 "(y: T, x: T) -> (z: T)" [FLOAT] => broadcast;
        NextAfter "(x1: T, x2: T) -> (output: T)" ["T: {double, float} = float"] => broadcast;
        Igamma | Igammac "(a: T, x: T) -> (z: T)" [FLOAT] => broadcast;
        Zeta "(x: T, q: T) -> (z: T)" [SINGLE_OR_DOUBLE] => broadcast;
        Polygamma "(a: T, x: T) -> (z: T)" [SINGLE_OR_DOUBLE] => broadcast;
        Betainc "(a: T, b: T, x: T) -> (z: T)" [SINGLE_OR_DOUBLE] => broadcast;
        AddN "(inputs: N * T) -> (sum: T)" ["N: int >= 1; T: {numbertype, variant}"] => all_equal;
        AccumulateNV2 "(inputs: N * T) -> (sum: T)"
            ["N: int >= 1", NUMBER, "shape: shape"] => all_equal;
        ClipByValue "(t: T, clip_value_min: T, clip_value_max: T) -> (output: T)"
            [NUMBER] => unchanged;

        Less | LessEqual | Greater | GreaterEqual "(x: T, y: T) -> (z: bool)" [REAL] => broadcast;
        Equal | NotEqual "(x: T, y: T) -> (z: bool)"
            ["T: type; incompatible_shape_error: bool = true"] => equality;
        ApproximateEqual "(x: T, y: T) -> (z: bool)"
            [NUMBER, "tolerance: float = 0.00001"] => all_equal;
        LogicalNot "(x: bool) -> (y: bool)" [] => unchanged;
        LogicalAnd | LogicalOr "(x: bool, y: bool) -> (z: bool)" [] => broadcast;
        Invert "(x: T) -> (y: T)" [INTEGER] => unchanged;
        PopulationCount "(x: T) -> (y: uint8)" [INTEGER] => unchanged;
        BitwiseAnd | BitwiseOr | BitwiseXor | LeftShift | RightShift
            "(x: T, y: T) -> (z: T)" [INTEGER] => broadcast;

        Complex "(real: T, imag: T) -> (out: Tout)"
            ["T: {float, double} = float; Tout: {complex64, complex128} = complex64"] => broadcast;
        ComplexAbs "(x: T) -> (y: Tout)" [COMPLEX_TO_REAL] => unchanged;
        Real | Imag | Angle "(input: T) -> (output: Tout)" [COMPLEX_TO_REAL] => unchanged;
        Conj "(input: T) -> (output: T)"
            ["T: {complex64, complex128, variant} = complex64"] => unchanged;

        Cast "(x: SrcT) -> (y: DstT)" ["SrcT: type; DstT: type; Truncate: bool = false"] => cast;
        Range "(start: Tidx, limit: Tidx, delta: Tidx) -> (output: Tidx)"
            ["Tidx: {half, bfloat16, float, double, int8, int16, int32, int64, uint16, uint32,
              uint64} = int32"] => range;
        LinSpace "(start: T, stop: T, num: Tidx) -> (output: T)"
            [FLOAT, "Tidx: {int32, int64} = int32"] => |op| op.set_shape(0, [dims::scalar(op, 2)]);
        Bucketize "(input: T) -> (output: int32)"
            ["T: {int32, int64, float, double}; boundaries: list(float)"] => unchanged;

        FakeQuantWithMinMaxArgs "(inputs: float) -> (outputs: float)" [RANGE, BITS] => unchanged;
        FakeQuantWithMinMaxArgsGradient "(gradients: float, inputs: float) -> (backprops: float)"
            [RANGE, BITS] => unchanged;
        FakeQuantWithMinMaxVars | FakeQuantWithMinMaxVarsPerChannel
            "(inputs: float, min: float, max: float) -> (outputs: float)" [BITS] => unchanged;
        FakeQuantWithMinMaxVarsGradient | FakeQuantWithMinMaxVarsPerChannelGradient
            "(gradients: float, inputs: float, min: float, max: float)
             -> (backprops_wrt_input: float, backprop_wrt_min: float, backprop_wrt_max: float)"
            [BITS] => unchanged;
        QuantizeAndDequantizeV2 | QuantizeAndDequantizeV4
            "(input: T, input_min: T, input_max: T) -> (output: T)"
            ["signed_input: bool = true; num_bits: int = 8; range_given: bool = false", FLOAT,
             "round_mode: {'HALF_TO_EVEN', 'HALF_UP'} = 'HALF_TO_EVEN'",
             "narrow_range: bool = false; axis: int = -1"] => unchanged;
        Dequantize "(input: T, min_range: float, max_range: float) -> (output: dtype)"
            ["T: quantizedtype; mode: {'MIN_COMBINED', 'MIN_FIRST', 'SCALED'} = 'MIN_COMBINED'",
             "narrow_range: bool = false; axis: int = -1; dtype: {bfloat16, float} = float"]
            => unchanged;
        QuantizeAndDequantizeV3
            "(input: T, input_min: T, input_max: T, num_bits: int32) -> (output: T)"
            ["signed_input: bool = true; range_given: bool = true", FLOAT,
             "narrow_range: bool = false; axis: int = -1"] => unchanged;
    }
}

fn broadcast(op: &mut Infer) -> Result<()> {
    let mut shape = Vec::new();
    for input in 0..op.inputs.len() {
        let Some(dims) = op.dims(input) else { return Ok(()) };
        shape = dims::broadcast(op, &shape, dims)?;
    }
    op.set_shape(0, shape)?;
    // Values that cannot be followed still get symbols, which later arithmetic can cancel.
    let are_followed = op.inputs.iter().all(|input| input.values().is_some());
    if let Some(count) = followed_count(&op.outputs[0]).filter(|_| are_followed) {
        op.outputs[0].set_values(vec![Dim::UNKNOWN; count]);
    }
    Ok(())
}

fn all_equal(op: &mut Infer) -> Result<Vec<Dim>> {
    shared_shape(op.inputs)
}

/// When shapes that do not broadcast are no error, the result may turn out to be one scalar.
fn equality(op: &mut Infer) -> Result<()> {
    let is_scalar = |input| op.dims(input).is_some_and(<[Dim]>::is_empty);
    if op.attr("incompatible_shape_error")? || is_scalar(0) || is_scalar(1) {
        broadcast(op)
    } else if op.inputs.iter().all(|input| input.shape.known().is_some()) {
        broadcast(op).or_else(|_| op.scalars())
    } else {
        Ok(())
    }
}

/// Whether an element is sure not to have wrapped around. Arithmetic on sizes is taken not to; any
/// other symbol may stand for a number from the model's input, as in a hash.
fn is_exact(op: &Infer, value: Dim) -> bool {
    value.value().is_some() || op.is_size(value)
}

/// Broadcasts, and follows the values of shape arithmetic. Sums and products that wrap around still
/// cancel as they should, which quotients do not.
fn arithmetic(op: &mut Infer, operation: DimOp) -> Result<()> {
    broadcast(op)?;
    let (a, b) = (known(op.inputs[0].values())?, known(op.inputs[1].values())?);
    let count = match (a.len(), b.len()) {
        (1, count) | (count, 1) => count,
        (count, other) if count == other && op.dims(0) == op.dims(1) => count,
        _ => return Ok(()),
    };
    let divides = |a, b: Dim| is_exact(op, a) && b.value().is_none_or(i64::is_positive);
    let value = |index: usize| match (a[index % a.len()], b[index % b.len()]) {
        (a, b) if operation == DimOp::FloorDiv && !divides(a, b) => Dim::UNKNOWN,
        (a, b) => op.combine(operation, a, b),
    };
    let values: Vec<Dim> = (0..count).map(value).collect();
    set_values(op, 0, &values)
}

fn cast(op: &mut Infer) -> Result<()> {
    unchanged(op)?;
    let is_idle = op.inputs[0].dtype == op.outputs[0].dtype;
    let kept = |&value: &Dim| if is_idle || is_exact(op, value) { value } else { Dim::UNKNOWN };
    let values: Vec<Dim> = known(op.inputs[0].values())?.iter().map(kept).collect();
    set_values(op, 0, &values)
}

fn range(op: &mut Infer) -> Result<()> {
    op.set_shape(0, [Dim::UNKNOWN])?;
    let [start, limit, delta] = [0, 1, 2].map(|input| dims::scalar(op, input));
    let delta = known(delta.value().filter(|&delta| delta != 0))?;
    let (low, high) = if delta > 0 { (start, limit) } else { (limit, start) };
    let span = op.combine(DimOp::Sub, high, low);
    // The kernel refuses a range that leads away from its limit.
    known(span.value().is_none_or(|span| span >= 0).then_some(()))?;
    let rounded_up = op.combine(DimOp::Add, span, delta.abs() - 1);
    let length = op.combine(DimOp::FloorDiv, rounded_up, delta.abs());
    op.set_shape(0, [length])?;
    let length = known(length.size().filter(|&length| length <= TensorInfo::MAX_VALUES))?;
    let value = |step| op.combine(DimOp::Add, start, op.combine(DimOp::Mul, step, delta));
    let values: Vec<Dim> = (0..length).map(value).collect();
    set_values(op, 0, &values)
}
