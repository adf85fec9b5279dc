//! Projective transforms.

use tenon_abi::{DType, Prepare, Registrar, Result, Tensor, bail, ensure};

use super::size_of;
use crate::numeric::{Cx, Ordered, compute, dims, dispatch, kernels, rows, scalar};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "ImageProjectiveTransformV2 ImageProjectiveTransformV3", |node| {
        let warp = Warp::of(node)?;
        compute(move |cx, inputs: [Tensor; 4]| {
            Ok([dispatch!(ordered, inputs[0].dtype(), T => warp.apply::<T>(cx, &inputs))?])
        })
    });
}

/// What lies beyond an image's edges.
#[derive(Clone, Copy, PartialEq)]
enum Border {
    Constant,
    Nearest,
    Reflect,
    Wrap,
}

impl Border {
    /// The position that stands for one outside an axis.
    #[inline]
    fn fold(self, at: f32, len: f32) -> f32 {
        let (last, period) = (len - 1.0, 2.0 * len);
        let folded = match self {
            _ if self == Self::Constant || (0.0..=last).contains(&at) => return at,
            _ if len <= 1.0 => 0.0,
            Self::Reflect => match at - period * (at / period).trunc() {
                near if at < 0.0 && near < -len => near + period,
                near if at < 0.0 => -near - 1.0,
                near if near >= len => period - near - 1.0,
                near => near,
            },
            Self::Wrap if at < 0.0 => at + len * ((-at / last).trunc() + 1.0),
            Self::Wrap => at - len * (at / last).trunc(),
            Self::Nearest | Self::Constant => at,
        };
        folded.min(last).max(0.0)
    }
}

struct Warp {
    is_bilinear: bool,
    border: Border,
}

impl Warp {
    fn of(node: &Prepare) -> Result<Self> {
        let is_bilinear = match &node.attr::<String>("interpolation")?[..] {
            "BILINEAR" => true,
            "NEAREST" => false,
            other => {
                bail!(InvalidArgument, "interpolation must be NEAREST or BILINEAR, not {other:?}")
            }
        };
        let border = match &node.attr::<String>("fill_mode")?[..] {
            "CONSTANT" => Border::Constant,
            "NEAREST" => Border::Nearest,
            "REFLECT" => Border::Reflect,
            "WRAP" => Border::Wrap,
            other => bail!(
                InvalidArgument,
                "fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP, not {other:?}"
            ),
        };
        Ok(Self { is_bilinear, border })
    }

    fn apply<T: Ordered>(
        &self,
        cx: &Cx,
        [x, transforms, size, fill]: &[Tensor; 4],
    ) -> Result<Tensor> {
        let ([batch, height, width, depth], size) =
            (dims("the images", x)?, size_of("output_shape", size)?);
        let [count, len] = dims("the transforms", transforms)?;
        ensure!(
            len == 8 && (count == 1 || count == batch),
            "there must be 1 or {batch} transforms, of 8 numbers"
        );
        let fill = if fill.dtype() == DType::INVALID {
            T::ZERO
        } else {
            T::of(scalar("fill_value", fill)?)
        };
        let (pixels, transforms) =
            (x.as_slice::<T>()?, transforms.as_slice::<f32>()?.as_chunks::<8>().0);
        let line = size[1].saturating_mul(depth);
        rows(
            cx,
            &[batch, size[0], size[1], depth],
            line,
            line.saturating_mul(16),
            |row, line: &mut [T]| {
                let (image, y, blank) = (row / size[0], (row % size[0]) as f32, vec![fill; depth]);
                let t = transforms[image % count];
                let pixel = |y: f32, x: f32| match y >= 0.0
                    && x >= 0.0
                    && (y as usize) < height
                    && (x as usize) < width
                {
                    true => {
                        &pixels[((image * height + y as usize) * width + x as usize) * depth..]
                            [..depth]
                    }
                    false => &blank[..],
                };
                for (to, x) in line.chunks_mut(depth).zip((0_u32..).map(|x| x as f32)) {
                    let distance = t[6] * x + t[7] * y + 1.0;
                    let across =
                        self.border.fold((t[0] * x + t[1] * y + t[2]) / distance, width as f32);
                    let down =
                        self.border.fold((t[3] * x + t[4] * y + t[5]) / distance, height as f32);
                    if distance == 0.0 {
                        to.fill(fill);
                    } else if !self.is_bilinear {
                        to.copy_from_slice(pixel(down.round(), across.round()));
                    } else {
                        let (top, left) = (down.floor(), across.floor());
                        let (bottom, right) = (top + 1.0, left + 1.0);
                        let corners = [
                            pixel(top, left),
                            pixel(top, right),
                            pixel(bottom, left),
                            pixel(bottom, right),
                        ];
                        for (channel, to) in to.iter_mut().enumerate() {
                            let value = |corner: usize| corners[corner][channel].double() as f32;
                            let mixed = |first| {
                                (right - across) * value(first) + (across - left) * value(first + 1)
                            };
                            *to = T::of(
                                ((bottom - down) * mixed(0) + (down - top) * mixed(2)).into(),
                            );
                        }
                    }
                }
            },
        )
    }
}
