//! Convolutions and their gradients, as products of matrices whose rows are the input's patches.

use std::ops::Range;

use tenon_abi::{DType, Prepare, Registrar, Result, Shape, Tensor, ensure};
use tenon_cpu_math::{Convolution, Epilogue, FilterGradient, Geometry, Residual, Strategy};
use tenon_geometry::{Span, View, Window};

use super::depthwise;
use super::grid::Grid;
use crate::numeric::{
    Cx, Gemm, Matrix, Number, add_scaled, by_rows, compute, dispatch, filled, kernels,
};
use crate::{args, copy};

/// About how many elements of patches exist at a time.
const PATCH_BUDGET: usize = 256 * 1024;
/// With more output channels than this, copying the patches is a small part of a filter's gradient.
const FEW_FILTERS: usize = 128;

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "Conv2D Conv3D DepthwiseConv2dNative", |node| {
        let layer = Layer::of(node)?;
        compute(move |cx, [x, filter]| {
            ensure!(
                !filter.is_empty() || layer.is_depthwise,
                "the filter {:?} is empty",
                filter.shape()
            );
            let plan = layer.plan(x.shape(), filter.shape())?;
            let x = plan.grid.read(cx, &x)?;
            let y = match plan.suits_library(&x, &filter) {
                true => {
                    plan.by_library(cx, plan.grid.spans, &x, &filter, [plan.reach, plan.filters])
                }
                false => {
                    dispatch!(ordered, x.dtype(), T => plan.forward::<T>(cx, x.as_slice()?, filter.as_slice()?))
                }
            }?;
            Ok([plan.grid.write(cx, y)?])
        })
    });
    let ops = "Conv2DBackpropInput Conv3DBackpropInput Conv3DBackpropInputV2
        DepthwiseConv2dNativeBackpropInput";
    kernels(registrar, ops, |node| {
        let layer = Layer::of(node)?;
        compute(move |cx, [sizes, filter, dy]| {
            let plan = layer.plan(&layer.input_shape(&sizes, &filter, &dy)?, filter.shape())?;
            let dy = plan.grid.read_output(cx, "out_backprop", &dy, plan.filters)?;
            let dx = match plan.mirrored(cx, &filter, &dy)? {
                Some(dx) => dx,
                None => {
                    dispatch!(ordered, dy.dtype(), T => plan.backward::<T>(cx, filter.as_slice()?, dy.as_slice()?))?
                }
            };
            Ok([plan.grid.write(cx, dx)?])
        })
    });
    let ops = "Conv2DBackpropFilter Conv3DBackpropFilter Conv3DBackpropFilterV2
        DepthwiseConv2dNativeBackpropFilter";
    kernels(registrar, ops, |node| {
        let layer = Layer::of(node)?;
        compute(move |cx, [x, sizes, dy]| {
            let shape = described(&sizes)?;
            let plan = layer.plan(x.shape(), &shape)?;
            let dy = plan.grid.read_output(cx, "out_backprop", &dy, plan.filters)?;
            let x = plan.grid.read(cx, &x)?;
            if plan.suits_library(&x, &dy) && plan.groups == 1 && plan.filters <= FEW_FILTERS {
                let (x, dy) = (x.as_slice()?, dy.as_slice()?);
                return Ok([filled(cx, &shape, |sums| plan.gradient_by_library(cx, x, dy, sums))?]);
            }
            Ok([dispatch!(floats, x.dtype(), T => {
                let (x, dy) = (x.as_slice::<T>()?, dy.as_slice()?);
                filled(cx, &shape, |gradient| plan.filter_gradient(cx, x, dy, gradient))
            })?])
        })
    });
}

/// The shape that integers spell. The oldest ops are given a tensor of that shape instead.
fn described(sizes: &Tensor) -> Result<Shape> {
    if sizes.dtype().is_integer() { args::shape_of(sizes) } else { Ok(sizes.shape().into()) }
}

struct Layer {
    window: Window,
    gemm: Gemm,
    is_depthwise: bool,
}

impl Layer {
    fn of(node: &Prepare) -> Result<Self> {
        let op = node.node.op();
        let window = Window::of(node.node, if op.contains("3D") { 3 } else { 2 })?;
        Ok(Self { window, gemm: Gemm::of(node)?, is_depthwise: op.starts_with("Depthwise") })
    }

    /// `input_sizes` may give only a height and a width.
    fn input_shape(&self, sizes: &Tensor, filter: &Tensor, dy: &Tensor) -> Result<Shape> {
        match (&*described(sizes)?, filter.shape(), dy.shape()) {
            (&[height, width], &[_, _, depth, _], &[batch, ..]) => {
                Ok(self.window.join(batch, [height, width], depth)[..].into())
            }
            (shape, ..) => Ok(shape.into()),
        }
    }

    fn plan(&self, input: &[usize], filter: &[usize]) -> Result<Plan> {
        let rank = self.window.rank();
        ensure!(filter.len() == rank, "the filter must have rank {rank}, not the shape {filter:?}");
        let grid = Grid::new(&self.window, input, &filter[..rank - 2])?;
        let (depth, reach, filters) = (grid.depth, filter[rank - 2], filter[rank - 1]);
        let misfit =
            format_args!("the filter {filter:?} does not fit an input of {depth} channels");
        if self.is_depthwise {
            ensure!(reach == depth, "{misfit}");
            return Ok(Plan {
                grid,
                gemm: self.gemm,
                groups: depth,
                reach: 1,
                filters: depth * filters,
            });
        }
        let groups = depth / reach.max(1);
        ensure!(groups > 0 && groups * reach == depth && filters % groups == 0, "{misfit}");
        Ok(Plan { grid, gemm: self.gemm, groups, reach, filters })
    }
}

/// A convolution in groups, each of which reads `reach` of the input's channels.
struct Plan {
    grid: Grid,
    gemm: Gemm,
    groups: usize,
    reach: usize,
    /// The output's channels.
    filters: usize,
}

/// Some output pixels of one group.
struct Block {
    pixels: Range<usize>,
    group: usize,
}

impl Plan {
    /// Groups of one channel make matrices too thin to be worth it.
    fn is_depthwise(&self) -> bool {
        self.reach == 1 && self.groups > 1
    }

    fn patch_len(&self) -> usize {
        self.grid.taps() * self.reach
    }

    fn group_filters(&self) -> usize {
        self.filters / self.groups
    }

    fn block_len(&self) -> usize {
        (PATCH_BUDGET / self.patch_len()).max(96).min(self.grid.batch * self.grid.outputs())
    }

    fn blocks(&self) -> impl Iterator<Item = Block> {
        let (pixels, len) = (self.grid.batch * self.grid.outputs(), self.block_len());
        (0..pixels).step_by(len).flat_map(move |start| {
            (0..self.groups)
                .map(move |group| Block { pixels: start..pixels.min(start + len), group })
        })
    }

    /// A group's columns of a matrix with one for each output channel.
    fn columns<'a, T: Number>(
        &self,
        all: &'a [T],
        rows: Range<usize>,
        group: usize,
    ) -> Matrix<'a, T> {
        let start = rows.start * self.filters + group * self.group_filters();
        Matrix::strided(&all[start..], rows.len(), self.group_filters(), self.filters)
    }

    /// Calls `visit(in_patch, in_input, len)` for the runs of elements that make a pixel's patch.
    #[inline(always)]
    fn visit_patch(&self, pixel: usize, group: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let Self { ref grid, reach, .. } = *self;
        match self.groups {
            1 => grid.visit_runs(pixel, |tap, source, count| {
                visit(tap * reach, source * reach, count * reach)
            }),
            _ => grid.visit(pixel, |tap, source| {
                visit(tap * reach, source * grid.depth + group * reach, reach)
            }),
        }
    }

    fn patches<'a, T: Number>(
        &self,
        cx: &Cx,
        x: &[T],
        block: &Block,
        room: &'a mut Tensor,
    ) -> Result<Matrix<'a, T>> {
        let (count, len) = (block.pixels.len(), self.patch_len());
        let patches = &mut room.as_mut_slice()?[..count * len];
        by_rows(cx, patches, len, len + 32, |row, patch| {
            let mut done = 0;
            self.visit_patch(block.pixels.start + row, block.group, |to, from, len| {
                patch[done..to].fill(T::ZERO);
                done = to + len;
                patch[to..done].copy_from_slice(&x[from..][..len]);
            });
            patch[done..].fill(T::ZERO);
        })?;
        Ok(Matrix::new(patches, count, len))
    }

    /// Adds a product to a group's columns of some rows.
    fn accumulate<T: Number>(
        &self,
        cx: &Cx,
        operands: [Matrix<T>; 2],
        group: usize,
        rows: &mut [T],
    ) -> Result<()> {
        let (count, width) = (rows.len() / self.filters, self.group_filters());
        let product =
            filled(cx, &[count, width], |product| self.gemm.multiply(cx, operands, product))?;
        for (row, terms) in rows.chunks_mut(self.filters).zip(product.as_slice()?.chunks(width)) {
            add_scaled(&mut row[group * width..], T::ONE, terms);
        }
        Ok(())
    }

    /// Whether the tuned library, which knows `f32`, can convolve these.
    fn suits_library(&self, x: &Tensor, filter: &Tensor) -> bool {
        x.dtype() == DType::F32 && !x.is_empty() && !filter.is_empty()
    }

    fn by_library(
        &self,
        cx: &Cx,
        spans: [Span; 3],
        x: &Tensor,
        filter: &Tensor,
        channels: [usize; 2],
    ) -> Result<Tensor> {
        let [deep, down, across] = spans;
        let both = |field: fn(Span) -> usize| [field(down), field(across)];
        let (size, strides, dilations) =
            (both(|s| s.taps), both(|s| s.stride), both(|s| s.dilation));
        let window = tenon_cpu_math::Window { size, strides, dilations };
        let (input, output, padding) = (both(|s| s.input), both(|s| s.output), both(|s| s.before));
        let (batch, depth) = (self.grid.batch, x.shape()[x.rank() - 1]);
        let geometry = Geometry { batch, input, channels: depth, padding, output };
        let sizes = spans.map(|span| span.output);
        let shape = args::joined(&[&[batch], &sizes[5 - x.rank()..], &[channels[1]]]);
        let (x, filter) = (x.as_slice::<f32>()?, filter.as_slice::<f32>()?);
        filled(cx, &shape, |y| {
            self.gemm.0.run(cx, |cpu| {
                let pack = |cpu: &mut _, filter| {
                    Convolution::new(cpu, filter, window, channels, Strategy::Direct)
                };
                if deep == Span::POINT {
                    return pack(cpu, filter)?.run(cpu, x, &geometry, &Epilogue::default(), y);
                }
                // Each slice of the filter convolves planes, and adds them to the output's.
                let adding = Epilogue { residual: Residual::Output, ..Epilogue::default() };
                let plane = [x.len() / batch / deep.input, y.len() / batch / deep.output];
                y.fill(0.0);
                for (tap, slice) in filter.chunks(filter.len() / deep.taps).enumerate() {
                    let (packed, readers) = (pack(cpu, slice)?, deep.readers(tap));
                    let together = if deep.stride == 1 { readers.len().max(1) } else { 1 };
                    let geometry = Geometry { batch: together, ..geometry };
                    for image in 0..batch {
                        for z in readers.clone().step_by(together) {
                            let source = z * deep.stride + tap * deep.dilation - deep.before;
                            let x = &x[(image * deep.input + source) * plane[0]..];
                            let y = &mut y[(image * deep.output + z) * plane[1]..];
                            let (x, y) = (&x[..together * plane[0]], &mut y[..together * plane[1]]);
                            packed.run(cpu, x, &geometry, &adding, y)?;
                        }
                    }
                }
                Ok(())
            })
        })
    }

    fn gradient_by_library(&self, cx: &Cx, x: &[f32], dy: &[f32], sums: &mut [f32]) -> Result<()> {
        let job = FilterGradient {
            input: x,
            output: dy,
            channels: [self.reach, self.filters],
            stride: self.grid.spans[2].stride,
            lines: self.grid.lines(),
            pairs: &|tap, line| self.grid.pairs(tap, line),
        };
        sums.fill(0.0);
        self.gemm.0.run(cx, |cpu| {
            cpu.add_filter_gradient(&job, sums);
            Ok(())
        })
    }

    /// With no strides, the input's gradient is the convolution by the mirrored filter.
    fn mirrored(&self, cx: &Cx, filter: &Tensor, dy: &Tensor) -> Result<Option<Tensor>> {
        let reach = |span: &Span| (span.taps - 1) * span.dilation;
        let is_dense =
            self.grid.spans.iter().all(|span| span.stride == 1 && span.before <= reach(span));
        if !(is_dense && self.suits_library(dy, filter)) {
            return Ok(None);
        }
        let spans = self.grid.spans.map(|span| Span {
            input: span.output,
            output: span.input,
            before: reach(&span) - span.before,
            ..span
        });
        let view = View::of(&[self.grid.taps(), self.reach, self.groups, self.group_filters()]);
        let filter =
            copy::read(cx, filter, &view.reverse(0).permute(&[0, 3, 2, 1]), &[filter.len()])?;
        self.by_library(cx, spans, dy, &filter, [self.group_filters(), self.grid.depth]).map(Some)
    }

    fn forward<T: Number>(&self, cx: &Cx, x: &[T], filter: &[T]) -> Result<Tensor> {
        filled(cx, &self.grid.output_shape(self.filters), |y: &mut [T]| {
            if self.is_depthwise() {
                return depthwise::forward(cx, &self.grid, x, filter, y);
            }
            let mut room = cx.allocate(T::DTYPE, &[self.block_len(), self.patch_len()])?;
            if self.groups > 1 {
                y.fill(T::ZERO);
            }
            self.blocks().try_for_each(|block| {
                let patches = self.patches(cx, x, &block, &mut room)?;
                let operands = [patches, self.columns(filter, 0..self.patch_len(), block.group)];
                let y = &mut y[block.pixels.start * self.filters..block.pixels.end * self.filters];
                match self.groups {
                    1 => self.gemm.multiply(cx, operands, y),
                    _ => self.accumulate(cx, operands, block.group, y),
                }
            })
        })
    }

    fn backward<T: Number>(&self, cx: &Cx, filter: &[T], dy: &[T]) -> Result<Tensor> {
        filled(cx, &self.grid.input_shape(), |dx: &mut [T]| {
            dx.fill(T::ZERO);
            if dy.is_empty() {
                return Ok(());
            } else if self.is_depthwise() {
                return depthwise::backward(cx, &self.grid, filter, dy, dx);
            }
            let len = self.patch_len();
            let mut room = cx.allocate(T::DTYPE, &[self.block_len(), len])?;
            for Block { pixels, group } in self.blocks() {
                let patches = &mut room.as_mut_slice()?[..pixels.len() * len];
                let filter = self.columns(filter, 0..len, group).transposed(true);
                self.gemm.multiply(
                    cx,
                    [self.columns(dy, pixels.clone(), group), filter],
                    patches,
                )?;
                for (pixel, patch) in pixels.zip(patches.chunks(len)) {
                    self.visit_patch(pixel, group, |from, to, len| {
                        add_scaled(&mut dx[to..][..len], T::ONE, &patch[from..]);
                    });
                }
            }
            Ok(())
        })
    }

    fn filter_gradient<T: Number>(
        &self,
        cx: &Cx,
        x: &[T],
        dy: &[T],
        gradient: &mut [T],
    ) -> Result<()> {
        gradient.fill(T::ZERO);
        if dy.is_empty() {
            return Ok(());
        } else if self.is_depthwise() {
            return depthwise::filter_gradient(cx, &self.grid, x, dy, gradient);
        }
        let mut room = cx.allocate(T::DTYPE, &[self.block_len(), self.patch_len()])?;
        self.blocks().try_for_each(|block| {
            let patches = self.patches(cx, x, &block, &mut room)?.transposed(true);
            self.accumulate(
                cx,
                [patches, self.columns(dy, block.pixels, block.group)],
                block.group,
                gradient,
            )
        })
    }
}
