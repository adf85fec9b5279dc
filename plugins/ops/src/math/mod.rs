//! Elementwise arithmetic, comparison and logic; casts, ranges and simulated quantization.

mod gradient;

use tenon_abi::{DType, Dim, DimOp, Infer, Registrar, Result, Shape, TensorInfo};

use crate::define::{FLOAT, FLOAT_OR_COMPLEX, NUMBER, REAL, define, unchanged};
use crate::dims;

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
    let count = op.outputs[0].shape.known().and_then(|shape| Shape::count(&shape).ok());
    let are_followed = op.inputs.iter().all(|input| input.values().is_some());
    if let Some(count) = count.filter(|&count| are_followed && count <= TensorInfo::MAX_VALUES) {
        set_values(op, &vec![Dim::UNKNOWN; count]);
    }
    Ok(())
}

fn all_equal(op: &mut Infer) -> Result<()> {
    let mut known = op.inputs.iter().filter_map(|input| input.shape.dims());
    let Some(first) = known.next() else { return Ok(()) };
    let shape = known.try_fold(first.to_vec(), |shape, dims| dims::merge_all(&shape, dims))?;
    op.set_shape(0, shape)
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

/// Broadcasts, and follows the values of shape arithmetic, which is taken not to overflow.
fn arithmetic(op: &mut Infer, operation: DimOp) -> Result<()> {
    broadcast(op)?;
    let (Some(a), Some(b)) = (op.inputs[0].values(), op.inputs[1].values()) else { return Ok(()) };
    let count = match (a.len(), b.len()) {
        (1, count) | (count, 1) => count,
        (count, _) if op.dims(0) == op.dims(1) => count,
        _ => return Ok(()),
    };
    let value = |index: usize| match (a[index % a.len()], b[index % b.len()]) {
        (_, b) if operation == DimOp::FloorDiv && b.value().is_some_and(|b| b <= 0) => Dim::UNKNOWN,
        (a, b) => op.combine(operation, a, b),
    };
    let values: Vec<Dim> = (0..count).map(value).collect();
    set_values(op, &values);
    Ok(())
}

/// Sets the values of an integer output, but for any that its type would wrap.
pub(crate) fn set_values(op: &mut Infer, values: &[Dim]) {
    let fits = |value: &Dim| value.value().is_none_or(|value| i32::try_from(value).is_ok());
    let output = &mut op.outputs[0];
    if output.dtype == DType::I64 || (output.dtype == DType::I32 && values.iter().all(fits)) {
        output.set_values(values.iter().copied());
    }
}

fn cast(op: &mut Infer) -> Result<()> {
    if let Some(values) = op.inputs[0].values() {
        set_values(op, values);
    }
    unchanged(op)
}

fn range(op: &mut Infer) -> Result<()> {
    let [start, limit, delta] = [0, 1, 2].map(|input| dims::scalar(op, input));
    let Some(delta) = delta.value().filter(|&delta| delta != 0) else {
        return op.set_shape(0, [Dim::UNKNOWN]);
    };
    let (low, high) = if delta > 0 { (start, limit) } else { (limit, start) };
    let rounded_up = op.combine(DimOp::Add, op.combine(DimOp::Sub, high, low), delta.abs() - 1);
    let length = op.combine(DimOp::FloorDiv, rounded_up, delta.abs());
    if length.value().is_some_and(|length| length < 0) {
        return op.set_shape(0, [Dim::UNKNOWN]);
    }
    if let Some(length) = length.size().filter(|&n| n <= TensorInfo::MAX_VALUES) {
        let value = |step| op.combine(DimOp::Add, start, op.combine(DimOp::Mul, step, delta));
        let values: Vec<Dim> = (0..length).map(value).collect();
        set_values(op, &values);
    }
    op.set_shape(0, [length])
}
