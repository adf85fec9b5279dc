//! Cuts a launch's space until every operand's part fits one binding.

use tenon_abi::{Result, bail};
use wgpu::Limits;

use super::{Launch, Operand};

/// The bytes of a `vec4`. Bindings start and end at multiples of it.
const VECTOR: u64 = 16;

/// A box in the space of a launch.
#[derive(Clone)]
pub struct Piece<'a> {
    launch: &'a Launch,
    pub(super) starts: Vec<usize>,
    pub(super) lens: Vec<usize>,
}

/// The bytes of an operand's buffer that a piece binds.
pub(super) struct Window {
    pub start: u64,
    pub size: u64,
    /// The element of the binding at which the piece's first corner lies.
    pub origin: usize,
}

impl<'a> Piece<'a> {
    pub(super) fn whole(launch: &'a Launch) -> Self {
        let named = launch.named.iter().map(|axis| axis.len);
        let lens: Vec<usize> = launch.outer.iter().copied().chain(named).collect();
        Self { launch, starts: vec![0; lens.len()], lens }
    }

    /// How many items its outer axes make.
    pub fn items(&self) -> usize {
        self.lens[..self.launch.outer.len()].iter().product()
    }

    /// Its length along a named axis.
    pub fn len(&self, axis: &str) -> usize {
        self.lens[self.launch.position(axis)]
    }

    /// Its items, times the vectors of four that cover a named axis.
    pub fn vectors(&self, axis: &str) -> usize {
        self.items() * self.len(axis).div_ceil(4)
    }

    pub(super) fn cut(self, limits: &Limits) -> Result<Vec<Self>> {
        let (launch, limit) = (self.launch, limits.max_storage_buffer_binding_size);
        let (mut pending, mut pieces) = (vec![self], Vec::new());
        while let Some(piece) = pending.pop() {
            let mut operands = launch.roles.iter().map(|role| &role.operand);
            match operands.find(|operand| piece.window(operand, limits).size > limit) {
                None => pieces.push(piece),
                Some(operand) => match piece.widest_axis(operand) {
                    Some(axis) => pending.extend(piece.halves(axis)),
                    None => bail!(
                        ResourceExhausted,
                        "it needs {} bytes of one tensor at once, but the GPU binds at most \
                         {limit}: use smaller inputs, or the CPU",
                        piece.window(operand, limits).size
                    ),
                },
            }
        }
        Ok(pieces)
    }

    pub(super) fn window(&self, operand: &Operand, limits: &Limits) -> Window {
        if operand.tensor.is_empty() {
            return Window { start: 0, size: VECTOR, origin: 0 };
        }
        let strides = || operand.view.axes.iter().map(|axis| axis.stride);
        let skipped = strides().zip(&self.starts).map(|(stride, &start)| stride * start as isize);
        let corner = operand.view.offset as isize + skipped.sum::<isize>();
        let (mut first, mut last) = (corner, corner);
        for (stride, &len) in strides().zip(&self.lens) {
            let reach = stride * len.saturating_sub(1) as isize;
            *(if reach < 0 { &mut first } else { &mut last }) += reach;
        }
        let element = operand.dtype.size() as u64;
        let alignment = u64::from(limits.min_storage_buffer_offset_alignment).max(VECTOR);
        let start = first as u64 * element / alignment * alignment;
        let end = ((last as u64 + 1) * element).next_multiple_of(VECTOR);
        Window { start, size: end - start, origin: corner as usize - (start / element) as usize }
    }

    /// Of the axes that can be cut, the one over which an operand spreads furthest.
    fn widest_axis(&self, operand: &Operand) -> Option<usize> {
        let Launch { outer, named, .. } = self.launch;
        let can_split = |&axis: &usize| axis < outer.len() || named[axis - outer.len()].can_split;
        let reach = |&axis: &usize| {
            operand.view.axes[axis].stride.unsigned_abs() * self.lens[axis].saturating_sub(1)
        };
        (0..self.lens.len()).filter(can_split).filter(|axis| reach(axis) > 0).max_by_key(reach)
    }

    /// The cut falls between vectors where it can.
    fn halves(mut self, axis: usize) -> [Self; 2] {
        let len = self.lens[axis];
        let half = if len > 4 { (len / 2).next_multiple_of(4) } else { len / 2 };
        let mut second = self.clone();
        self.lens[axis] = half;
        second.starts[axis] += half;
        second.lens[axis] -= half;
        [second, self]
    }
}
