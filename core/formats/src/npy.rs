//! NumPy's `.npy` files.

use tenon_abi::{Buffer, Bytes, DType, Result, Shape, Tensor, bail, bf16, ensure, status};

use crate::refuse_placeholder;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy pads the header so that the data starts at a multiple of this.
const ALIGNMENT: usize = 64;

/// NumPy's codes, without their byte order.
const CODES: [(&str, DType); 19] = [
    ("b1", DType::BOOL),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::C64),
    ("c16", DType::C128),
    ("i1", DType::QI8),
    ("i2", DType::QI16),
    ("i4", DType::QI32),
    ("u1", DType::QU8),
    ("u2", DType::QU16),
];

/// Whether `bytes` starts as a `.npy` file does.
pub fn is_npy(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// Reads an array. Little-endian numbers in C order are not copied; text becomes UTF-8.
pub fn read(file: Buffer) -> Result<Tensor> {
    let (header, data) = split(file.bytes())?;
    let text = String::from_utf8_lossy(header);
    let header = Header::parse(&text)?;
    let count = Shape::count(&header.shape)?;
    // Arrays of strings with no width would take memory that the file's size does not account for.
    let size = count.saturating_mul(header.item_size.max(1));
    let Some(data) = data.get(..size) else {
        let (shape, len) = (&header.shape, data.len());
        bail!(
            DataLoss,
            "the array is truncated: its shape {shape:?} takes {size} bytes, and it has {len}"
        );
    };
    let swapped = header.big_endian && header.word_size() > 1;
    let transposed = header.fortran_order && header.shape.len() > 1;
    if header.dtype != DType::STRING && !swapped && !transposed {
        let offset = data.as_ptr().addr() - file.bytes().as_ptr().addr();
        return Tensor::from_buffer(header.dtype, &header.shape, file.clone(), offset);
    }

    let mut items = if transposed { to_c_order(data, &header) } else { data.to_vec() };
    if swapped {
        items.chunks_exact_mut(header.word_size()).for_each(<[u8]>::reverse);
    }
    if header.dtype != DType::STRING {
        return Tensor::from_buffer(header.dtype, &header.shape, Buffer::from_storage(items), 0);
    }
    let mut tensor = Tensor::zeros(DType::STRING, &header.shape)?;
    let padded = items.chunks_exact(header.item_size.max(1));
    for (string, padded) in tensor.as_mut_slice::<Bytes>()?.iter_mut().zip(padded) {
        *string =
            if header.unicode { utf32_to_utf8(padded)?.into() } else { unpadded(padded).into() };
    }
    Ok(tensor)
}

/// The header and the data.
fn split(file: &[u8]) -> Result<(&[u8], &[u8])> {
    refuse_placeholder(file)?;
    let Some(rest) = file.strip_prefix(MAGIC) else {
        bail!(InvalidArgument, "this is not a .npy file; write the array with `numpy.save`");
    };
    let parts = match *rest {
        [1, _, a, b, ref rest @ ..] => rest.split_at_checked(u16::from_le_bytes([a, b]).into()),
        [2 | 3, _, a, b, c, d, ref rest @ ..] => {
            rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)
        }
        [version @ (0 | 4..), ..] => {
            bail!(Unimplemented, ".npy has versions 1 to 3, not {version}")
        }
        _ => None,
    };
    parts
        .ok_or_else(|| status!(DataLoss, "the array is truncated within its header; save it again"))
}

struct Header {
    dtype: DType,
    unicode: bool,
    item_size: usize,
    big_endian: bool,
    fortran_order: bool,
    shape: Shape,
}

impl Header {
    /// Reads a Python literal such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
    fn parse(text: &str) -> Result<Self> {
        let corrupt = || status!(DataLoss, "the array's header is corrupt; save it again");
        let text = text.replace('"', "'").replace(' ', "");
        let after = |key: &str| text.split_once(key).map(|(_, rest)| rest);
        if after("'descr':[").is_some() {
            bail!(InvalidArgument, "the array has named fields; save each as an array of its own");
        }
        let between = |key, end| Some(after(key)?.split_once(end)?.0);
        let descr = between("'descr':'", '\'').ok_or_else(corrupt)?;
        let dims = between("'shape':(", ')').ok_or_else(corrupt)?.split_terminator(',');
        // Python 2 wrote long integers as `3L`.
        let shape = dims.map(|dim| dim.trim_end_matches('L').parse().ok()).collect::<Option<_>>();
        let fortran_order = after("'fortran_order':True").is_some();
        if !fortran_order && after("'fortran_order':False").is_none() {
            return Err(corrupt());
        }

        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let unicode = code.starts_with('U');
        let (dtype, item_size) = if let Some(width) = code.strip_prefix(['S', 'U']) {
            let width: usize = width.parse().map_err(|_| corrupt())?;
            (DType::STRING, width.saturating_mul(if unicode { 4 } else { 1 }))
        } else if let Some(&(_, dtype)) = CODES.iter().find(|(known, _)| *known == code) {
            (dtype, dtype.size())
        } else if code.starts_with('O') {
            bail!(
                InvalidArgument,
                "the array holds pickled Python objects, which are not safe to load; \
                 save `array.astype(bytes)`, `array.astype(str)` or an array of numbers"
            );
        } else {
            bail!(Unimplemented, "no tensor has NumPy's type {descr:?}; convert it with `astype`");
        };
        let (big_endian, shape) = (descr.starts_with('>'), shape.ok_or_else(corrupt)?);
        Ok(Self { dtype, unicode, item_size, big_endian, fortran_order, shape })
    }

    /// The size of the units that byte order applies to.
    fn word_size(&self) -> usize {
        match self.dtype {
            DType::STRING if self.unicode => 4,
            DType::STRING => 1,
            dtype if dtype.is_complex() => dtype.size() / 2,
            dtype => dtype.size(),
        }
    }
}

fn to_c_order(data: &[u8], header: &Header) -> Vec<u8> {
    if data.is_empty() {
        return Vec::new();
    }
    let (mut offsets, mut stride) = (vec![0], header.item_size);
    for &dim in header.shape.iter() {
        let along = |offset| (0..dim).map(move |index| offset + index * stride);
        offsets = offsets.into_iter().flat_map(along).collect();
        stride *= dim;
    }
    offsets.into_iter().flat_map(|offset| &data[offset..][..header.item_size]).copied().collect()
}

fn unpadded(padded: &[u8]) -> &[u8] {
    &padded[..padded.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

fn utf32_to_utf8(padded: &[u8]) -> Result<String> {
    let points = padded.as_chunks().0.iter().map(|&word| char::from_u32(u32::from_le_bytes(word)));
    let text: Option<String> = points.collect();
    let text =
        text.ok_or_else(|| status!(InvalidArgument, "the array's text is not valid Unicode"))?;
    Ok(text.trim_end_matches('\0').to_owned())
}

/// Writes an array as `numpy.save` does. Strings become byte strings, and bfloat16, which NumPy
/// lacks, becomes float32.
pub fn write(tensor: &Tensor) -> Result<Vec<u8>> {
    let dtype = tensor.dtype();
    if let Some((code, _)) = CODES.iter().find(|(_, known)| *known == dtype) {
        let order = if dtype.size() == 1 { '|' } else { '<' };
        return Ok([&header(&format!("{order}{code}"), tensor.shape()), tensor.bytes()?].concat());
    }
    if dtype == DType::BF16 {
        let wide: Vec<f32> = tensor.as_slice::<bf16>()?.iter().map(|x| x.to_f32()).collect();
        return write(&Tensor::from_slice(tensor.shape(), &wide)?);
    }
    ensure!(dtype == DType::STRING, "a tensor of {dtype} cannot be written to a file");
    let strings = tensor.as_slice::<Bytes>()?;
    ensure!(
        !strings.iter().any(|string| string.ends_with(&[0])),
        "a string ends with a zero byte, which .npy would lose; ask for it as JSON"
    );
    let width = strings.iter().map(|string| string.len()).fold(1, usize::max);
    let mut file = header(&format!("|S{width}"), tensor.shape());
    if file.try_reserve_exact(width.saturating_mul(strings.len())).is_err() {
        bail!(
            ResourceExhausted,
            "padded to {width} bytes each, the strings are too large to allocate"
        );
    }
    for string in strings {
        file.extend_from_slice(string);
        file.resize(file.len() + width - string.len(), 0);
    }
    Ok(file)
}

/// Version 1 has room for the highest rank.
fn header(descr: &str, shape: &[usize]) -> Vec<u8> {
    let dims: Vec<String> = shape.iter().map(usize::to_string).collect();
    let shape = dims.join(", ") + if shape.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}");
    let before = MAGIC.len() + 4;
    let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    let padded = format!("{text:0$}\n", len - 1);
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), padded.as_bytes()].concat()
}
