//! Puts a shader's text together: its WGSL files, and the declarations that one launch needs.

use tenon_abi::DType;

use super::{Operand, Piece};
use crate::driver::THREADS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shader {
    Elementwise,
    Matmul,
    ThinMatmul,
    Convolution,
    Depthwise,
    Pool,
    Reduce,
    ArgMax,
    Softmax,
    LayerNorm,
    Gather,
    CheckIndices,
}

macro_rules! wgsl {
    ($($file:literal),*) => { concat!($(include_str!(concat!("../shaders/", $file, ".wgsl")), "\n"),*) };
}

impl Shader {
    fn text(self) -> &'static str {
        match self {
            Self::Elementwise => wgsl!("elementwise"),
            Self::Matmul => wgsl!("matrix_rows", "tiled_product"),
            Self::ThinMatmul => wgsl!("team", "matrix_rows", "thin_product"),
            Self::Convolution => wgsl!("window", "patch_rows", "tiled_product"),
            Self::Depthwise => wgsl!("window", "slide", "depthwise"),
            Self::Pool => wgsl!("window", "slide", "pool"),
            Self::Reduce => wgsl!("team", "reduce"),
            Self::ArgMax => wgsl!("team", "arg_max"),
            Self::Softmax => wgsl!("team", "softmax"),
            Self::LayerNorm => wgsl!("team", "layer_norm"),
            Self::Gather => wgsl!("gather"),
            Self::CheckIndices => wgsl!("check_indices"),
        }
    }
}

/// Adds the library to a shader, less the functions that it never calls, which would take most of
/// the time to compile. Each function is one paragraph, and comes after those that it calls.
fn with_library(mut text: String) -> String {
    for paragraph in wgsl!("common", "functions").rsplit("\n\n") {
        let name = paragraph.lines().find_map(|line| line.strip_prefix("fn ")?.split('(').next());
        if name.is_none_or(|name| text.contains(&format!("{name}("))) {
            text = format!("{paragraph}\n\n{text}");
        }
    }
    text
}

/// How four neighbours along an operand's last axis are reached.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Access {
    /// As one aligned `vec4`.
    Vector,
    /// They are all the same element.
    Splat,
    /// One by one.
    Strided,
}

impl Access {
    pub fn of(operand: &Operand, piece: &Piece, origin: usize, last: usize) -> Self {
        let axes = &operand.view.axes;
        let keeps_alignment = |axis: usize| match axis == last {
            true => axes[axis].stride == 1 && piece.lens[axis].is_multiple_of(4),
            false => axes[axis].stride % 4 == 0,
        };
        let is_aligned = origin.is_multiple_of(4) && (0..axes.len()).all(keeps_alignment);
        match axes[last].stride {
            _ if is_aligned && operand.dtype.size() == 4 => Self::Vector,
            0 => Self::Splat,
            _ => Self::Strided,
        }
    }
}

/// What holds four elements in a shader. Bools are 0 or 1.
pub fn vector_type(dtype: DType) -> String {
    format!("vec4<{}>", scalar_type(dtype))
}

fn scalar_type(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 => "f32",
        DType::I32 => "i32",
        _ => "u32",
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Binding {
    pub name: &'static str,
    pub dtype: DType,
    pub axes: &'static [&'static str],
    pub access: Access,
    pub is_output: bool,
}

impl Binding {
    fn declaration(&self, index: usize) -> String {
        let is_bytes = self.dtype.size() == 1;
        let elements = match (self.is_output, self.access) {
            (false, Access::Vector) => wgsl!("access/read_vectors"),
            (true, Access::Vector) => wgsl!("access/write_vectors"),
            (false, _) if is_bytes => wgsl!("access/read_bytes", "access/load"),
            (false, _) => wgsl!("access/read_words", "access/load"),
            (true, _) if is_bytes => wgsl!("access/write_bytes", "access/store"),
            (true, _) => wgsl!("access/write_words", "access/store"),
        };
        elements
            .replace("NAME", self.name)
            .replace("TYPE", scalar_type(self.dtype))
            .replace("AXIS", self.axes[self.axes.len() - 1])
            .replace("BINDING", &index.to_string())
            .replace("IS_SPLAT", &(self.access == Access::Splat).to_string())
    }
}

/// All that a shader's text depends on. Sizes are not among it.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub shader: Shader,
    pub generated: String,
    pub constants: Vec<(&'static str, u32)>,
    pub parameters: Vec<&'static str>,
    pub outer_rank: usize,
    pub axes: Vec<&'static str>,
    pub bindings: Vec<Binding>,
}

impl Variant {
    pub fn source(&self) -> String {
        let constants = self.constants.iter().copied().chain([("THREADS", THREADS as u32)]);
        let mut text: String =
            constants.map(|(name, value)| format!("const {name} = {value}u;\n")).collect();
        text += &structure("Parameters", self.parameter_names());
        text += &structure("Starts", self.bindings.iter().map(|operand| operand.name.to_owned()));
        text += &self.locate();
        text.extend(self.bindings.iter().zip(1..).map(|(operand, at)| operand.declaration(at)));
        with_library(text + &self.generated + self.shader.text())
    }

    fn parameter_names(&self) -> Vec<String> {
        let outer = || (0..self.outer_rank).map(|axis| format!("outer{axis}"));
        let owned = |names: &[&str]| Vec::from_iter(names.iter().map(|&name| name.to_owned()));
        let mut names = owned(&["groups_across", "items"]);
        names.extend(outer().chain(owned(&self.axes)));
        names.extend(self.axes.iter().map(|axis| format!("{axis}_start")));
        names.extend(owned(&self.parameters));
        for Binding { name, axes, .. } in &self.bindings {
            let parts = owned(&["origin"]).into_iter().chain(outer()).chain(owned(axes));
            names.extend(parts.map(|part| format!("{name}_{part}")));
        }
        names
    }

    /// The function that tells where an item starts in each operand. Unsigned arithmetic wraps, so
    /// it serves negative strides too.
    fn locate(&self) -> String {
        let mut text = "fn locate(item: u32) -> Starts {\n    var rest = item;\n".to_owned();
        for axis in (1..self.outer_rank).rev() {
            text += &format!("    let i{axis} = rest % p.outer{axis}; rest /= p.outer{axis};\n");
        }
        text += "    let i0 = rest;\n    return Starts(\n";
        for Binding { name, .. } in &self.bindings {
            let steps =
                (0..self.outer_rank).map(|axis| format!(" + i{axis} * p.{name}_outer{axis}"));
            text += &format!("        p.{name}_origin{},\n", steps.collect::<String>());
        }
        text + "    );\n}\n"
    }
}

fn structure(name: &str, fields: impl IntoIterator<Item = String>) -> String {
    let fields: String = fields.into_iter().map(|field| format!("    {field}: u32,\n")).collect();
    format!("struct {name} {{\n{fields}}}\n")
}
