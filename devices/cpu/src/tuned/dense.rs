//! Matrix products.

use std::ops::RangeInclusive;
use std::sync::Arc;

use tenon_abi::{
    Call, Context, DType, MAX_RANK, Prepare, Registrar, Result, Shape, Tensor, bail, ensure,
};
use tenon_cpu_math::{Matrix, PackedMatrix};

use super::def;
use super::interner::Interner;
use super::layer::{Layer, pack_constant};

static WEIGHTS: Interner<PackedMatrix> = Interner::new();

pub(super) fn register(registrar: &mut Registrar) {
    for op in ["MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "_TenonDense"] {
        registrar.kernel(def(op), |node| {
            let dense = Dense::new(node)?;
            Ok(move |call: &mut Call| {
                let ([left, right], terms) = (call.take_inputs()?, call.take_rest());
                let output = dense.run(&**call, &left, &right, terms)?;
                call.set_output(0, output)
            })
        });
    }
}

struct Dense {
    layer: Layer,
    transposed: [bool; 2],
    ranks: [RangeInclusive<usize>; 2],
    /// Whether the operands' batch dimensions may differ.
    broadcasts: bool,
    packed: Option<Arc<PackedMatrix>>,
}

impl Dense {
    fn new(node: &mut Prepare) -> Result<Self> {
        let (transposed, ranks) = match node.node.op() {
            "MatMul" => ([node.attr("transpose_a")?, node.attr("transpose_b")?], [2..=2, 2..=2]),
            "_TenonDense" => ([false, node.attr("transpose_b")?], [1..=MAX_RANK, 2..=2]),
            _ => ([node.attr("adj_x")?, node.attr("adj_y")?], [2..=MAX_RANK, 2..=MAX_RANK]),
        };
        let (layer, broadcasts) = (Layer::of(node)?, node.node.op() != "BatchMatMul");
        let mut dense = Dense { layer, transposed, ranks, broadcasts, packed: None };
        if node.inputs[1].shape.rank() == Some(2) && dense.is_flat(node.inputs[0].shape.rank()) {
            let packed = pack_constant(node, 1, |context, weights| dense.pack(context, weights))?;
            dense.packed = packed.map(|packed| WEIGHTS.intern(packed));
        }
        Ok(dense)
    }

    /// Whether a left operand of this rank, times a single matrix, can be taken as one matrix.
    fn is_flat(&self, rank: Option<usize>) -> bool {
        self.ranks[0] == (2..=2) || rank == Some(2) || (self.broadcasts && !self.transposed[0])
    }

    fn pack(&self, context: &dyn Context, weights: &Tensor) -> Result<PackedMatrix> {
        let matrix = flatten(weights)?.t_if(self.transposed[1]);
        let scales = self.layer.scales(matrix.shape()[1])?;
        self.layer.backend.run(context, |cpu| {
            let mut packed = PackedMatrix::new(cpu, matrix)?;
            scales.inspect(|scales| packed.scale_columns(cpu, scales));
            Ok(packed)
        })
    }

    fn check_rank(&self, side: usize, operand: &Tensor) -> Result<()> {
        let (ranks, shape) = (&self.ranks[side], operand.shape());
        let bound = if ranks.start() == ranks.end() { "" } else { "at least " };
        ensure!(
            ranks.contains(&shape.len()),
            "operand {side} must have {bound}{} dimensions, not the shape {shape:?}",
            ranks.start()
        );
        Ok(())
    }

    fn run(
        &self,
        context: &dyn Context,
        left: &Tensor,
        right: &Tensor,
        terms: &mut [Tensor],
    ) -> Result<Tensor> {
        self.check_rank(0, left)?;
        if let Some(packed) = &self.packed {
            return self.run_packed(context, left, packed, terms);
        }
        self.check_rank(1, right)?;
        if right.rank() > 2 || !self.is_flat(Some(left.rank())) {
            return self.run_batched(context, left, right);
        }
        let weights = flatten(right)?.t_if(self.transposed[1]);
        if self.layer.scales(weights.shape()[1])?.is_some() {
            return self.run_packed(context, left, &self.pack(context, right)?, terms);
        }
        let (rows, shape) = self.rows(left, weights.shape())?;
        self.layer.run(context, &shape, terms, &|cpu, epilogue, output| {
            cpu.matmul(rows, weights, epilogue, output)
        })
    }

    fn run_packed(
        &self,
        context: &dyn Context,
        left: &Tensor,
        weights: &PackedMatrix,
        terms: &mut [Tensor],
    ) -> Result<Tensor> {
        let (rows, shape) = self.rows(left, weights.shape())?;
        self.layer.run(context, &shape, terms, &|cpu, epilogue, output| {
            cpu.matmul_packed(rows, weights, epilogue, output)
        })
    }

    /// The left operand as one matrix, and the shape of its product with another.
    fn rows<'a>(&self, left: &'a Tensor, right: [usize; 2]) -> Result<(Matrix<'a>, Shape)> {
        let (rows, mut shape) =
            (flatten(left)?.t_if(self.transposed[0]), Shape::from(left.shape()));
        check_depths(rows.shape(), right)?;
        if self.transposed[0] {
            shape[0] = rows.shape()[0];
        }
        shape[left.rank() - 1] = right[1];
        Ok((rows, shape))
    }

    fn run_batched(&self, context: &dyn Context, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        let stacks =
            [Stack::new(left, self.transposed[0])?, Stack::new(right, self.transposed[1])?];
        let [a, b] = &stacks;
        ensure!(
            self.broadcasts || a.batch == b.batch,
            "the batch dimensions {:?} and {:?} differ",
            a.batch,
            b.batch
        );
        check_depths(a.shape(), b.shape())?;
        let batch = tenon_geometry::broadcast(a.batch, b.batch)?;
        let shape: Shape = batch.iter().copied().chain([a.shape()[0], b.shape()[1]]).collect();
        let mut output = context.allocate(DType::F32, &shape)?;
        let (count, values) = (batch.iter().product(), output.as_mut_slice()?);
        let operands = |index| stacks.each_ref().map(|stack| stack.matrix(&batch, index));
        self.layer.backend.run(context, |cpu| cpu.matmul_batch(count, &operands, values))?;
        Ok(output)
    }
}

fn check_depths(left: [usize; 2], right: [usize; 2]) -> Result<()> {
    ensure!(
        left[1] == right[0],
        "cannot multiply a matrix of shape {left:?} by one of shape {right:?}"
    );
    Ok(())
}

/// A tensor as a matrix whose columns are its last axis.
fn flatten(tensor: &Tensor) -> Result<Matrix<'_>> {
    let [rows @ .., columns] = tensor.shape() else {
        bail!(InvalidArgument, "a scalar is no matrix")
    };
    Ok(Matrix::new(tensor.as_slice()?, rows.iter().product(), *columns))
}

/// A tensor of rank 2 or more, as a batch of matrices.
struct Stack<'a> {
    values: &'a [f32],
    batch: &'a [usize],
    stored: [usize; 2],
    transposed: bool,
}

impl<'a> Stack<'a> {
    fn new(tensor: &'a Tensor, transposed: bool) -> Result<Self> {
        let (batch, stored) = tensor.shape().split_at(tensor.rank() - 2);
        Ok(Stack { values: tensor.as_slice()?, batch, stored: [stored[0], stored[1]], transposed })
    }

    fn shape(&self) -> [usize; 2] {
        if self.transposed { [self.stored[1], self.stored[0]] } else { self.stored }
    }

    /// The matrix that meets place `index` of the batch that this one broadcasts to.
    fn matrix(&self, batch: &[usize], mut index: usize) -> Matrix<'a> {
        let (mut start, mut stride) = (0, self.stored[0] * self.stored[1]);
        for (&own, &all) in self.batch.iter().rev().zip(batch.iter().rev()) {
            start += if own == 1 { 0 } else { index % all * stride };
            (index, stride) = (index / all, stride * own);
        }
        Matrix::new(&self.values[start..], self.stored[0], self.stored[1]).t_if(self.transposed)
    }
}
