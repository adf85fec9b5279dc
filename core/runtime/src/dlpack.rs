//! DLPack: sharing host tensors with other libraries, with no copy.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tenon_abi::{Buffer, DType, MAX_RANK, Result, Shape, Storage, Tensor, ensure, status};

/// DLPack's device type for host memory.
pub const DEVICE_CPU: i32 = 1;

/// DLPack's code for each type.
const CODES: [(u8, &[DType]); 6] = [
    (0, &[DType::I8, DType::I16, DType::I32, DType::I64]),
    (1, &[DType::U8, DType::U16, DType::U32, DType::U64]),
    (2, &[DType::F16, DType::F32, DType::F64]),
    (4, &[DType::BF16]),
    (5, &[DType::C64, DType::C128]),
    (6, &[DType::BOOL]),
];

/// DLPack's `DLManagedTensor`, with its `DLTensor`, `DLDevice` and `DLDataType` laid out in place.
#[repr(C)]
#[derive(Debug)]
pub struct ManagedTensor {
    /// The start of the allocation.
    pub data: *mut c_void,
    /// Where the elements are. Tenon takes only [`DEVICE_CPU`].
    pub device_type: i32,
    /// Which device of that type.
    pub device_id: i32,
    /// The rank.
    pub ndim: i32,
    /// The kind of element: 0 for signed, 1 unsigned, 2 float, 4 bfloat, 5 complex and 6 bool.
    pub code: u8,
    /// The width of an element.
    pub bits: u8,
    /// How many numbers an element holds. Tenon takes only 1.
    pub lanes: u16,
    /// The `ndim` dimensions.
    pub shape: *mut i64,
    /// The `ndim` steps, in elements, or null for row-major order.
    pub strides: *mut i64,
    /// Where the first element is, from `data`.
    pub byte_offset: u64,
    /// For the owner's own use.
    pub manager_ctx: *mut c_void,
    /// What the borrower calls, once, when it is done.
    pub deleter: Option<unsafe extern "C" fn(*mut ManagedTensor)>,
}

#[repr(C)]
struct Exported {
    managed: ManagedTensor,
    shape: Vec<i64>,
    strides: Vec<i64>,
    _tensor: Tensor,
}

/// Lends out a tensor's elements until the deleter is called, once. They are shared with the
/// tensor's clones, so the borrower must not write to them while any of those is in use.
pub fn export(tensor: Tensor) -> Result<NonNull<ManagedTensor>> {
    unsafe extern "C" fn deleter(managed: *mut ManagedTensor) {
        // SAFETY: `managed` starts the box that is leaked below.
        drop(unsafe { Box::from_raw(managed.cast::<Exported>()) });
    }
    let dtype = tensor.dtype();
    let code = CODES.iter().find(|(_, types)| types.contains(&dtype));
    let (code, _) =
        *code.ok_or_else(|| status!(InvalidArgument, "DLPack has no type for {dtype}"))?;
    let mut shape: Vec<i64> = tensor.shape().iter().map(|&dim| dim as i64).collect();
    let mut strides = compact_strides(tensor.shape());
    let managed = ManagedTensor {
        data: if tensor.is_empty() {
            ptr::null_mut()
        } else {
            tensor.bytes()?.as_ptr().cast_mut().cast()
        },
        device_type: DEVICE_CPU,
        device_id: 0,
        ndim: shape.len() as i32,
        code,
        bits: (dtype.size() * 8) as u8,
        lanes: 1,
        shape: shape.as_mut_ptr(),
        strides: strides.as_mut_ptr(),
        byte_offset: 0,
        manager_ctx: ptr::null_mut(),
        deleter: Some(deleter),
    };
    Ok(NonNull::from(Box::leak(Box::new(Exported { managed, shape, strides, _tensor: tensor })))
        .cast())
}

/// Takes over another library's tensor, and calls its deleter once nothing uses the elements. Tenon
/// never writes to them, and copies them only if they are misaligned. After an error the caller
/// still owns the tensor.
///
/// # Safety
/// `managed` is valid as DLPack defines that, its elements do not change while Tenon holds them,
/// and its deleter may be called from any thread.
pub unsafe fn import(managed: NonNull<ManagedTensor>) -> Result<Tensor> {
    // SAFETY: the caller vouches for it.
    let ManagedTensor {
        data,
        device_type,
        ndim,
        code,
        bits,
        lanes,
        shape,
        strides,
        byte_offset,
        ..
    } = *unsafe { managed.as_ref() };
    ensure!(
        device_type == DEVICE_CPU,
        "DLPack device type {device_type} is not the CPU: copy the tensor there"
    );
    let mut candidates = CODES
        .iter()
        .filter(|&&(known, _)| known == code && lanes == 1)
        .flat_map(|(_, types)| *types);
    let dtype = candidates.find(|dtype| dtype.size() * 8 == usize::from(bits));
    let dtype = *dtype.ok_or_else(|| {
        status!(InvalidArgument, "no type has DLPack code {code}, {bits} bits and {lanes} lanes")
    })?;
    let rank = usize::try_from(ndim)
        .ok()
        .filter(|&rank| rank <= MAX_RANK && (rank == 0 || !shape.is_null()));
    let rank = rank.ok_or_else(|| {
        status!(InvalidArgument, "a tensor cannot have {ndim} dimensions, or lack them")
    })?;
    let read = |items: *mut i64| {
        if rank == 0 || items.is_null() {
            &[][..]
        } else {
            // SAFETY: a valid tensor's shape, and its strides unless null, have `ndim` items.
            unsafe { slice::from_raw_parts(items, rank) }
        }
    };
    let (dims, strides) = (read(shape), read(strides));
    let shape: Option<Shape> = dims.iter().map(|&dim| usize::try_from(dim).ok()).collect();
    let shape = shape
        .ok_or_else(|| status!(InvalidArgument, "the shape {dims:?} has a negative dimension"))?;
    let size = Tensor::size_of(dtype, &shape)?;
    let steps = strides.iter().zip(compact_strides(&shape)).zip(shape.iter());
    let is_compact = size == 0
        || steps.into_iter().all(|((&given, compact), &dim)| dim == 1 || given == compact);
    ensure!(
        is_compact,
        "the strides {strides:?} are not those of a row-major {shape:?}: make it contiguous"
    );
    ensure!(size == 0 || !data.is_null(), "a tensor of shape {shape:?} has no data");
    let start = data.cast::<u8>().wrapping_add(byte_offset as usize);
    let owned = Arc::new(AtomicBool::new(false));
    let buffer = Buffer::from_storage(Imported { managed, start, size, owned: owned.clone() });
    let tensor = Tensor::from_buffer(dtype, &shape, buffer.clone(), 0)?;
    owned.store(true, Ordering::Release);
    Ok(tensor)
}

fn compact_strides(shape: &[usize]) -> Vec<i64> {
    // Beside a dimension of 0 the others may be of any size.
    let count =
        |dims: &[usize]| dims.iter().fold(1i64, |count, &dim| count.saturating_mul(dim as i64));
    (0..shape.len()).map(|axis| count(&shape[axis + 1..])).collect()
}

struct Imported {
    managed: NonNull<ManagedTensor>,
    start: *const u8,
    size: usize,
    /// Set once the import can no longer fail.
    owned: Arc<AtomicBool>,
}

// SAFETY: the caller of `import` vouched that the elements are constant and the deleter thread-safe.
unsafe impl Send for Imported {}
// SAFETY: as above.
unsafe impl Sync for Imported {}

impl Storage for Imported {
    fn bytes(&self) -> &[u8] {
        // SAFETY: a compact tensor that is not empty has `size` bytes there, until it is deleted.
        if self.size == 0 { &[] } else { unsafe { slice::from_raw_parts(self.start, self.size) } }
    }
}

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: this is the one owner, and nothing reads the tensor afterwards.
        unsafe {
            if let Some(deleter) = self.managed.as_ref().deleter
                && self.owned.load(Ordering::Acquire)
            {
                deleter(self.managed.as_ptr());
            }
        }
    }
}
