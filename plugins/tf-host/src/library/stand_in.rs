//! Shared libraries with no code, made in memory: a name, and a few symbols that point elsewhere.
//!
//! The system's loader is content with any loaded library that has the name which a plugin needs.

use std::ffi::c_void;
use std::fs::File;
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::fd::{FromRawFd, IntoRawFd};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, PF_R, PF_W, PT_DYNAMIC, PT_GNU_STACK, PT_LOAD};
use object::elf::{DT_HASH, DT_SONAME, DT_STRSZ, DT_STRTAB, DT_SYMENT, DT_SYMTAB, SHN_ABS};
use tenon_abi::Result;

/// A function's name and address.
pub type Export = (&'static str, *const c_void);

/// The first symbol of every table is a blank.
const SYMBOLS: usize = 5;
const GLOBAL_FUNCTION: u8 = 0x12;

/// The whole file, which is mapped as it is.
#[repr(C)]
struct Image {
    header: Elf64_Ehdr,
    segments: [Elf64_Phdr; 3],
    dynamic: [[u64; 2]; 7],
    symbols: [Elf64_Sym; SYMBOLS],
    /// The counts of buckets and of symbols, and the one bucket's first symbol.
    hash: [u32; 3],
    /// For each symbol, the next in the bucket.
    chain: [u32; SYMBOLS],
    names: [u8; 128],
}

/// Writes a library named `soname`, for the same machine as `model`, and returns its path.
pub fn write(model: Elf64_Ehdr, soname: &str, exports: &[Export]) -> Result<String> {
    let image = Image::new(model, soname, exports);
    // SAFETY: the image is plain numbers with no padding between them.
    let bytes =
        unsafe { tenon_c_types::slice((&raw const image).cast::<u8>(), size_of::<Image>()) };
    // SAFETY: the name is a C string.
    let mut file = match unsafe { libc::memfd_create(c"stand-in".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error().into()),
        // SAFETY: the descriptor is new, and nothing else owns it.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.write_all(bytes)?;
    // It stays open, or the loader would take the next file with its number for this library.
    Ok(format!("/proc/self/fd/{}", file.into_raw_fd()))
}

impl Image {
    fn new(model: Elf64_Ehdr, soname: &str, exports: &[Export]) -> Self {
        // SAFETY: every field is a number.
        let mut image: Self = unsafe { std::mem::zeroed() };
        image.header = Elf64_Ehdr {
            e_ident: model.e_ident,
            e_type: libc::ET_DYN,
            e_machine: model.e_machine,
            e_version: model.e_version,
            e_flags: model.e_flags,
            e_ehsize: model.e_ehsize,
            e_phentsize: model.e_phentsize,
            e_phoff: offset_of!(Self, segments) as u64,
            e_phnum: image.segments.len() as u16,
            ..image.header
        };
        image.segments = [
            segment(PT_LOAD, 0, size_of::<Self>()),
            segment(PT_DYNAMIC, offset_of!(Self, dynamic), size_of_val(&image.dynamic)),
            // Without this the loader would make every stack executable.
            segment(PT_GNU_STACK, 0, 0),
        ];

        let mut names = format!("\0{soname}\0");
        for (index, &(name, address)) in (1..).zip(exports) {
            image.symbols[index] = Elf64_Sym {
                st_name: names.len() as u32,
                st_info: GLOBAL_FUNCTION,
                st_shndx: SHN_ABS.0,
                st_value: address.expose_provenance() as u64,
                ..image.symbols[0]
            };
            image.chain[index] = index as u32 - 1;
            names.extend([name, "\0"]);
        }
        image.hash = [1, exports.len() as u32 + 1, exports.len() as u32];
        image.names[..names.len()].copy_from_slice(names.as_bytes());

        let entries = [
            (DT_SONAME, 1),
            (DT_HASH, offset_of!(Self, hash)),
            (DT_SYMTAB, offset_of!(Self, symbols)),
            (DT_SYMENT, size_of::<Elf64_Sym>()),
            (DT_STRTAB, offset_of!(Self, names)),
            (DT_STRSZ, names.len()),
        ];
        for (entry, (tag, value)) in image.dynamic.iter_mut().zip(entries) {
            *entry = [tag.0 as u64, value as u64];
        }
        image
    }
}

fn segment(p_type: u32, start: usize, size: usize) -> Elf64_Phdr {
    const LARGEST_PAGE: u64 = 1 << 16;
    let (start, size) = (start as u64, size as u64);
    Elf64_Phdr {
        p_type,
        p_flags: PF_R | PF_W,
        p_offset: start,
        p_vaddr: start,
        p_paddr: start,
        p_filesz: size,
        p_memsz: size,
        p_align: if p_type == PT_LOAD { LARGEST_PAGE } else { 8 },
    }
}
