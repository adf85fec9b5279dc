//! `env.h`: files, clocks, threads and libraries, as the host has them.

use std::collections::VecDeque;
use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use tenon_abi::{FileSystem, Result, Writer, ensure, status};
use tenon_c_types::{StatusOut, Text, c_string, guard, guard_or, slice};

use crate::filesystem::TF_FileStatistics;
use crate::table::Handle;
use crate::{host, library};

fn at<T>(path: Text, action: impl FnOnce(&dyn FileSystem, &str) -> Result<T>) -> Result<T> {
    action(&*host::with(|host| host.files())?, path.to_str()?)
}

#[unsafe(no_mangle)]
extern "C" fn TF_CreateDir(path: Text, status: StatusOut) {
    guard(status, || at(path, |files, path| files.create_dir(path)))
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteDir(path: Text, status: StatusOut) {
    guard(status, || at(path, |files, path| files.delete_dir(path)))
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteFile(path: Text, status: StatusOut) {
    guard(status, || at(path, |files, path| files.delete_file(path)))
}

/// After a failure, what is left counts as one directory.
#[unsafe(no_mangle)]
extern "C" fn TF_DeleteRecursively(
    path: Text,
    files_left: &mut i64,
    dirs_left: &mut i64,
    status: StatusOut,
) {
    let delete = || at(path, |files, path| files.delete_tree(path)).map(|()| (0, 0));
    (*files_left, *dirs_left) = guard_or(status, (0, 1), delete);
}

#[unsafe(no_mangle)]
extern "C" fn TF_FileStat(path: Text, statistics: &mut TF_FileStatistics, status: StatusOut) {
    *statistics = guard(status, || at(path, |files, path| files.stat(path))).into();
}

/// Tenon's files appear whole, so a flush commits one, and the next write starts from that.
struct TF_WritableFileHandle {
    uri: String,
    writer: Option<Box<dyn Writer>>,
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewWritableFile(
    path: Text,
    file: &mut *mut TF_WritableFileHandle,
    status: StatusOut,
) {
    *file = guard(status, || {
        let writer = Some(at(path, |files, path| files.create(path))?);
        Ok(Box::into_raw(Box::new(TF_WritableFileHandle { uri: path.lossy().into(), writer })))
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AppendWritableFile(
    file: &mut TF_WritableFileHandle,
    data: *const u8,
    length: usize,
    status: StatusOut,
) {
    guard(status, || {
        let reopen = || host::with(|host| host.files())?.append(&file.uri);
        let writer = file.writer.take().map_or_else(reopen, Ok)?;
        // SAFETY: by the header there are that many bytes.
        file.writer.insert(writer).write(unsafe { slice(data, length) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_FlushWritableFile(file: &mut TF_WritableFileHandle, status: StatusOut) {
    guard(status, || file.writer.take().map_or(Ok(()), |mut writer| writer.commit()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_SyncWritableFile(file: &mut TF_WritableFileHandle, status: StatusOut) {
    TF_FlushWritableFile(file, status);
}

#[unsafe(no_mangle)]
extern "C" fn TF_CloseWritableFile(mut file: Box<TF_WritableFileHandle>, status: StatusOut) {
    TF_FlushWritableFile(&mut file, status);
}

#[derive(Default)]
struct TF_StringStream {
    waiting: VecDeque<CString>,
    /// These stay valid until the stream is done.
    given: Vec<CString>,
}

impl TF_StringStream {
    fn of<'a>(strings: impl IntoIterator<Item = &'a str>) -> Box<Self> {
        Box::new(Self { waiting: strings.into_iter().map(c_string).collect(), given: Vec::new() })
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetChildren(path: Text, status: StatusOut) -> Box<TF_StringStream> {
    let children = guard(status, || at(path, |files, path| files.list(path)));
    TF_StringStream::of(children.iter().map(|child| child.name()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetLocalTempDirectories() -> Box<TF_StringStream> {
    TF_StringStream::of([&*std::env::temp_dir().join("").to_string_lossy()])
}

#[unsafe(no_mangle)]
extern "C" fn TF_StringStreamNext(stream: &mut TF_StringStream, next: &mut *const c_char) -> bool {
    let string = stream.waiting.pop_front();
    *next = string.as_ref().map_or(std::ptr::null(), |string| string.as_ptr());
    stream.given.extend(string);
    !next.is_null()
}

#[unsafe(no_mangle)]
extern "C" fn TF_StringStreamDone(_stream: Option<Box<TF_StringStream>>) {}

/// The name of a new empty file, for the caller to `free`; or null.
#[unsafe(no_mangle)]
extern "C" fn TF_GetTempFileName(extension: Text) -> *mut c_char {
    guard(None, || {
        let dot = if extension.bytes().is_empty() { "" } else { "." };
        let file = tempfile::NamedTempFile::with_suffix(format!("{dot}{}", extension.to_str()?))?;
        let path = file.into_temp_path().keep().map_err(|failure| failure.error)?;
        let path = c_string(&path.to_string_lossy());
        // SAFETY: the path is a C string.
        Ok(unsafe { libc::strdup(path.as_ptr()) })
    })
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_NowNanos() -> u64 {
    since_1970().as_nanos() as u64
}

#[unsafe(no_mangle)]
extern "C" fn TF_NowMicros() -> u64 {
    since_1970().as_micros() as u64
}

#[unsafe(no_mangle)]
extern "C" fn TF_NowSeconds() -> u64 {
    since_1970().as_secs()
}

#[repr(C)]
struct TF_ThreadOptions {
    stack_size: usize,
    guard_size: usize,
    numa_node: c_int,
}

struct TF_Thread(JoinHandle<()>);

#[unsafe(no_mangle)]
extern "C" fn TF_DefaultThreadOptions(options: &mut TF_ThreadOptions) {
    *options = TF_ThreadOptions { stack_size: 0, guard_size: 0, numa_node: -1 };
}

#[unsafe(no_mangle)]
extern "C" fn TF_StartThread(
    options: Option<&TF_ThreadOptions>,
    name: Text,
    work: extern "C" fn(Handle),
    argument: Handle,
) -> Option<Box<TF_Thread>> {
    /// What C code expects of a thread, and four times what Rust would give it.
    const USUAL_STACK: usize = 8 << 20;
    let stack = options.map(|options| options.stack_size).filter(|&size| size > 0);
    let builder = thread::Builder::new().name(name.lossy().into());
    let caller = host::caller();
    let thread = builder.stack_size(stack.unwrap_or(USUAL_STACK)).spawn(move || match caller {
        Some(caller) => host::during(&caller, || work(argument)),
        None => work(argument),
    });
    thread.ok().map(|thread| Box::new(TF_Thread(thread)))
}

#[unsafe(no_mangle)]
extern "C" fn TF_JoinThread(thread: Option<Box<TF_Thread>>) {
    // C code cannot panic, so there is no outcome to tell.
    drop(thread.map(|thread| thread.0.join()));
}

#[unsafe(no_mangle)]
extern "C" fn TF_LoadSharedLibrary(path: Text, status: StatusOut) -> *mut c_void {
    guard(status, || {
        ensure!(!path.bytes().is_empty(), "the library's name is empty");
        let opened = library::open(OsStr::from_bytes(path.bytes()).as_ref());
        opened.map_err(|error| status!(NotFound, "{error}"))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_GetSymbolFromLibrary(
    library: *mut c_void,
    name: Text,
    status: StatusOut,
) -> *mut c_void {
    guard(status, || {
        // SAFETY: by the header the handle is one from `TF_LoadSharedLibrary`.
        let address = unsafe { libc::dlsym(library, name.get().unwrap_or_default().as_ptr()) };
        let absent = || status!(NotFound, "the library has no symbol {}", name.lossy());
        Some(address).filter(|address| !address.is_null()).ok_or_else(absent)
    })
}
