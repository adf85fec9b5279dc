//! How a window slides over images.

use std::ops::Range;

use crate::OutOfMemory;
use crate::buffer::checked_product;

/// The taps of a filter or a pooling. Each pair is height, then width, and no entry is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// How many taps there are.
    pub size: [usize; 2],
    /// The pixels from one position of the window to the next.
    pub strides: [usize; 2],
    /// The pixels from one tap to the next.
    pub dilations: [usize; 2],
}

impl Window {
    pub(crate) fn assert_valid(&self) {
        assert!(
            ![self.size, self.strides, self.dilations].as_flattened().contains(&0),
            "a window is not empty"
        );
    }

    pub(crate) fn taps(&self) -> usize {
        self.size[0].saturating_mul(self.size[1])
    }

    /// The pixels along `axis` that `outputs` positions cover, padding included.
    pub(crate) fn reach(&self, axis: usize, outputs: usize) -> Result<usize, OutOfMemory> {
        let sliding = checked_product([outputs - 1, self.strides[axis]])?;
        Ok(sliding + checked_product([self.size[axis] - 1, self.dilations[axis]])? + 1)
    }
}

/// The sizes of a window's input and output. Each pair is height, then width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// How many images there are.
    pub batch: usize,
    /// The pixels of an input image.
    pub input: [usize; 2],
    /// The channels of an input pixel.
    pub channels: usize,
    /// The padding above and to the left. The other sides get as much as the output needs.
    pub padding: [usize; 2],
    /// The pixels of an output image.
    pub output: [usize; 2],
}

impl Geometry {
    pub(crate) fn assert_fits(&self, input: &[f32], output: &[f32], output_channels: usize) {
        let len = |[height, width]: [usize; 2], channels| {
            [self.batch, height, width, channels].into_iter().fold(1, usize::saturating_mul)
        };
        assert_eq!(input.len(), len(self.input, self.channels), "the input fits the geometry");
        assert_eq!(output.len(), len(self.output, output_channels), "the output fits the geometry");
    }

    /// The input pixels along `axis` that lie in a range of the padded image.
    pub(crate) fn unpadded(&self, axis: usize, padded: Range<usize>) -> Range<usize> {
        let clip = |at: usize| at.saturating_sub(self.padding[axis]).min(self.input[axis]);
        clip(padded.start)..clip(padded.end)
    }

    /// The input pixel at a place in the padded image along `axis`, unless that is padding.
    pub(crate) fn source(&self, axis: usize, padded: usize) -> Option<usize> {
        padded.checked_sub(self.padding[axis]).filter(|&at| at < self.input[axis])
    }
}
