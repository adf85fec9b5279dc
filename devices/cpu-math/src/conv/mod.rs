//! Convolutions of NHWC images.

pub(crate) mod depthwise;
mod direct;
pub(crate) mod gradient;
mod line;
mod transforms;
mod winograd;

use self::depthwise::Depthwise;
use self::direct::Direct;
use self::winograd::Winograd;
use crate::gemm::layout::Target;
use crate::{Cpu, Epilogue, Geometry, OutOfMemory, Residual, Window};

/// How a convolution may be computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Sum the products as they are defined.
    Direct,
    /// Use Winograd's algorithm where it is faster. It rounds differently, and an infinity or a NaN
    /// in the input spoils a whole tile of the output, up to four pixels square.
    Fastest {
        /// The pixels of the output, over the whole batch, if they are known.
        pixels: Option<usize>,
    },
}

#[derive(PartialEq, Eq, Hash)]
enum Algorithm {
    Direct(Direct),
    Winograd(Winograd),
}

/// A filter, packed for convolving.
#[derive(PartialEq, Eq, Hash)]
pub struct Convolution {
    algorithm: Algorithm,
    /// For a filter of one input channel, whose groups are better served side by side.
    depthwise: Option<Depthwise>,
    channels: [usize; 2],
}

impl Convolution {
    /// Packs a filter laid out as height, width, input channels and output channels; `channels` are
    /// the last two.
    ///
    /// # Panics
    /// If the filter is empty or is not of that shape.
    pub fn new(
        cpu: &mut Cpu,
        filter: &[f32],
        window: Window,
        channels: [usize; 2],
        strategy: Strategy,
    ) -> Result<Self, OutOfMemory> {
        window.assert_valid();
        let depth = window.taps().saturating_mul(channels[0]);
        assert!(
            !filter.is_empty() && filter.len() == depth.saturating_mul(channels[1]),
            "the filter has its shape"
        );
        let tile = match strategy {
            Strategy::Direct => None,
            Strategy::Fastest { pixels } => {
                winograd::best_tile(cpu.team.isa, window, channels, pixels)
            }
        };
        let algorithm = match tile {
            Some(tile) => Algorithm::Winograd(Winograd::new(cpu.team, filter, channels, tile)?),
            None => Algorithm::Direct(Direct::new(cpu.team, filter, window, channels[1])?),
        };
        let depthwise =
            (channels[0] == 1).then(|| Depthwise::new(cpu, filter, window)).transpose()?;
        Ok(Convolution { algorithm, depthwise, channels })
    }

    /// Multiplies the weights of each output channel by its scale.
    ///
    /// # Panics
    /// If there is not one for each.
    pub fn scale_channels(&mut self, cpu: &mut Cpu, scales: &[f32]) {
        match &mut self.algorithm {
            Algorithm::Direct(direct) => direct.scale_channels(cpu, scales),
            Algorithm::Winograd(winograd) => winograd.filter.scale_columns(cpu, scales),
        }
        if let Some(depthwise) = &mut self.depthwise {
            depthwise.scale_channels(cpu, scales);
        }
    }

    /// Writes `epilogue(convolution)` to `output`. An input with a multiple of the filter's channels
    /// is convolved in that many groups.
    ///
    /// # Panics
    /// If the sizes do not agree.
    pub fn run(
        &self,
        cpu: &mut Cpu,
        input: &[f32],
        geometry: &Geometry,
        epilogue: &Epilogue,
        output: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        let [inputs, outputs] = self.channels;
        let groups = geometry.channels / inputs;
        assert!(
            groups * inputs == geometry.channels && outputs.is_multiple_of(groups),
            "the groups are whole"
        );
        geometry.assert_fits(input, output, outputs);
        if output.is_empty() {
            return Ok(());
        }
        if let (Some(depthwise), 2.., Residual::None) = (&self.depthwise, groups, epilogue.residual)
        {
            return depthwise.run(cpu, input, geometry, epilogue, output);
        }
        let target = Target::new(output, outputs, epilogue);
        // SAFETY: the input and the target fit the geometry, and the output is borrowed mutably.
        unsafe {
            match &self.algorithm {
                Algorithm::Direct(direct) => direct.run(cpu, input, geometry, groups, target),
                Algorithm::Winograd(winograd) => winograd.run(cpu, input, geometry, groups, target),
            }
        }
    }
}
