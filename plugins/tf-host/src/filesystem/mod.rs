//! `filesystem_interface.h`: registration, with TensorFlow's checks.

mod adapted;
mod files;
mod owned;
mod store;
mod tables;

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use tenon_abi::{Registrar, Result, bail, ensure, status};
use tenon_c_types::slice;

use self::adapted::Adapted;
use self::store::Store;
pub use self::tables::TF_FileStatistics;
use self::tables::*;
use crate::strings::required_text;
use crate::table::{self, Table, required};

/// Every table's ABI number, so far. API numbers only tell of additions, and may differ.
const ABI: i32 = 0;

pub struct Scheme {
    name: String,
    store: Arc<Store>,
}

impl Scheme {
    pub fn register(&self, registrar: &mut Registrar) {
        registrar.filesystem(&[&self.name], Adapted(self.store.clone()));
    }
}

/// One scheme's tables, checked.
struct Tables {
    filesystem: TF_FilesystemOps,
    reader: Option<TF_RandomAccessFileOps>,
    writer: Option<TF_WritableFileOps>,
    region: Option<TF_ReadOnlyMemoryRegionOps>,
}

/// Starts every scheme of a plugin, or none.
pub fn schemes(init: extern "C" fn(&mut TF_FilesystemPluginInfo)) -> Result<Vec<Scheme>> {
    let mut info = TF_FilesystemPluginInfo {
        num_schemes: 0,
        ops: ptr::null_mut(),
        plugin_memory_allocate: None,
        plugin_memory_free: None,
    };
    init(&mut info);
    required!(info.plugin_memory_allocate)?;
    let free = required!(info.plugin_memory_free)?;
    ensure!(info.num_schemes == 0 || !info.ops.is_null(), "TF_FilesystemPluginInfo.ops is null");
    // SAFETY: the plugin has made that many.
    let offers = unsafe { slice(info.ops, info.num_schemes) };
    let checked: Result<Vec<_>> = offers.iter().map(check).collect();
    let blocks: Vec<_> = offers.iter().flat_map(blocks_of).chain([info.ops.cast()]).collect();
    for block in blocks.into_iter().filter(|block| !block.is_null()) {
        // SAFETY: by the header all of this is the host's to free, and it has been copied.
        unsafe { free(block) };
    }

    // The empty scheme means plain paths, which in Tenon belong to `file`.
    let mut checked = checked?;
    let has_file = checked.iter().any(|(name, _)| name == "file");
    checked.retain(|(name, _)| !(name.is_empty() && has_file));
    let start = |(name, tables): (String, Tables)| {
        let name = if name.is_empty() { "file".to_owned() } else { name };
        let store = Store::new(&name, tables, free);
        let store = store.map_err(|error| error.context(format_args!("the scheme {name:?}")))?;
        Ok(Scheme { name, store: Arc::new(store) })
    };
    checked.into_iter().map(start).collect()
}

fn check(offer: &TF_FilesystemPluginOps) -> Result<(String, Tables)> {
    let scheme = required_text(offer.scheme, "TF_FilesystemPluginOps.scheme")?;
    let tables = Tables::new(offer);
    let tables = tables.map_err(|error| error.context(format_args!("the scheme {scheme:?}")))?;
    Ok((scheme, tables))
}

impl Tables {
    fn new(offer: &TF_FilesystemPluginOps) -> Result<Self> {
        let Some(filesystem) = copy(offer.filesystem_ops, "filesystem_ops", false)? else {
            bail!(FailedPrecondition, "filesystem_ops is null");
        };
        required!(filesystem.init)?;
        required!(filesystem.cleanup)?;
        let reads = filesystem.new_random_access_file.is_some();
        let writes =
            filesystem.new_writable_file.is_some() || filesystem.new_appendable_file.is_some();
        let maps = filesystem.new_read_only_memory_region_from_file.is_some();

        let reader = copy(offer.random_access_file_ops, "random_access_file_ops", reads)?;
        let writer = copy(offer.writable_file_ops, "writable_file_ops", writes)?;
        let region = copy(offer.read_only_memory_region_ops, "read_only_memory_region_ops", maps)?;
        reader.map(|reader| required!(reader.cleanup)).transpose()?;
        writer.map(|writer| required!(writer.cleanup)).transpose()?;
        if let Some(region) = region {
            required!(region.cleanup)?;
            required!(region.data)?;
            required!(region.length)?;
        }
        Ok(Self { filesystem, reader, writer, region })
    }
}

/// A table up to its stated size, if there is one. `is_needed` if such files can be opened.
fn copy<T: Table>(offer: Versioned<T>, field: &str, is_needed: bool) -> Result<Option<T>> {
    if offer.table.is_null() {
        let unpaired =
            status!(FailedPrecondition, "{field} is null, though such files can be opened");
        return if is_needed { Err(unpaired) } else { Ok(None) };
    }
    if offer.abi != ABI {
        bail!(FailedPrecondition, "{field}_abi is {}, and Tenon's is {ABI}", offer.abi);
    }
    // SAFETY: by the header the table has its stated size.
    Ok(Some(unsafe { table::read(offer.table, offer.size) }))
}

/// What the plugin allocated for one scheme. Some may be null.
fn blocks_of(offer: &TF_FilesystemPluginOps) -> [*mut c_void; 5] {
    [
        offer.scheme.get().map_or(ptr::null_mut(), |scheme| scheme.as_ptr().cast_mut().cast()),
        offer.filesystem_ops.table.cast(),
        offer.random_access_file_ops.table.cast(),
        offer.writable_file_ops.table.cast(),
        offer.read_only_memory_region_ops.table.cast(),
    ]
}
