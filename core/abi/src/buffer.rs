//! Reference-counted memory, freed by the library that allocated it.

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Weak;
use std::sync::atomic::{self, AtomicUsize, Ordering};

use abi_stable::StableAbi;

use crate::boundary::guard::guard_drop;
use crate::{Element, Object, Result};

const ALIGNMENT: usize = 64;

/// Read-only bytes that something else owns, such as a file's mapping.
pub trait Storage: Send + Sync + 'static {
    /// The bytes.
    fn bytes(&self) -> &[u8];

    /// Hints that `range` will not be read again soon. Its contents must stay readable.
    fn evict(&self, range: Range<usize>) {
        let _ = range;
    }
}

impl Storage for Vec<u8> {
    fn bytes(&self) -> &[u8] {
        self
    }
}

/// Takes back the buffers of [`Buffer::recyclable`] when their last user drops them.
pub trait Recycler: Send + Sync {
    /// Keeps `buffer` for later or calls [`Buffer::discard`]. Dropping it would bring it back here.
    fn recycle(&self, buffer: Buffer);
}

/// What a buffer holds.
#[repr(u8)]
#[derive(StableAbi, Clone, Copy, PartialEq)]
pub(crate) enum Content {
    Bytes,
    ReadOnlyBytes,
    /// Strings or objects.
    Elements,
    DeviceMemory,
}

#[repr(C)]
#[derive(StableAbi)]
struct Header {
    references: AtomicUsize,
    data: *mut u8,
    len: usize,
    content: Content,
    discarded: bool,
    device_memory: Object,
    release: unsafe extern "C" fn(*mut Header),
    evict: Option<unsafe extern "C" fn(*const Header, usize, usize)>,
}

/// A header, followed by whatever keeps its data alive.
#[repr(C)]
struct Block<Owner> {
    header: Header,
    owner: Owner,
}

/// The memory behind tensors. Cloning shares it.
#[repr(C)]
#[derive(StableAbi, Default)]
pub struct Buffer(Option<NonNull<Header>>);

cross_unchanged!(Buffer);

// SAFETY: the count is atomic, owners are `Send + Sync`, and only a sole holder writes.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `len` zero bytes, aligned to 64.
    pub fn zeroed(len: usize) -> Result<Self> {
        let memory = Allocation::zeroed(len)?;
        Ok(Self::new(Content::Bytes, memory, |memory| (memory.aligned(), len), |_| ()))
    }

    /// As [`Buffer::zeroed`], but handed to `recycler` in place of being freed, while that lives.
    pub fn recyclable(len: usize, recycler: Weak<dyn Recycler>) -> Result<Self> {
        type Owner = (Allocation, Weak<dyn Recycler>);
        unsafe extern "C" fn release(header: *mut Header) {
            // SAFETY: the header starts such a block, and has no holder left.
            let block = unsafe { &mut *header.cast::<Block<Owner>>() };
            match block.owner.1.upgrade().filter(|_| !block.header.discarded) {
                Some(recycler) => {
                    *block.header.references.get_mut() = 1;
                    guard_drop(move || recycler.recycle(Buffer(NonNull::new(header))));
                }
                // SAFETY: as above.
                None => unsafe { free::<Owner>(header) },
            }
        }
        let owner: Owner = (Allocation::zeroed(len)?, recycler);
        let adjust = |header: &mut Header| header.release = release;
        Ok(Self::new(Content::Bytes, owner, |owner| (owner.0.aligned(), len), adjust))
    }

    /// A read-only view of `storage`, with no copy.
    pub fn from_storage<S: Storage>(storage: S) -> Self {
        unsafe extern "C" fn evict<S: Storage>(header: *const Header, start: usize, end: usize) {
            // SAFETY: the header starts such a block, which the caller holds.
            let block = unsafe { &*header.cast::<Block<S>>() };
            guard_drop(|| block.owner.evict(start..end));
        }
        let locate = |storage: &mut S| {
            let bytes = storage.bytes();
            (bytes.as_ptr().cast_mut(), bytes.len())
        };
        Self::new(Content::ReadOnlyBytes, storage, locate, |header| header.evict = Some(evict::<S>))
    }

    /// `len` bytes on a device, as [`Device::allocate`](crate::Device::allocate) returned them.
    pub fn on_device(memory: Object, len: usize) -> Self {
        let adjust = |header: &mut Header| header.device_memory = memory;
        Self::new(Content::DeviceMemory, (), |()| (ptr::null_mut(), len), adjust)
    }

    pub(crate) fn from_elements<T: Element>(elements: Vec<T>) -> Self {
        let locate = |items: &mut Vec<T>| (items.as_mut_ptr().cast(), size_of_val(&items[..]));
        Self::new(Content::Elements, elements, locate, |_| ())
    }

    fn new<Owner>(
        content: Content,
        owner: Owner,
        locate: impl FnOnce(&mut Owner) -> (*mut u8, usize),
        adjust: impl FnOnce(&mut Header),
    ) -> Self {
        let header = Header {
            references: AtomicUsize::new(1),
            data: ptr::null_mut(),
            len: 0,
            content,
            discarded: false,
            device_memory: Object::default(),
            release: free::<Owner>,
            evict: None,
        };
        // The owner is boxed first, in case its bytes lie inside it.
        let block = Box::leak(Box::new(Block { header, owner }));
        (block.header.data, block.header.len) = locate(&mut block.owner);
        adjust(&mut block.header);
        Self(Some(NonNull::from(block).cast()))
    }

    #[inline]
    fn header(&self) -> Option<&Header> {
        // SAFETY: this reference keeps the block alive.
        self.0.map(|header| unsafe { header.as_ref() })
    }

    /// The size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.header().map_or(0, |header| header.len)
    }

    /// Whether the size is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes; none for a device's memory.
    pub fn bytes(&self) -> &[u8] {
        match self.content() {
            // SAFETY: the bytes are initialised, and writing needs the only holder.
            Content::Bytes | Content::ReadOnlyBytes => unsafe {
                std::slice::from_raw_parts(self.data(), self.len())
            },
            Content::Elements | Content::DeviceMemory => &[],
        }
    }

    /// The bytes for writing, if they are writable and nobody else holds them.
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        let writable = self.content() == Content::Bytes && self.is_unique();
        // SAFETY: this is the only holder, and it stays borrowed.
        writable.then(|| unsafe { std::slice::from_raw_parts_mut(self.data(), self.len()) })
    }

    /// Lets the system reclaim `range` if it is part of a mapped file. It stays readable.
    pub fn evict(&self, range: Range<usize>) {
        let end = range.end.min(self.len());
        if let (Some(block), Some(evict)) = (self.0, self.header().and_then(|h| h.evict)) {
            // SAFETY: `evict` was made for this block, and the range lies inside it.
            unsafe { evict(block.as_ptr(), range.start.min(end), end) }
        }
    }

    /// Drops the buffer, and frees it even if it is recyclable, unless someone else holds it.
    pub fn discard(self) {
        if let Some(header) = self.0.filter(|_| self.is_unique()) {
            // SAFETY: this is the only holder.
            unsafe { (*header.as_ptr()).discarded = true }
        }
    }

    #[inline]
    pub(crate) fn data(&self) -> *mut u8 {
        self.header().map_or(ptr::without_provenance_mut(ALIGNMENT), |header| header.data)
    }

    #[inline]
    pub(crate) fn content(&self) -> Content {
        self.header().map_or(Content::Bytes, |header| header.content)
    }

    #[inline]
    pub(crate) fn is_unique(&self) -> bool {
        self.header().is_none_or(|header| header.references.load(Ordering::Acquire) == 1)
    }

    pub(crate) fn device_memory(&self) -> Option<&Object> {
        let header = self.header().filter(|header| header.content == Content::DeviceMemory);
        header.map(|header| &header.device_memory)
    }
}

impl Clone for Buffer {
    #[inline]
    fn clone(&self) -> Self {
        if let Some(header) = self.header() {
            header.references.fetch_add(1, Ordering::Relaxed);
        }
        Self(self.0)
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        let (Some(block), Some(header)) = (self.0, self.header()) else { return };
        if self.is_unique() || header.references.fetch_sub(1, Ordering::Release) == 1 {
            atomic::fence(Ordering::Acquire);
            let release = header.release;
            // SAFETY: this was the last holder.
            unsafe { release(block.as_ptr()) }
        }
    }
}

unsafe extern "C" fn free<Owner>(header: *mut Header) {
    // SAFETY: `Buffer::new` leaked this box, and its last holder is gone.
    let block = unsafe { Box::from_raw(header.cast::<Block<Owner>>()) };
    guard_drop(|| drop(block));
}

/// Zeroed memory with room to align by hand. Asking the allocator for the alignment would make it
/// write the zeros, where otherwise it gets untouched pages from the system.
struct Allocation(NonNull<u8>, Layout);

impl Allocation {
    fn zeroed(len: usize) -> Result<Self> {
        let layout = Layout::array::<u8>(len.saturating_add(ALIGNMENT)).ok();
        // SAFETY: the layout is not empty.
        let allocate =
            |layout| Some(Self(NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?, layout));
        let refusal = || status!(ResourceExhausted, "{len} bytes are too large to allocate");
        layout.and_then(allocate).ok_or_else(refusal)
    }

    fn aligned(&self) -> *mut u8 {
        self.0.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: allocated above with this layout.
        unsafe { alloc::dealloc(self.0.as_ptr(), self.1) }
    }
}
