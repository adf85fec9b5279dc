//! Tensors.

use std::{fmt, slice};

use abi_stable::StableAbi;

use crate::buffer::Content;
use crate::{Buffer, Bytes, DType, Element, Object, Result, Shape};

/// The most bytes in one tensor.
const MAX_SIZE: u64 = 256 << 30;

/// A dense, row-major array: a type, a shape and a view of a [`Buffer`].
///
/// Cloning shares the elements, and writing to shared elements copies them first. The default is
/// no tensor at all, with the type [`DType::INVALID`].
#[repr(C)]
#[derive(StableAbi, Clone, Default)]
pub struct Tensor {
    dtype: DType,
    shape: Shape,
    len: usize,
    buffer: Buffer,
    offset: usize,
}

cross_unchanged!(Tensor);

impl Tensor {
    /// The bytes that a tensor would take, or an error if there can be no such tensor.
    #[inline]
    pub fn size_of(dtype: DType, shape: &[usize]) -> Result<usize> {
        let Some((size, _)) = dtype.layout() else {
            bail!(Unimplemented, "Tenon cannot hold tensors of {dtype}");
        };
        let refusal = || status!(ResourceExhausted, "{dtype}{shape:?} is too large to allocate");
        let size = Shape::count(shape)?.checked_mul(size);
        size.filter(|&size| size as u64 <= MAX_SIZE).ok_or_else(refusal)
    }

    /// Zeros, empty strings or empty objects.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        fn defaults<T: Element>(len: usize) -> Result<Buffer> {
            let mut elements = Vec::new();
            if elements.try_reserve_exact(len).is_err() {
                bail!(ResourceExhausted, "{len} elements are too large to allocate");
            }
            elements.resize_with(len, T::default);
            Ok(Buffer::from_elements(elements))
        }
        let size = Self::size_of(dtype, shape)?;
        let len = size / dtype.size();
        let buffer = match dtype {
            DType::STRING => defaults::<Bytes>(len),
            DType::RESOURCE | DType::VARIANT => defaults::<Object>(len),
            _ => Buffer::zeroed(size),
        };
        let buffer = buffer.map_err(|error| error.context(format_args!("{dtype}{shape:?}")))?;
        Ok(Self { dtype, shape: shape.into(), len, buffer, offset: 0 })
    }

    /// A copy of `elements`, which must fill `shape`.
    pub fn from_slice<T: Element>(shape: &[usize], elements: &[T]) -> Result<Self> {
        let count = elements.len();
        ensure!(Shape::count(shape)? == count, "{count} elements do not fill the shape {shape:?}");
        let mut tensor = Self::zeros(T::DTYPE, shape)?;
        tensor.as_mut_slice()?.clone_from_slice(elements);
        Ok(tensor)
    }

    /// A tensor of rank 1. Like `Vec`, it panics when memory runs out.
    pub fn vector<T: Element>(elements: &[T]) -> Self {
        Self::from_slice(&[elements.len()], elements).expect("out of memory")
    }

    /// A tensor of rank 0. An [`Object`] makes a variant.
    pub fn scalar<T: Element>(element: T) -> Self {
        Self::from_slice(&[], &[element]).expect("out of memory")
    }

    /// A resource handle.
    pub fn resource(object: Object) -> Self {
        Self { dtype: DType::RESOURCE, ..Self::scalar(object) }
    }

    /// A view of `buffer` from byte `offset`, or a copy if the elements would be misaligned.
    #[inline]
    pub fn from_buffer(
        dtype: DType,
        shape: &[usize],
        buffer: Buffer,
        offset: usize,
    ) -> Result<Self> {
        let size = Self::size_of(dtype, shape)?;
        let content = buffer.content();
        ensure!(dtype.is_plain() && content != Content::Elements, "{dtype} is not plain bytes");
        ensure!(offset == 0 || content != Content::DeviceMemory, "device memory has no offsets");
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= buffer.len()),
            "{dtype}{shape:?} at byte {offset} does not fit a buffer of {} bytes",
            buffer.len()
        );
        let alignment = dtype.layout().map_or(1, |(_, alignment)| alignment);
        if (buffer.data().addr() + offset) & (alignment - 1) != 0 {
            let mut copy = Self::zeros(dtype, shape)?;
            copy.bytes_mut()?.copy_from_slice(&buffer.bytes()[offset..][..size]);
            buffer.evict(offset..offset + size);
            return Ok(copy);
        }
        Ok(Self { dtype, shape: shape.into(), len: shape.iter().product(), buffer, offset })
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes that the elements take.
    #[inline]
    pub fn size(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// Whether the elements can be written without a copy. A kernel may reuse such an input.
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.buffer.is_unique() && self.buffer.content() != Content::ReadOnlyBytes
    }

    /// The same elements under another shape, wherever they are.
    #[inline]
    pub fn reshaped(mut self, shape: &[usize]) -> Result<Self> {
        let fits = Shape::count(shape)? == self.len;
        ensure!(fits, "cannot reshape {:?} ({} elements) to {shape:?}", self.shape, self.len);
        self.shape = shape.into();
        Ok(self)
    }

    /// Consecutive elements from the `start`th, with no copy. They must be in host memory.
    pub fn view(&self, start: usize, shape: &[usize]) -> Result<Self> {
        self.require_host()?;
        let len = Shape::count(shape)?;
        let fits = start.checked_add(len).is_some_and(|end| end <= self.len);
        ensure!(fits, "{shape:?} from element {start} lies outside {:?}", self.shape);
        let (buffer, offset) = (self.buffer.clone(), self.offset + start * self.dtype.size());
        Ok(Self { dtype: self.dtype, shape: shape.into(), len, buffer, offset })
    }

    /// The same bytes as another plain type.
    pub fn bitcast(self, dtype: DType, shape: &[usize]) -> Result<Self> {
        let fits = Self::size_of(dtype, shape)? == self.size();
        ensure!(fits, "cannot read {}{:?} as {dtype}{shape:?}", self.dtype, self.shape);
        Self::from_buffer(dtype, shape, self.buffer, self.offset)
    }

    /// The elements, if they are of type `T` and in host memory.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.require::<T>()?;
        // SAFETY: every constructor leaves `len` aligned, initialised elements at `offset`.
        Ok(unsafe { slice::from_raw_parts(self.data().cast(), self.len) })
    }

    /// The elements for writing, copied first unless the tensor [is unique](Self::is_unique).
    #[inline]
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.require::<T>()?;
        self.make_unique()?;
        // SAFETY: as in `as_slice`, and nothing else holds the buffer.
        Ok(unsafe { slice::from_raw_parts_mut(self.data().cast(), self.len) })
    }

    /// The bytes of plain elements in host memory.
    #[inline]
    pub fn bytes(&self) -> Result<&[u8]> {
        self.require_host()?;
        ensure!(self.dtype.is_plain(), "{} is not plain bytes", self.dtype);
        // SAFETY: as in `as_slice`; plain types have no padding.
        Ok(unsafe { slice::from_raw_parts(self.data(), self.size()) })
    }

    /// The bytes for writing, copied first unless the tensor [is unique](Self::is_unique).
    #[inline]
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        self.bytes()?;
        self.make_unique()?;
        // SAFETY: as in `as_mut_slice`. Any bytes are a plain value, but for bools, which
        // `require` checks before they are read as such.
        Ok(unsafe { slice::from_raw_parts_mut(self.data(), self.size()) })
    }

    /// The only element.
    pub fn item<T: Element>(&self) -> Result<&T> {
        match self.as_slice()? {
            [item] => Ok(item),
            _ => bail!(InvalidArgument, "expected a scalar, but the shape is {:?}", self.shape),
        }
    }

    /// The elements of an integer tensor of any width, as shapes, axes and indices come.
    pub fn to_i64s(&self) -> Result<Vec<i64>> {
        macro_rules! widen {
            ($($type:ty),*) => {$(
                if self.dtype == <$type>::DTYPE {
                    let widen = |&value| i64::try_from(value).unwrap_or(i64::MAX);
                    return Ok(self.as_slice::<$type>()?.iter().map(widen).collect());
                }
            )*};
        }
        widen!(i32, i64, i16, i8, u8, u16, u32, u64);
        bail!(InvalidArgument, "expected integers, but the type is {}", self.dtype)
    }

    /// What [`Device::allocate`](crate::Device::allocate) returned, for a tensor on a device.
    #[inline]
    pub fn device_memory(&self) -> Option<&Object> {
        self.buffer.device_memory()
    }

    /// Lets the system reclaim the elements if they are part of a mapped file. They stay readable.
    pub fn evict(&self) {
        self.buffer.evict(self.offset..self.offset + self.size());
    }

    #[inline]
    fn data(&self) -> *mut u8 {
        self.buffer.data().wrapping_add(self.offset)
    }

    #[inline]
    fn require_host(&self) -> Result<()> {
        if self.buffer.content() == Content::DeviceMemory {
            bail!(FailedPrecondition, "the tensor is in a device's memory, not the host's");
        }
        Ok(())
    }

    #[inline]
    fn require<T: Element>(&self) -> Result<()> {
        let dtype = if self.dtype == DType::RESOURCE { DType::VARIANT } else { self.dtype };
        ensure!(dtype == T::DTYPE, "expected a tensor of {}, not {}", T::DTYPE, self.dtype);
        if T::DTYPE == DType::BOOL {
            let bits = self.bytes()?.iter().fold(0, |bits, byte| bits | byte);
            ensure!(bits <= 1, "a bool tensor holds bytes other than 0 and 1");
        }
        self.require_host()
    }

    #[inline]
    fn make_unique(&mut self) -> Result<()> {
        if self.is_unique() { Ok(()) } else { self.copy_elements() }
    }

    fn copy_elements(&mut self) -> Result<()> {
        let mut copy = Self::zeros(self.dtype, &self.shape)?;
        match self.dtype {
            DType::STRING => copy.as_mut_slice::<Bytes>()?.clone_from_slice(self.as_slice()?),
            DType::RESOURCE | DType::VARIANT => {
                copy.as_mut_slice::<Object>()?.clone_from_slice(self.as_slice()?)
            }
            _ => copy.bytes_mut()?.copy_from_slice(self.bytes()?),
        }
        *self = copy;
        Ok(())
    }
}

/// Equal in type, shape and every bit. Objects and tensors on devices equal only their clones.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        if self.dtype != other.dtype || self.shape != other.shape {
            return false;
        }
        if let (Some(ours), Some(theirs)) = (self.device_memory(), other.device_memory()) {
            return std::ptr::eq(ours, theirs);
        }
        if let (Ok(ours), Ok(theirs)) = (self.as_slice::<Object>(), other.as_slice()) {
            return ours.iter().map(Object::identity).eq(theirs.iter().map(Object::identity));
        }
        self.data() == other.data()
            || matches!((self.bytes(), other.bytes()), (Ok(a), Ok(b)) if a == b)
            || matches!((self.as_slice::<Bytes>(), other.as_slice()), (Ok(a), Ok(b)) if a == b)
    }
}

/// The type, the shape and the first few elements.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 10;
        write!(f, "{}{:?}", self.dtype, self.shape)?;
        macro_rules! show {
            ($($type:ty),*) => {$(
                if let Ok(elements) = self.as_slice::<$type>() {
                    write!(f, " {:?}", &elements[..self.len.min(SHOWN)])?;
                    return f.write_str(if self.len > SHOWN { "..." } else { "" });
                }
            )*};
        }
        show!(f32, f64, i32, i64, bool, Bytes, Object, i8, i16, u8, u16, u32, u64);
        show!(crate::f16, crate::bf16, crate::Complex32, crate::Complex64);
        Ok(())
    }
}
