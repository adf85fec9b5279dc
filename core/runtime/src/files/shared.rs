//! A filesystem that the host keeps, as a box that a plugin can own.

use std::sync::Arc;

use tenon_abi::{Buffer, Entry, FileSystem, Progress, Reader, Result, Stat, Writer};

pub struct SharedFiles(pub Arc<dyn FileSystem>);

macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        impl FileSystem for SharedFiles {$(
            fn $method(&self, $($argument: $type),*) -> Result<$result> {
                self.0.$method($($argument),*)
            }
        )*}
    };
}

forward! {
    open(uri: &str) -> Box<dyn Reader>;
    stat(uri: &str) -> Stat;
    list(uri: &str) -> Vec<Entry>;
    is_flat(uri: &str) -> bool;
    create(uri: &str) -> Box<dyn Writer>;
    append(uri: &str) -> Box<dyn Writer>;
    create_dir(uri: &str) -> ();
    delete_file(uri: &str) -> ();
    delete_dir(uri: &str) -> ();
    map(uri: &str) -> Buffer;
    copy(from: &str, to: &str) -> ();
    rename(from: &str, to: &str) -> ();
    create_dir_all(uri: &str) -> ();
    delete_tree(uri: &str) -> ();
    list_starting_with(uri: &str, prefix: &str) -> Vec<Entry>;
    glob(pattern: &str) -> Vec<String>;
    canonicalize(uri: &str) -> String;
    watch(progress: Box<dyn Progress>) -> ();
}
