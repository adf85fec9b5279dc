//! Filesystems of `filesystem_interface.h`.

use std::process::Command;

use tenon_abi::{Code, FileSystem};
use tenon_runtime::Options;

use crate::{Library, assert_fails, builder, digits_folder, run_digits};

/// The example, keeping its files beside the library. `ops` is its one scheme.
fn shelf(prelude: &str, change: &str) -> Library {
    let change = format!("TF_FilesystemPluginOps* ops = info->ops; (void)ops; {change}");
    Library::changed("shelf", "TF_InitPlugin", &["TF_FilesystemPluginInfo* info"], prelude, &change)
}

/// Mapping and no `stat`, where the example has the reverse.
const OTHER_CALLBACKS: &str = r#"
    typedef struct { char* data; uint64_t length; } Region;
    static int64_t size_of(const TF_Filesystem* shelf, const char* path, TF_Status* status) {
      TF_FileStatistics found = {0};
      stat_path(shelf, path, &found, status);
      return found.length;
    }
    static bool is_directory(const TF_Filesystem* shelf, const char* path, TF_Status* status) {
      TF_FileStatistics found = {0};
      stat_path(shelf, path, &found, status);
      return found.is_directory;
    }
    static void new_region(const TF_Filesystem* shelf, const char* path,
                           TF_ReadOnlyMemoryRegion* region, TF_Status* status) {
      int64_t size = size_of(shelf, path, status);
      Region* ours = region->plugin_memory_region = NEW(Region, malloc(size), size);
      TF_RandomAccessFile file;
      new_reader(shelf, path, &file, status);
      read_at(&file, 0, size, ours->data, status);
      close_reader(&file);
      if (size == 0) TF_SetStatus(status, TF_INVALID_ARGUMENT, "it is empty");
    }
    static Region* of(const TF_ReadOnlyMemoryRegion* r) { return r->plugin_memory_region; }
    static const void* data(const TF_ReadOnlyMemoryRegion* region) { return of(region)->data; }
    static uint64_t length(const TF_ReadOnlyMemoryRegion* region) { return of(region)->length; }
    static void unmap(TF_ReadOnlyMemoryRegion* region) { free(of(region)->data); free(of(region)); }
"#;

const WITH_REGIONS: &str = "
    ops->read_only_memory_region_ops = NEW(TF_ReadOnlyMemoryRegionOps, unmap, data, length);
    ops->filesystem_ops->new_read_only_memory_region_from_file = new_region;
    ops->filesystem_ops->stat = NULL;
    ops->filesystem_ops->is_directory = is_directory;
    ops->filesystem_ops->get_file_size = size_of;
";

#[test]
fn the_example_conforms_and_serves_a_model() {
    for library in [shelf("", ""), shelf(OTHER_CALLBACKS, WITH_REGIONS)] {
        library.assert_conforms(&["filesystem shelf"]);
        let mut copy = Command::new("cp");
        copy.arg("-r").arg(digits_folder().join("saved_model")).arg(library.folder.path());
        assert!(copy.status().unwrap().success());
        run_digits(&library.load(), "shelf:///saved_model", &Options::default());
    }
}

#[test]
fn a_faulty_table_is_refused_by_the_name_of_its_field() {
    let second = "info->ops = realloc(ops, 2 * sizeof *ops); info->num_schemes = 2; \
                  info->ops[1] = (TF_FilesystemPluginOps){strdup(\"second\")}";
    for (change, words) in [
        ("ops->scheme = NULL", "TF_FilesystemPluginOps.scheme is null"),
        ("ops->scheme = strdup(\"a_b\")", "invalid scheme \"a_b\""),
        ("ops->scheme = strdup(\"\")", "the scheme \"file\", which plugin local already has"),
        ("info->plugin_memory_free = NULL", "plugin_memory_free is required"),
        ("info->plugin_memory_allocate = NULL", "plugin_memory_allocate is required"),
        ("ops->filesystem_ops_abi = 1", "filesystem_ops_abi is 1"),
        ("ops->writable_file_ops_abi = 7", "writable_file_ops_abi is 7"),
        ("ops->filesystem_ops = NULL", "filesystem_ops is null"),
        ("ops->filesystem_ops->init = NULL", "TF_FilesystemOps.init is required"),
        ("ops->filesystem_ops_size = sizeof(void*)", "TF_FilesystemOps.cleanup is required"),
        ("ops->random_access_file_ops->cleanup = NULL", "TF_RandomAccessFileOps.cleanup"),
        ("ops->writable_file_ops = NULL", "writable_file_ops is null, though such files"),
        ("ops->read_only_memory_region_ops = calloc(3, 8)", "TF_ReadOnlyMemoryRegionOps.cleanup"),
        ("ops->filesystem_ops->init = refuse", "the scheme \"shelf\": no licence"),
        (second, "the scheme \"second\": filesystem_ops is null"),
    ] {
        let refuse = r#"static void refuse(TF_Filesystem* shelf, TF_Status* status) {
            TF_SetStatus(status, TF_PERMISSION_DENIED, "no licence");
        }"#;
        shelf(refuse, change).assert_refused(words);
    }
}

#[test]
fn a_shorter_table_or_another_api_number_loads() {
    let change = "ops->filesystem_ops_api = 3; \
                  ops->filesystem_ops_size = offsetof(TF_FilesystemOps, get_children)";
    let library = shelf("", change);
    let runtime = library.load();
    let files: &dyn FileSystem = &**runtime.files();
    files.write("shelf:///file", b"bytes").unwrap();
    assert_eq!(files.map("shelf://host/a/../file").unwrap().bytes(), b"bytes");
    assert_eq!(files.list("shelf:///").unwrap_err().code(), Code::Unimplemented);
    assert_fails(files.stat("shelf:///a\0b"), "zero byte");
}

#[test]
fn the_empty_scheme_serves_plain_paths() {
    let library = shelf("", "ops->scheme = strdup(\"\")");
    let runtime = builder().without_plugin("local").plugin(&library.path).build().unwrap();
    (&**runtime.files() as &dyn FileSystem).write("/plain", b"bytes").unwrap();
    assert_eq!(std::fs::read(library.folder.path().join("plain")).unwrap(), b"bytes");
}

#[test]
fn a_plugin_may_translate_names_and_dots_still_fold() {
    let prelude = r#"static char* translate(const TF_Filesystem* shelf, const char* uri) {
        return strdup(uri + strlen("shelf:/"));
    }"#;
    let library = shelf(prelude, "ops->filesystem_ops->translate_name = translate");
    let runtime = library.load();
    let files: &dyn FileSystem = &**runtime.files();
    files.create_dir_all("shelf://host/a").unwrap();
    files.write("shelf://host/a/../file", b"bytes").unwrap();
    assert_eq!(std::fs::read(library.folder.path().join("host/file")).unwrap(), b"bytes");
    assert_eq!(files.canonicalize("shelf://host/a/../file").unwrap(), "shelf://host/file");
}
