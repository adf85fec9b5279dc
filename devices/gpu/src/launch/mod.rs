//! One use of a shader: the space that it works on, and where each operand lies in that space.
//!
//! The space has *outer* axes, which a shader sees as one count of independent items, and *named*
//! axes, which it walks itself. Every operand is a strided view, so the space can be cut into
//! pieces that fit the adapter's bindings without the shader's knowing.

mod operand;
mod pieces;
mod pipelines;
mod source;

use tenon_abi::{Context, Result, bail};

pub use self::operand::{Operand, merge_axes};
pub use self::pieces::Piece;
pub use self::pipelines::{Pipeline, Pipelines};
use self::source::{Access, Binding, Variant};
pub use self::source::{Shader, vector_type};
use crate::adapter::Gpu;

/// The most turns that all the loops of one thread may take. Lavapipe silently leaves a loop after
/// 65,535, and real drivers reset a GPU that stays in one dispatch for long.
pub const MAX_TURNS: usize = 60_000;

/// Refuses an axis that would keep one thread busy for more than [`MAX_TURNS`].
pub fn require_at_most(what: &str, len: usize, most: usize) -> Result<()> {
    if len > most {
        bail!(Unimplemented, "{what} of {len} is over the GPU's limit of {most}: use the CPU");
    }
    Ok(())
}

struct NamedAxis {
    name: &'static str,
    len: usize,
    can_split: bool,
}

/// An operand, and what its last axes are called. The ones before those are the outer axes.
struct Role {
    name: &'static str,
    operand: Operand,
    axes: &'static [&'static str],
    is_output: bool,
}

pub struct Launch {
    shader: Shader,
    generated: String,
    constants: Vec<(&'static str, u32)>,
    parameters: Vec<(&'static str, u32)>,
    outer: Vec<usize>,
    named: Vec<NamedAxis>,
    roles: Vec<Role>,
}

impl Launch {
    pub fn new(shader: Shader, outer: &[usize]) -> Self {
        let (generated, constants, parameters, named, roles) = Default::default();
        Self { shader, generated, constants, parameters, outer: outer.to_vec(), named, roles }
    }

    /// Adds an axis that may be cut. The shader gets `p.NAME` positions, from `p.NAME_start` on.
    pub fn axis(mut self, name: &'static str, len: usize) -> Self {
        self.named.push(NamedAxis { name, len, can_split: true });
        self
    }

    /// Adds an axis that one dispatch must see all of.
    pub fn whole_axis(mut self, name: &'static str, len: usize) -> Self {
        self.named.push(NamedAxis { name, len, can_split: false });
        self
    }

    /// Adds an input, which is broadcast over the outer axes and over `axes`.
    ///
    /// The shader gets the strides `p.NAME_AXIS`, the start of an item as `locate(item).NAME`, and
    /// `NAME_load(start, position)` for the four elements from a position along the last of `axes`.
    /// Past that axis's end they repeat the last one. `NAME_at(index)` is one element.
    pub fn read(self, name: &'static str, operand: Operand, axes: &'static [&'static str]) -> Self {
        self.with_role(Role { name, operand, axes, is_output: false })
    }

    /// Adds the output, for which the shader gets `y_store(start, position, vector)`.
    pub fn write(self, operand: Operand, axes: &'static [&'static str]) -> Self {
        self.with_role(Role { name: "y", operand, axes, is_output: true })
    }

    fn with_role(mut self, role: Role) -> Self {
        self.roles.push(role);
        self
    }

    /// Gives the shader `p.NAME`, which may change from one dispatch to the next.
    pub fn parameter(mut self, name: &'static str, value: usize) -> Self {
        self.parameters.push((name, value as u32));
        self
    }

    /// A parameter that the shader reads with `bitcast<f32>`.
    pub fn float(self, name: &'static str, value: f32) -> Self {
        self.parameter(name, value.to_bits() as usize)
    }

    /// Gives the shader a `const`. Each value makes a pipeline of its own.
    pub fn constant(mut self, name: &'static str, value: usize) -> Self {
        self.constants.push((name, value as u32));
        self
    }

    /// Adds WGSL that the shader calls.
    pub fn code(mut self, wgsl: &str) -> Self {
        self.generated += wgsl;
        self
    }

    /// Queues the work. `groups` tells how many workgroups a piece needs.
    pub fn run(mut self, context: &dyn Context, groups: impl Fn(&Piece) -> usize) -> Result<()> {
        if self.roles.iter().any(|role| role.is_output && role.operand.is_empty()) {
            return Ok(());
        }
        let gpu = Gpu::of(context)?;
        self.spread_operands();
        let pieces = Piece::whole(&self).cut(&gpu.driver.limits)?;
        pieces.iter().try_for_each(|piece| self.dispatch(gpu, piece, groups(piece)))
    }

    /// Gives every operand every axis of the space, with as few outer ones as can be.
    fn spread_operands(&mut self) {
        for Role { operand, axes, .. } in &mut self.roles {
            let first_named = operand.view.axes.len() - axes.len();
            let outer =
                self.outer.iter().enumerate().map(|(index, &len)| {
                    ((first_named + index).checked_sub(self.outer.len()), len)
                });
            let named = self.named.iter().map(|axis| {
                let position = axes.iter().position(|&name| name == axis.name);
                (position.map(|position| first_named + position), axis.len)
            });
            operand.rearrange(outer.chain(named));
        }
        let mut operands: Vec<_> = self.roles.iter_mut().map(|role| &mut role.operand).collect();
        self.outer = merge_axes(&mut operands, self.outer.len());
    }

    /// The place of a named axis in the space.
    fn position(&self, name: &str) -> usize {
        let named = self.named.iter().position(|axis| axis.name == name);
        self.outer.len() + named.expect("a launch names only its own axes")
    }

    /// The parameters go in the order in which [`Variant::source`] declares them.
    fn dispatch(&self, gpu: &Gpu, piece: &Piece, groups: usize) -> Result<()> {
        let (limits, rank) = (&gpu.driver.limits, self.outer.len());
        let down = groups.div_ceil(limits.max_compute_workgroups_per_dimension as usize);
        let across = groups.div_ceil(down);
        let mut words = vec![across as u32, piece.items() as u32];
        words.extend(piece.lens.iter().chain(&piece.starts[rank..]).map(|&word| word as u32));
        words.extend(self.parameters.iter().map(|&(_, value)| value));

        let (mut buffers, mut bindings) = (Vec::new(), Vec::new());
        for Role { name, operand, axes, is_output } in &self.roles {
            let (window, buffer) = (piece.window(operand, limits), &operand.memory()?.buffer);
            let named: Vec<usize> = axes.iter().map(|name| self.position(name)).collect();
            let stride = |axis: usize| operand.view.axes[axis].stride as u32;
            words.push(window.origin as u32);
            words.extend((0..rank).chain(named.iter().copied()).map(stride));
            let access = Access::of(operand, piece, window.origin, named[named.len() - 1]);
            let (dtype, is_output) = (operand.dtype, *is_output);
            bindings.push(Binding { name, dtype, axes, access, is_output });
            let size = wgpu::BufferSize::new(window.size);
            buffers.push(wgpu::BufferBinding { buffer, offset: window.start, size });
        }
        let variant = Variant {
            shader: self.shader,
            generated: self.generated.clone(),
            constants: self.constants.clone(),
            parameters: self.parameters.iter().map(|&(name, _)| name).collect(),
            outer_rank: rank,
            axes: self.named.iter().map(|axis| axis.name).collect(),
            bindings,
        };
        let pipeline = gpu.pipelines.get(&gpu.driver, variant)?;
        gpu.queue.dispatch(&pipeline, &words, buffers, [across as u32, down as u32])
    }
}
