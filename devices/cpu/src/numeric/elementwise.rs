//! The one driver of elementwise ops. It broadcasts, widens and narrows in blocks that stay in
//! the cache, so that an op needs only a [`Loop`] over contiguous elements of a wide type.

use tenon_abi::{CPU, Call, DType, KernelDef, Node, Registrar, Result, Shape, Tensor, bail};

use super::lanes::{Converter, converters, each, typed, typed_mut};
use super::parallel::TASK_COST;
use super::{Cx, Lane, Walk, halves, vectorised, wide};

const MAX_OPERANDS: usize = 6;
const BLOCK_BYTES: usize = 4096;

type Operands<'a> = [&'a [u8]; MAX_OPERANDS];
type Body = Box<dyn Fn(&Operands, &mut [u8]) + Send + Sync>;
type Check = fn(&[&Tensor]) -> Result<()>;

/// An inner loop, with its types erased.
pub struct Loop {
    input: DType,
    output: DType,
    body: Body,
    cost: usize,
    check: Option<Check>,
}

impl Loop {
    fn new(input: DType, output: DType, body: Body) -> Self {
        Self { input, output, body, cost: 1, check: None }
    }

    pub fn unary<A: Lane, B: Lane>(
        function: impl Fn(A) -> B + Copy + Send + Sync + 'static,
    ) -> Self {
        Self::new(A::TYPE, B::TYPE, Box::new(move |from, to| each(from[0], to, function)))
    }

    /// A function of one operand that works on a whole run of it at a time.
    pub fn of_runs<A: Lane>(function: impl Fn(&[A], &mut [A]) + Send + Sync + 'static) -> Self {
        Self::new(
            A::TYPE,
            A::TYPE,
            Box::new(move |from, to| function(typed(from[0]), typed_mut(to))),
        )
    }

    pub fn binary<A: Lane, B: Lane>(
        function: impl Fn(A, A) -> B + Copy + Send + Sync + 'static,
    ) -> Self {
        let body = move |from: &Operands, to: &mut [u8]| {
            let (pairs, to) = (typed(from[0]).iter().zip(typed(from[1])), typed_mut(to));
            vectorised(
                #[inline(always)]
                move || {
                    for (to, (&x, &y)) in to.iter_mut().zip(pairs) {
                        *to = function(x, y);
                    }
                },
            );
        };
        Self::new(A::TYPE, B::TYPE, Box::new(body))
    }

    /// As [`binary`](Self::binary), for `float16` operands and results.
    pub fn of_halves(function: impl Fn(f32, f32) -> f32 + Copy + Send + Sync + 'static) -> Self {
        let body = move |from: &Operands, to: &mut [u8]| {
            halves::zip(typed(from[0]), typed(from[1]), typed_mut(to), function);
        };
        Self::new(DType::F16, DType::F16, Box::new(body))
    }

    /// A function of any number of operands, up to [`MAX_OPERANDS`].
    pub fn of_many<A: Lane, const N: usize>(
        function: impl Fn([A; N]) -> A + Copy + Send + Sync + 'static,
    ) -> Self {
        let body = move |from: &Operands, to: &mut [u8]| {
            vectorised(
                #[inline(always)]
                move || {
                    let (to, mut operands) = (typed_mut(to), [&[][..]; N]);
                    for (operand, bytes) in operands.iter_mut().zip(from) {
                        *operand = &typed::<A>(bytes)[..to.len()];
                    }
                    for (at, to) in to.iter_mut().enumerate() {
                        // SAFETY: every operand was cut to the length of `to`.
                        *to = function(operands.map(|values| unsafe { *values.get_unchecked(at) }));
                    }
                },
            );
        };
        Self::new(A::TYPE, A::TYPE, Box::new(body))
    }

    /// Says that an element takes as long as so many additions, so that fewer go parallel.
    pub fn costing(self, cost: usize) -> Self {
        Self { cost, ..self }
    }

    /// Refuses the operands that `check` does.
    pub fn checking(self, check: Check) -> Self {
        Self { check: Some(check), ..self }
    }

    /// Asks `exact` wherever this loop gives NaN, which lets a fast loop leave out rare cases.
    pub fn or_where_nan(self, exact: fn(f64, f64) -> f64) -> Self {
        fn mend<T: super::Real>(from: &Operands, to: &mut [u8], exact: fn(f64, f64) -> f64) {
            let to = typed_mut::<T>(to);
            if to.iter().fold(false, |any, x| any | x.is_nan()) {
                let at = |k: usize, index| {
                    typed::<T>(from[k]).get(index).map_or(0.0, |x: &T| x.double())
                };
                for (index, to) in to.iter_mut().enumerate().filter(|(_, to)| to.is_nan()) {
                    *to = T::of(exact(at(0, index), at(1, index)));
                }
            }
        }
        let mend = match self.output {
            DType::F32 => mend::<f32>,
            DType::F64 => mend::<f64>,
            _ => return self,
        };
        let fast = self.body;
        let body = move |from: &Operands, to: &mut [u8]| {
            fast(from, to);
            mend(from, to, exact);
        };
        Self { body: Box::new(body), ..self }
    }
}

#[repr(align(64))]
struct Block([u8; BLOCK_BYTES]);

/// One input of a loop.
struct Operand<'a> {
    bytes: &'a [u8],
    size: usize,
    /// Absent if it has the result's shape.
    walk: Option<Walk>,
    /// Whether every block of the result reads the same elements of it.
    is_steady: bool,
    widen: Option<Converter>,
}

impl<'a> Operand<'a> {
    /// The elements for `len` of the result's from `start`, of `wide` bytes each.
    fn block<'b>(
        &self,
        (start, len, wide): (usize, usize, usize),
        own: &'b mut Option<Block>,
        staging: &mut Option<Block>,
    ) -> &'b [u8]
    where
        'a: 'b,
    {
        let run = self.walk.as_ref().map_or(Some(start), |walk| walk.run(start, len));
        let direct = run.map(|start| &self.bytes[start * self.size..][..len * self.size]);
        if let (Some(direct), None) = (direct, self.widen) {
            return direct;
        }
        let is_ready = own.is_some() && self.is_steady;
        let own = &mut room(own)[..len * wide];
        match (direct, &self.walk, self.widen) {
            _ if is_ready => {}
            (Some(direct), _, Some(widen)) => widen(direct, own),
            (_, Some(walk), Some(widen)) => {
                let staging = &mut room(staging)[..len * self.size];
                walk.gather(self.size, self.bytes, start, staging);
                widen(staging, own);
            }
            (_, Some(walk), None) => walk.gather(self.size, self.bytes, start, own),
            (_, None, _) => {}
        }
        own
    }
}

fn room(block: &mut Option<Block>) -> &mut [u8] {
    &mut block.get_or_insert_with(|| Block([0; BLOCK_BYTES])).0
}

/// One of the [`converters`] between a tensor's type and a loop's, unless they are the same.
fn converter(narrow: DType, of_loop: DType, direction: usize) -> Result<Option<Converter>> {
    match converters(narrow) {
        _ if narrow == of_loop => Ok(None),
        Some(both) if wide(narrow) == of_loop => Ok(Some(both[direction])),
        _ => bail!(InvalidArgument, "expected {of_loop} or a narrower type, not {narrow}"),
    }
}

/// Runs a loop over operands that broadcast, for a result of type `dtype`.
pub fn map(cx: &Cx, inner: &Loop, inputs: &[&Tensor], dtype: DType) -> Result<Tensor> {
    inner.check.map_or(Ok(()), |check| check(inputs))?;
    let mut shape = Shape::from(inputs[0].shape());
    for input in inputs[1..].iter().filter(|input| input.shape() != inputs[0].shape()) {
        shape = tenon_geometry::broadcast(&shape, input.shape())?;
    }
    let mut result = cx.allocate(dtype, &shape)?;
    let count = result.len();
    if count == 0 {
        return Ok(result);
    }

    let is_plain = |input: &&Tensor| input.len() == count && input.dtype() == inner.input;
    if count * inner.cost <= TASK_COST && dtype == inner.output && inputs.iter().all(is_plain) {
        let mut whole = Operands::default();
        for (bytes, input) in whole.iter_mut().zip(inputs) {
            *bytes = input.bytes()?;
        }
        (inner.body)(&whole, result.bytes_mut()?);
    } else {
        in_blocks(cx, inner, inputs, &mut result)?;
    }
    Ok(result)
}

/// A function of each element.
pub fn map1<T: Lane>(
    cx: &Cx,
    x: &Tensor,
    function: impl Fn(T) -> T + Copy + Send + Sync + 'static,
) -> Result<Tensor> {
    map(cx, &Loop::unary(function), &[x], T::TYPE)
}

/// A function of each pair of elements, with broadcasting.
pub fn map2<T: Lane>(
    cx: &Cx,
    inputs: [&Tensor; 2],
    function: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
) -> Result<Tensor> {
    map(cx, &Loop::binary(function), &inputs, T::TYPE)
}

/// A function of each triple of elements, with broadcasting.
pub fn map3<T: Lane>(
    cx: &Cx,
    inputs: [&Tensor; 3],
    function: impl Fn(T, T, T) -> T + Copy + Send + Sync + 'static,
) -> Result<Tensor> {
    map_many(cx, inputs, move |[x, y, z]| function(x, y, z))
}

/// A function of the corresponding elements of several tensors, with broadcasting.
pub fn map_many<T: Lane, const N: usize>(
    cx: &Cx,
    inputs: [&Tensor; N],
    function: impl Fn([T; N]) -> T + Copy + Send + Sync + 'static,
) -> Result<Tensor> {
    map(cx, &Loop::of_many(function), &inputs, T::TYPE)
}

fn in_blocks(cx: &Cx, inner: &Loop, inputs: &[&Tensor], result: &mut Tensor) -> Result<()> {
    let mut operands: [Option<Operand>; MAX_OPERANDS] = Default::default();
    for (operand, input) in operands.iter_mut().zip(inputs) {
        *operand = Some(Operand {
            bytes: input.bytes()?,
            size: input.dtype().size(),
            walk: (input.len() != result.len()).then(|| Walk::new(input.shape(), result.shape())),
            is_steady: false,
            widen: converter(input.dtype(), inner.input, 0)?,
        });
    }
    let narrow = converter(result.dtype(), inner.output, 1)?;
    let (size, input_size) = (result.dtype().size(), inner.input.size());
    // In blocks of whole periods, an operand that repeats is gathered only once for a task.
    let period = |operand: &Operand| operand.walk.as_ref().map_or(usize::MAX, Walk::period);
    let most = BLOCK_BYTES / input_size.max(inner.output.size());
    let unit = operands.iter().flatten().map(period).filter(|&period| period <= most).max();
    let block_len = most - most % unit.unwrap_or(1);
    for operand in operands.iter_mut().flatten() {
        operand.is_steady = block_len.is_multiple_of(period(operand));
    }
    let task_len = (TASK_COST / inner.cost).next_multiple_of(block_len);
    cx.parallel_chunks(result.bytes_mut()?, task_len * size, |first, task| {
        let (mut blocks, mut staging) = ([const { None }; MAX_OPERANDS], None);
        for (index, to) in task.chunks_mut(block_len * size).enumerate() {
            let (start, len) = (first / size + index * block_len, to.len() / size);
            let mut from = Operands::default();
            let each = from.iter_mut().zip(operands.iter().flatten()).zip(&mut blocks);
            for ((from, operand), own) in each {
                *from = operand.block((start, len, input_size), own, &mut staging);
            }
            match narrow {
                None => (inner.body)(&from, to),
                Some(narrow) => {
                    let wide = &mut room(&mut staging)[..len * inner.output.size()];
                    (inner.body)(&from, wide);
                    narrow(wide, to);
                }
            }
        }
        Ok(())
    })
}

/// The [`Loop`] for a type, from arms such as `floats: |x, y| x + y`. The sets of types are those
/// of [`dispatch!`](super::dispatch), and `T` is the type. An arm for a narrow type wins,
/// and is worth having where widening would cost more than the op. A `half` arm of two operands
/// sees them as `f32`.
macro_rules! loops {
    ($dtype:expr, $($types:ident: |$($x:ident),+| $body:expr),+ $(,)?) => {{
        let of = |dtype: tenon_abi::DType| None$(.or_else(|| {
            $crate::numeric::loops!(@arm $types, dtype, $($x)+ => $body)
        }))+;
        of($dtype)
            .or_else(|| of($crate::numeric::wide($dtype)))
            .ok_or_else(|| $crate::numeric::unsupported($dtype))
    }};
    (@arm half, $dtype:ident, $x:ident $y:ident => $body:expr) => {
        ($dtype == tenon_abi::DType::F16)
            .then(|| $crate::numeric::Loop::of_halves(#[inline(always)] move |$x: f32, $y: f32| $body))
    };
    (@arm $types:ident, $dtype:ident, $($x:ident)+ => $body:expr) => {
        $crate::numeric::dispatch!(@some $types, $dtype, T => $crate::numeric::loops!(@ $($x)+ => $body))
    };
    (@ $x:ident => $body:expr) => {
        $crate::numeric::Loop::unary(#[inline(always)] move |$x: T| $body)
    };
    (@ $x:ident $y:ident => $body:expr) => {
        $crate::numeric::Loop::binary(#[inline(always)] move |$x: T, $y: T| $body)
    };
    (@ $x:ident $y:ident $z:ident => $body:expr) => {
        $crate::numeric::Loop::of_many(#[inline(always)] move |[$x, $y, $z]: [T; 3]| $body)
    };
}

/// Registers rows of `"Op Op" => { arms of loops! }`, each loop passed through `$adjust`.
macro_rules! table {
    ($registrar:ident, $adjust:expr; $($ops:literal => { $($arms:tt)+ })+) => {$(
        $crate::numeric::elementwise($registrar, $ops, |_, dtype| {
            $crate::numeric::loops!(dtype, $($arms)+).map($adjust)
        });
    )+};
}

pub(crate) use {loops, table};

/// Registers elementwise ops. `select` gives the loop for a node and its first input's type.
pub fn elementwise(registrar: &mut Registrar, ops: &str, select: fn(&Node, DType) -> Result<Loop>) {
    for op in ops.split_whitespace() {
        registrar.kernel(KernelDef::new(op, CPU), move |node| {
            let (inner, dtype) = (select(node.node, node.inputs[0].dtype)?, node.outputs[0].dtype);
            Ok(move |call: &mut Call| {
                let inputs = call.take_rest();
                let all = [0, 1, 2].map(|index| &inputs[index.min(inputs.len() - 1)]);
                let result = map(&**call, &inner, &all[..inputs.len()], dtype)?;
                call.set_output(0, result)
            })
        });
    }
}
