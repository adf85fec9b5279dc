//! `tf_tensor.h` and `tf_datatype.h`.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};

use tenon_abi::{Buffer, Bytes, DType, Object, Result, Shape, Storage, Tensor, bail, ensure};

use crate::string::TF_TString;
use crate::{StatusOut, guard, shape, slice};

const ALIGNMENT: usize = 64;

/// Gives a caller's memory back: the data, its length, and the caller's own argument.
pub type Deallocator = Option<unsafe extern "C" fn(*mut c_void, usize, *mut c_void)>;

/// A tensor whose elements C can read and write in place.
///
/// `TF_DataType` has the numbers and the layout of [`DType`], which stands for it in signatures.
#[derive(Clone)]
pub struct TF_Tensor {
    dtype: DType,
    shape: Shape,
    /// Keeps `data` alive. For strings it is the bytes of an array of [`TF_TString`].
    elements: Tensor,
    data: *mut c_void,
    size: usize,
}

// SAFETY: `data` points into `elements`, which is `Send` and `Sync`.
unsafe impl Send for TF_Tensor {}
// SAFETY: as above.
unsafe impl Sync for TF_Tensor {}

impl TF_Tensor {
    /// Shows `tensor` to C with no copy, but for strings. C must write only to one that
    /// [was unique](Tensor::is_unique): others may be constants, or mapped from a file.
    #[inline]
    pub fn sharing(tensor: Tensor) -> Result<Box<Self>> {
        let data = match tensor.dtype() {
            DType::STRING => {
                let strings = tensor.as_slice::<Bytes>()?.iter();
                let strings = strings.map(|bytes| UnsafeCell::new(TF_TString::new(bytes)));
                let buffer = Buffer::from_storage(Strings(strings.collect()));
                // SAFETY: the buffer is an array of strings.
                return unsafe { Self::over(DType::STRING, tensor.shape().into(), buffer) };
            }
            DType::RESOURCE | DType::VARIANT => tensor.as_slice::<Object>()?.as_ptr().cast(),
            _ => tensor.bytes()?.as_ptr(),
        };
        Self::at(tensor, data.cast_mut().cast())
    }

    /// Gives `tensor` to C to do with as it likes. It is copied if anything else holds it.
    #[inline]
    pub fn exclusive(mut tensor: Tensor) -> Result<Box<Self>> {
        if tensor.dtype().is_plain() {
            tensor.bytes_mut()?;
        }
        Self::sharing(tensor)
    }

    /// Shows C a tensor in a device's memory, for which `TF_TensorData` gives `address`.
    #[inline]
    pub fn at(tensor: Tensor, address: *mut c_void) -> Result<Box<Self>> {
        let (dtype, shape, size) = (tensor.dtype(), tensor.shape().into(), tensor.size());
        // Theirs is the only address that Rust reads from.
        ensure!(dtype != DType::STRING, "strings cannot be in a device's memory");
        Ok(Box::new(Self { dtype, shape, elements: tensor, data: address, size }))
    }

    /// The tensor as it is now, with no copy but for strings.
    #[inline]
    pub fn to_tensor(&self) -> Result<Tensor> {
        if self.dtype == DType::STRING {
            return self.copy_strings();
        }
        if self.elements.shape() == self.shape() {
            return Ok(self.elements.clone());
        }
        self.elements.clone().reshaped(&self.shape).or_else(|_| self.elements.view(0, &self.shape))
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// A tensor over the bytes of `buffer`.
    ///
    /// # Safety
    ///
    /// For strings, the bytes must be valid `TF_TString`s whenever the tensor is read.
    pub unsafe fn over(dtype: DType, shape: Shape, buffer: Buffer) -> Result<Box<Self>> {
        let (data, size) = (buffer.bytes().as_ptr().cast_mut().cast(), buffer.len());
        let elements = if dtype == DType::STRING {
            require_strings(&shape, data, size)?;
            Tensor::from_buffer(DType::U8, &[size], buffer, 0)?
        } else {
            Tensor::from_buffer(dtype, &shape, buffer, 0)?
        };
        Ok(Box::new(Self { dtype, shape, elements, data, size }))
    }

    fn copy_strings(&self) -> Result<Tensor> {
        require_strings(&self.shape, self.data, self.size)?;
        let mut copy = Tensor::zeros(DType::STRING, &self.shape)?;
        // SAFETY: there is room for that many, aligned, and C keeps strings in a string tensor.
        let strings = unsafe { slice(self.data.cast::<TF_TString>(), copy.len()) };
        for (element, string) in copy.as_mut_slice::<Bytes>()?.iter_mut().zip(strings) {
            *element = string.bytes().into();
        }
        Ok(copy)
    }
}

fn require_strings(shape: &[usize], data: *mut c_void, size: usize) -> Result<()> {
    let count = Shape::count(shape)?;
    let aligned = count == 0 || data.cast::<TF_TString>().is_aligned();
    let fits = count <= size / size_of::<TF_TString>();
    ensure!(aligned && fits, "{size} bytes at {data:?} are no array of {count} TF_TStrings");
    Ok(())
}

/// A caller's `len` bytes, with no copy. `deallocator` runs when the last tensor over them is gone.
///
/// # Safety
///
/// The bytes must stay valid until `deallocator` runs, which may be on any thread.
pub unsafe fn borrow(
    data: *mut c_void,
    len: usize,
    deallocator: Deallocator,
    argument: *mut c_void,
) -> Buffer {
    Buffer::from_storage(Borrowed { data, len, deallocator, argument })
}

struct Borrowed {
    data: *mut c_void,
    len: usize,
    deallocator: Deallocator,
    argument: *mut c_void,
}

// SAFETY: the C API lets any thread read a tensor and run its deallocator.
unsafe impl Send for Borrowed {}
// SAFETY: as above.
unsafe impl Sync for Borrowed {}

impl Storage for Borrowed {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the caller lent these bytes until the deallocator runs.
        unsafe { slice(self.data.cast(), self.len) }
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Some(deallocator) = self.deallocator {
            // SAFETY: it was given for these arguments, and this is the only call.
            unsafe { deallocator(self.data, self.len, self.argument) }
        }
    }
}

/// Strings that Tenon made and will free, and that C may assign to meanwhile.
struct Strings(Box<[UnsafeCell<TF_TString>]>);

// SAFETY: strings own plain memory, and C must not write to a tensor that another thread uses.
unsafe impl Send for Strings {}
// SAFETY: as above.
unsafe impl Sync for Strings {}

impl Storage for Strings {
    fn bytes(&self) -> &[u8] {
        // SAFETY: these are the array's own bytes, and a string has no padding.
        unsafe { slice(self.0.as_ptr().cast(), size_of_val(&*self.0)) }
    }
}

/// The bytes of one element; 0 for strings, resources and variants.
#[unsafe(no_mangle)]
extern "C" fn TF_DataTypeSize(dtype: DType) -> usize {
    match dtype.number() {
        // Floats of 8 bits or fewer and integers of 4 or 2, which no tensor of Tenon's can have.
        24..=33 => 1,
        _ if dtype.is_plain() => dtype.size(),
        _ => 0,
    }
}

/// A tensor over a caller's bytes, which are copied unless they are aligned or are strings. Null if
/// they cannot be such a tensor. `deallocator` runs exactly once in every case.
#[unsafe(no_mangle)]
unsafe extern "C" fn TF_NewTensor(
    dtype: DType,
    dims: *const i64,
    rank: c_int,
    data: *mut c_void,
    len: usize,
    deallocator: Deallocator,
    argument: *mut c_void,
) -> Option<Box<TF_Tensor>> {
    // SAFETY: the caller passes `rank` dimensions, and lends the bytes.
    let (shape, mut buffer) =
        unsafe { (shape(dims, rank), borrow(data, len, deallocator, argument)) };
    if dtype != DType::STRING && !data.addr().is_multiple_of(ALIGNMENT) {
        let mut copy = Buffer::zeroed(len).ok()?;
        copy.bytes_mut()?.copy_from_slice(buffer.bytes());
        buffer = copy;
    }
    // SAFETY: the caller keeps strings in a string tensor.
    unsafe { TF_Tensor::over(dtype, shape.ok()?, buffer) }.ok()
}

/// A tensor over `len` zero bytes, or null if they cannot be one. As in TensorFlow, the strings
/// that a caller puts in it stay the caller's to free.
#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AllocateTensor(
    dtype: DType,
    dims: *const i64,
    rank: c_int,
    len: usize,
) -> Option<Box<TF_Tensor>> {
    // SAFETY: the caller passes `rank` dimensions.
    let shape = unsafe { shape(dims, rank) }.ok()?;
    match dtype {
        DType::RESOURCE | DType::VARIANT => TF_Tensor::sharing(Tensor::zeros(dtype, &shape).ok()?),
        // SAFETY: zeros are empty strings.
        _ => unsafe { TF_Tensor::over(dtype, shape, Buffer::zeroed(len).ok()?) },
    }
    .ok()
}

/// The alignment at which a caller's memory is used without a copy.
#[unsafe(no_mangle)]
extern "C" fn TF_TensorDefaultAlignment() -> usize {
    ALIGNMENT
}

/// The same tensor if its memory is Tenon's and nothing else holds it; otherwise null.
#[unsafe(no_mangle)]
extern "C" fn TF_TensorMaybeMove(tensor: &mut TF_Tensor) -> Option<&mut TF_Tensor> {
    tensor.elements.is_unique().then_some(tensor)
}

/// Frees the tensor, and its elements unless something else holds them.
#[unsafe(no_mangle)]
extern "C" fn TF_DeleteTensor(_tensor: Option<Box<TF_Tensor>>) {}

/// The type of the elements.
#[unsafe(no_mangle)]
extern "C" fn TF_TensorType(tensor: &TF_Tensor) -> DType {
    tensor.dtype
}

/// Changes the dimensions. A tensor that has too few elements for them is refused where it is used.
#[unsafe(no_mangle)]
unsafe extern "C" fn TF_SetShape(tensor: &mut TF_Tensor, dims: *const i64, rank: c_int) {
    // SAFETY: the caller passes `rank` dimensions. A negative one becomes too large for any use.
    tensor.shape = unsafe { slice(dims, rank) }.iter().map(|&dim| dim as usize).collect();
}

/// The rank.
#[unsafe(no_mangle)]
extern "C" fn TF_NumDims(tensor: &TF_Tensor) -> c_int {
    tensor.shape.len() as c_int
}

/// One dimension, or -1 if there is no such axis.
#[unsafe(no_mangle)]
extern "C" fn TF_Dim(tensor: &TF_Tensor, axis: c_int) -> i64 {
    tensor.shape.get(axis as usize).map_or(-1, |&dim| dim as i64)
}

/// The bytes at [`TF_TensorData`].
#[unsafe(no_mangle)]
extern "C" fn TF_TensorByteSize(tensor: &TF_Tensor) -> usize {
    tensor.size
}

/// Where the elements are.
#[unsafe(no_mangle)]
extern "C" fn TF_TensorData(tensor: &TF_Tensor) -> *mut c_void {
    tensor.data
}

/// The product of the dimensions.
#[unsafe(no_mangle)]
extern "C" fn TF_TensorElementCount(tensor: &TF_Tensor) -> i64 {
    Shape::count(&tensor.shape).map_or(-1, |count| count as i64)
}

/// Makes `to`, which may be `from`, a view of the same bytes with another type and shape.
#[unsafe(no_mangle)]
unsafe extern "C" fn TF_TensorBitcastFrom(
    from: *const TF_Tensor,
    dtype: DType,
    to: *mut TF_Tensor,
    dims: *const i64,
    rank: c_int,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: the caller passes a tensor and `rank` dimensions.
        let (from, shape) = unsafe { (&*from, shape(dims, rank)?) };
        if !from.dtype.is_plain() || TF_DataTypeSize(dtype) == 0 {
            bail!(InvalidArgument, "cannot read {} as {dtype}: both need a fixed size", from.dtype);
        }
        let tensor = from.to_tensor()?.bitcast(dtype, &shape)?;
        let data = tensor.bytes().map_or(from.data, |bytes| bytes.as_ptr().cast_mut().cast());
        // SAFETY: the caller passes a tensor, and `from` is no longer in use.
        unsafe { *to = *TF_Tensor::at(tensor, data)? };
        Ok(())
    })
}

/// Whether the elements are aligned to [`TF_TensorDefaultAlignment`].
#[unsafe(no_mangle)]
extern "C" fn TF_TensorIsAligned(tensor: &TF_Tensor) -> bool {
    tensor.dtype == DType::STRING
        || tensor.size == 0
        || tensor.data.addr().is_multiple_of(ALIGNMENT)
}
