//! Sums and means of chosen rows, as embedding look-ups combine them.

use tenon_abi::{Call, DType, Infer, Node, Result, Tensor, bf16, ensure, f16};

use crate::define::{Kernel, Ops, kernel};
use crate::moves::{row_len, shape_of_rows};
use crate::numeric::{Number, with_type};
use crate::shapes::{held_size, set_rows};
use crate::tensors::{count, dims, index, integers};

const ELEMENTS_PER_TASK: usize = 1 << 13;

pub fn define(ops: &mut Ops) {
    const FLOAT: &str = "{bfloat16, half, float, double}";
    for (name, types) in [("Sum", "realnumbertype"), ("Mean", FLOAT), ("SqrtN", FLOAT)] {
        let (op, inputs) =
            (format!("SparseSegment{name}"), "data: T, indices: Tidx, segment_ids: Tsegmentids");
        let attrs = format!(
            "T: {types}; Tidx: {{int32, int64}} = int32; Tsegmentids: {{int32, int64}} = int32; \
             sparse_gradient: bool = false"
        );
        ops.pure(&format!("{op}({inputs}) -> (output: T) [{attrs}]"), shape, prepare);
        let counted = format!(
            "{op}WithNumSegments({inputs}, num_segments: Tnumsegments) -> (output: T) \
             [{attrs}; Tnumsegments: {{int32, int64}} = int32]"
        );
        ops.pure(&counted, shape, prepare);
    }
}

fn shape(op: &mut Infer) -> Result<()> {
    set_rows(op, 0, &[held_size(op, 3)], 0, 1)
}

/// What a sum of this many rows is divided by.
type Divisor = Option<fn(f64) -> f64>;

fn prepare(node: &Node) -> Result<Kernel> {
    let divisor: Divisor = match node.op() {
        op if op.contains("Mean") => Some(|count| count),
        op if op.contains("SqrtN") => Some(f64::sqrt),
        _ => None,
    };
    kernel(move |call| {
        let [data, indices, ids] = call.take_inputs()?;
        ensure!(data.rank() > 0, "data cannot be a scalar");
        let ([chosen], [len]) = (dims(&indices, "indices")?, dims(&ids, "segment_ids")?);
        ensure!(chosen == len, "there are {chosen} indices for {len} segment_ids");
        let (indices, ids) = (integers(&indices)?, integers(&ids)?);
        ensure!(
            ids.is_sorted() && ids.first().is_none_or(|&first| first >= 0),
            "segment_ids must ascend from 0 or more"
        );
        let needed = ids.last().map_or(0, |&last| last as usize + 1);
        let segments = call.take_rest().first().map_or(Ok(needed), |n| count(n, "num_segments"))?;
        ensure!(
            needed <= segments,
            "segment_ids holds {}, but num_segments is {segments}",
            needed - 1
        );
        let rows = indices.iter().map(|&row| index(row, data.shape()[0], "indices"));
        let job = Job { data: &data, rows: rows.collect::<Result<_>>()?, ids: &ids, divisor };
        let mut output = call.allocate(data.dtype(), &shape_of_rows(&data, segments))?;
        match data.dtype() {
            DType::F16 => job.run(call, &mut output, f16::to_f32, f16::from_f32),
            DType::BF16 => job.run(call, &mut output, bf16::to_f32, bf16::from_f32),
            dtype => with_type!(dtype, [i8, i16, i32, i64, u8, u16, u32, u64, f32, f64], T => {
                job.run::<T, T>(call, &mut output, |x| x, |x| x)
            }),
        }?;
        Ok(vec![output])
    })
}

struct Job<'a> {
    data: &'a Tensor,
    rows: Vec<usize>,
    ids: &'a [i64],
    divisor: Divisor,
}

impl Job<'_> {
    /// Sums are kept as `Sum`, which is wider than the 16-bit floats.
    fn run<T: Number, Sum: Number>(
        &self,
        call: &Call,
        output: &mut Tensor,
        widen: impl Fn(T) -> Sum + Sync,
        narrow: impl Fn(Sum) -> T + Sync,
    ) -> Result<()> {
        let (data, width) = (self.data.as_slice::<T>()?, row_len(self.data).max(1));
        let task_len = ELEMENTS_PER_TASK.div_ceil(width) * width;
        call.parallel_chunks(output.as_mut_slice::<T>()?, task_len, |start, chunk| {
            let (first, mut sums) = ((start / width) as i64, vec![Sum::default(); width]);
            let mut next = self.ids.partition_point(|&id| id < first);
            for (segment, output) in (first..).zip(chunk.chunks_exact_mut(width)) {
                let members = self.ids[next..].iter().take_while(|&&id| id == segment).count();
                sums.fill(Sum::default());
                for row in &self.rows[next..][..members] {
                    sums.iter_mut()
                        .zip(&data[row * width..])
                        .for_each(|(sum, &x)| *sum = sum.plus(widen(x)));
                }
                next += members;
                let scale =
                    self.divisor.map_or(1.0, |divisor| 1.0 / divisor(members.max(1) as f64));
                let scale = Sum::from_f64(scale);
                output.iter_mut().zip(&sums).for_each(|(to, sum)| *to = narrow(sum.times(scale)));
            }
            Ok(())
        })
    }
}
