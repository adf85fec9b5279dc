//! Matrix products of strided operands, and the choice of their tiles.

use tenon_abi::{Context, DType, Result};

use super::epilogue::Epilogue;
use crate::adapter::Gpu;
use crate::driver::THREADS;
use crate::launch::{Launch, Operand, Shader};

/// The most depth that one dispatch sums over, which keeps its loops within `MAX_TURNS`.
pub const MAX_DEPTH: usize = 1 << 15;
/// Up to this many rows, most of any tile would be padding.
const THIN_ROWS: usize = 8;

/// The threads of a workgroup of `tiled_product.wgsl`. Each has 8 x 8 outputs.
#[derive(Clone, Copy)]
pub struct Tile {
    down: usize,
    across: usize,
}

impl Tile {
    const LARGE: Self = Self { down: 16, across: 16 };
    const MEDIUM: Self = Self { down: 8, across: 8 };
    const NARROW: Self = Self { down: 32, across: 2 };

    /// A large tile reads the least memory, but only pays if there are enough to fill the GPU.
    pub fn choose(gpu: &Gpu, batch: usize, [rows, depth, columns]: [usize; 3]) -> Self {
        const ENOUGH: usize = 128;
        let count = |tile: Self| batch * tile.count(rows, columns);
        let wastes_no_more = 4 * count(Self::LARGE) * 8 <= count(Self::MEDIUM) * 9;
        let tile = if columns <= 32 && rows >= 256 && depth <= MAX_DEPTH / 4 {
            Self::NARROW
        } else if count(Self::LARGE) >= ENOUGH && wastes_no_more {
            Self::LARGE
        } else {
            Self::MEDIUM
        };
        let room = gpu.driver.limits.max_compute_workgroup_storage_size as usize;
        if tile.workgroup_bytes() <= room { tile } else { Self::MEDIUM }
    }

    pub fn count(self, rows: usize, columns: usize) -> usize {
        rows.div_ceil(8 * self.down) * columns.div_ceil(8 * self.across)
    }

    pub fn configure(self, launch: Launch) -> Launch {
        launch.constant("DOWN", self.down).constant("ACROSS", self.across)
    }

    fn workgroup_bytes(self) -> usize {
        (8 * self.down + 2 + 8 * self.across) * 16 * size_of::<f32>()
    }
}

/// Sets `y` to the epilogue of `x` times `weights`. Each is a batch of matrices, and the first two
/// broadcast to the batch of `y`.
pub fn multiply(
    context: &dyn Context,
    [x, weights, y]: [Operand; 3],
    epilogue: &Epilogue,
) -> Result<()> {
    if y.is_empty() {
        return Ok(());
    }
    let depth_axes = [x.view.axes.len() - 1, weights.view.axes.len() - 2];
    let [along_x, along_weights] = [x.view.axes[depth_axes[0]], weights.view.axes[depth_axes[1]]];
    let (depth, stride) = (along_x.len, along_x.stride.max(along_weights.stride).max(1) as u64);
    // A launch cannot cut the depth, so each part of it must leave room in a binding.
    let room = Gpu::of(context)?.driver.limits.max_storage_buffer_binding_size / 8 / stride;
    let most = (room as usize / 4 * 4).clamp(1, MAX_DEPTH);

    let (mut start, mut earlier) = (0, None);
    loop {
        let len = most.min(depth - start);
        let [x, weights] = [(&x, depth_axes[0]), (&weights, depth_axes[1])]
            .map(|(operand, axis)| operand.clone().narrow(axis, start, len));
        start += len;
        if start == depth {
            return multiply_once(context, [x, weights, y], &epilogue.after(earlier));
        }
        let sums = context.allocate(DType::F32, &y.view.shape())?;
        let target = Operand::new(&sums, y.view.clone());
        multiply_once(context, [x, weights, target], &Epilogue::default().after(earlier))?;
        earlier = Some(sums);
    }
}

fn multiply_once(
    context: &dyn Context,
    [x, weights, y]: [Operand; 3],
    epilogue: &Epilogue,
) -> Result<()> {
    let shape = y.view.shape();
    let (batch, [rows, columns]) = (&shape[..shape.len() - 2], y.matrix());
    let depth = weights.view.axes[weights.view.axes.len() - 2];
    let is_thin = rows <= THIN_ROWS;
    let launch = Launch::new(if is_thin { Shader::ThinMatmul } else { Shader::Matmul }, batch)
        .axis("rows", rows)
        .axis("columns", columns)
        .whole_axis("depth", depth.len)
        .read("x", x, &["rows", "depth"])
        .read("weights", weights, &["depth", "columns"]);
    let launch = epilogue.attach(launch, y, &["rows", "columns"], Operand::of);
    if is_thin {
        const TEAM: usize = 16;
        // Neighbouring threads follow whichever axis of the weights is contiguous.
        let spacing = if depth.stride == 1 { 1 } else { THREADS / TEAM };
        return launch.constant("TEAM", TEAM).constant("SPACING", spacing).run(context, |piece| {
            (piece.len("rows") * piece.vectors("columns")).div_ceil(THREADS / TEAM)
        });
    }
    let tile = Tile::choose(Gpu::of(context)?, batch.iter().product(), [rows, depth.len, columns]);
    tile.configure(launch)
        .run(context, |piece| piece.items() * tile.count(piece.len("rows"), piece.len("columns")))
}
