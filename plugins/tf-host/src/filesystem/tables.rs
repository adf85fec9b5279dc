//! The structs of `filesystem_interface.h`, up to the last field that Tenon uses.

use std::ffi::{c_char, c_int, c_void};

use tenon_abi::Stat;
use tenon_c_types::{TF_Status, Text};

use crate::table::{Handle, Unused, tables};

/// A filesystem, a file or a region: in C, a struct whose one field is the plugin's own pointer.
pub type Object = *mut Handle;

pub type Cleanup = extern "C" fn(Object);
pub type Open = extern "C" fn(Object, Text, Object, &mut TF_Status);
pub type OnPath<T = ()> = extern "C" fn(Object, Text, &mut TF_Status) -> T;
pub type OnPaths = extern "C" fn(Object, Text, Text, &mut TF_Status);
pub type List = extern "C" fn(Object, Text, &mut *mut *mut c_char, &mut TF_Status) -> c_int;
pub type Read = unsafe extern "C" fn(Object, u64, usize, *mut u8, &mut TF_Status) -> i64;
pub type Append = unsafe extern "C" fn(Object, *const u8, usize, &mut TF_Status);
pub type Finish = extern "C" fn(Object, &mut TF_Status);
pub type Free = unsafe extern "C" fn(*mut c_void);

/// A table, and the version that it was built for.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Versioned<T> {
    pub abi: c_int,
    pub api: c_int,
    pub size: usize,
    pub table: *mut T,
}

tables! {
    struct TF_FilesystemPluginInfo {
        num_schemes: usize,
        ops: *mut TF_FilesystemPluginOps,
        plugin_memory_allocate: Unused,
        plugin_memory_free: Option<Free>,
    }

    struct TF_FilesystemPluginOps {
        scheme: Text<'static>,
        filesystem_ops: Versioned<TF_FilesystemOps>,
        random_access_file_ops: Versioned<TF_RandomAccessFileOps>,
        writable_file_ops: Versioned<TF_WritableFileOps>,
        read_only_memory_region_ops: Versioned<TF_ReadOnlyMemoryRegionOps>,
    }

    struct TF_FilesystemOps {
        init: Option<Finish>,
        cleanup: Option<Cleanup>,
        new_random_access_file: Option<Open>,
        new_writable_file: Option<Open>,
        new_appendable_file: Unused,
        new_read_only_memory_region_from_file: Option<Open>,
        create_dir: Option<OnPath>,
        recursively_create_dir: Option<OnPath>,
        delete_file: Option<OnPath>,
        delete_dir: Option<OnPath>,
        delete_recursively: Unused,
        rename_file: Option<OnPaths>,
        copy_file: Option<OnPaths>,
        path_exists: Option<OnPath>,
        paths_exist: Unused,
        stat: Option<extern "C" fn(Object, Text, &mut TF_FileStatistics, &mut TF_Status)>,
        is_directory: Option<OnPath<bool>>,
        get_file_size: Option<OnPath<i64>>,
        translate_name: Option<extern "C" fn(Object, Text) -> *mut c_char>,
        get_children: Option<List>,
        get_matching_paths: Unused,
        flush_caches: Option<extern "C" fn(Object)>,
    }

    struct TF_RandomAccessFileOps {
        cleanup: Option<Cleanup>,
        read: Option<Read>,
    }

    struct TF_WritableFileOps {
        cleanup: Option<Cleanup>,
        append: Option<Append>,
        tell: Unused,
        flush: Option<Finish>,
        sync: Unused,
        close: Option<Finish>,
    }

    struct TF_ReadOnlyMemoryRegionOps {
        cleanup: Option<Cleanup>,
        data: Option<extern "C" fn(Object) -> *const u8>,
        length: Option<extern "C" fn(Object) -> u64>,
    }
}

#[repr(C)]
#[derive(Default)]
pub struct TF_FileStatistics {
    length: i64,
    mtime_nsec: i64,
    is_directory: u8,
}

impl From<TF_FileStatistics> for Stat {
    fn from(stat: TF_FileStatistics) -> Self {
        let is_dir = stat.is_directory != 0;
        let size = if is_dir { 0 } else { stat.length.max(0) as u64 };
        Self { size, modified_nanos: stat.mtime_nsec, is_dir }
    }
}

impl From<Stat> for TF_FileStatistics {
    fn from(Stat { size, modified_nanos, is_dir }: Stat) -> Self {
        Self { length: size as i64, mtime_nsec: modified_nanos, is_directory: is_dir.into() }
    }
}
