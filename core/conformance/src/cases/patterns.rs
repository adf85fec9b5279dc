//! Recipes that one line of shapes can give.
//!
//! Each word is an input. `nhwc` is random elements of that shape, in which a letter is the same
//! size wherever it stands and a digit is itself; `.` is a scalar. `=0.5` is that scalar, and
//! `[3,3,c]` that vector. A capital is its letter's size divided by the stride.

use super::sketch::Sketch;

/// The starts of ops' names, each before any shorter one that it begins with, and their inputs.
const PATTERNS: &[(&str, &str)] = &[
    ("AdjustContrast", "nhwc ."),
    ("Adjust", "nhw3 =0.5"),
    ("AvgPool3DGrad", "[n,d,h,w,c] nDHWc"),
    ("AvgPoolGrad", "[n,h,w,c] nHWc"),
    ("BlockLSTM", "=2 2nc n2 n2 i8 2 2 2 8"),
    ("CombinedNonMaxSuppression", "nk14 nkc =3 =5 =0.5 =0"),
    ("Conv2DBackpropFilter", "nhwc [3,2,c,k] nHWk"),
    ("Conv3DBackpropFilterV2", "ndhwc [2,3,2,c,k] nDHWk"),
    ("Conv3DBackpropInputV2", "[n,d,h,w,c] 232ck nDHWk"),
    ("Conv3DBackprop", "ndhwc 232ck nDHWk"),
    ("CropAndResize", "2hwc 24 [1,0] [3,2]"),
    ("DepthwiseConv2dNativeBackpropFilter", "nhwc [3,2,c,1] nHWc"),
    ("DepthwiseConv2dNativeBackpropInput", "[n,h,w,c] 32c1 nHWc"),
    ("Dilation2D", "nhwc 32c nHWc"),
    ("DrawBoundingBoxes", "nhw3 nk4 24"),
    ("ExtractImagePatches", "nhwc"),
    ("ExtractVolumePatches", "ndhwc"),
    ("FusedBatchNormGrad", "nhw2 nhw2 2 2 [0.5,2] 2"),
    ("GRUBlockCell", "nc n2 i4 i2 4 2"),
    ("ImageProjectiveTransform", "nhwc n8 [4,3] ."),
    ("LRN", "nhwc nhwc nhwc"),
    ("LSTMBlockCell", "nc n2 n2 i8 2 2 2 8"),
    ("MatrixDiagV", "nk =1 =-1 =-1 ."),
    ("MaxPool3DGradGrad", "ndhwc nDHWc ndhwc"),
    ("MaxPool3DGrad", "ndhwc nDHWc nDHWc"),
    ("MaxPoolGradGrad", "nhwc nHWc nhwc [1,2,2,1] [1,s,s,1]"),
    ("MaxPoolGrad", "nhwc nHWc nHWc [1,2,2,1] [1,s,s,1]"),
    ("MaxPoolV2", "nhwc [1,2,2,1] [1,s,s,1]"),
    ("NonMaxSuppressionWithOverlaps", "kk k =3 =0.5 =0"),
    ("NonMaxSuppression", "k4 k =3 =0.5 =0 =0"),
    ("ScaleAndTranslate", "nhwc [4,3] [0.5,2] 2"),
    ("StatelessRandomNormalV2", "[n,k] 1 2 =1"),
    ("StatelessRandomUniformFullIntV2", "[n,k] 1 2 =1"),
    ("StatelessRandomUniformIntV2", "[n,k] 1 2 =1 =0 =9"),
    ("StatelessRandomUniformInt", "[n,k] 2 =0 =9"),
    ("StatelessRandomUniformV2", "[n,k] 1 2 =1"),
    ("StatelessShuffle", "kc 1 2 =1"),
    ("StatelessTruncatedNormalV2", "[n,k] 1 2 =1"),
    ("StridedSliceGrad", "[4,k] [1] [4] [2] 2k"),
    ("TensorStridedSliceUpdate", "4k [1] [4] [2] 2k"),
];

pub fn pattern(op: &str) -> Option<&'static str> {
    PATTERNS.iter().find(|(start, _)| op.starts_with(start)).map(|&(_, pattern)| pattern)
}

pub fn recipe(s: &mut Sketch) {
    let pattern = pattern(s.node.op()).unwrap_or_default();
    let (stride, n, c, k) = (s.between(1, 2), s.dim(3), s.dim(7), s.dim(9));
    let [d, h, w] = [3, 7, 7].map(|most| s.between(2, most));
    let size = |letter: char| {
        let size = match letter.to_ascii_lowercase() {
            'n' => n,
            'c' => c,
            'k' => k,
            'd' => d,
            'h' => h,
            'w' => w,
            's' => stride,
            // What a recurrent cell of two units reads: its input and its state.
            'i' => c + 2,
            digit => digit.to_digit(10).unwrap_or(0) as usize,
        };
        if letter.is_ascii_uppercase() { size.div_ceil(stride) } else { size }
    };
    let number =
        |word: &str| word.parse().unwrap_or_else(|_| word.chars().map(size).sum::<usize>() as f64);
    for word in pattern.split(' ') {
        match word.split_at(1) {
            (".", _) => s.data(&[]),
            ("=", value) => s.numbers(&[], [number(value)]),
            ("[", list) => {
                let numbers: Vec<f64> = list.trim_end_matches(']').split(',').map(number).collect();
                s.numbers(&[numbers.len()], numbers);
            }
            _ => s.data(&word.chars().map(size).collect::<Vec<_>>()),
        }
    }

    let rank = if pattern.contains('d') { 3 } else { 2 };
    let window = |size| [&[1][..], &vec![size; rank], &[1]].concat();
    let sizes = [("strides", stride), ("ksize", 2), ("ksizes", 2), ("rates", 1)];
    sizes.into_iter().for_each(|(attr, size)| s.set_sizes(attr, &window(size)));
    s.set("data_format", if rank == 3 { "NDHWC" } else { "NHWC" });
    s.set("padding", "SAME");
    s.set("interpolation", "BILINEAR");
}
