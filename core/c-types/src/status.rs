//! `tf_status.h`, and the guard that keeps panics out of C.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::{CString, c_int, c_void};
use std::io;
use std::panic::{self, AssertUnwindSafe};

use tenon_abi::{Code, Result, Status, status};

use crate::{Text, c_string};

/// The outcome of a call. The default is success.
#[derive(Clone, Debug, Default)]
pub struct TF_Status(Option<Box<Failure>>);

#[derive(Clone, Debug)]
struct Failure {
    code: Code,
    message: CString,
    payloads: BTreeMap<CString, CString>,
}

/// The `TF_Status*` argument in which a function reports. Null discards the outcome.
pub type StatusOut<'a> = Option<&'a mut TF_Status>;

impl TF_Status {
    /// Replaces the outcome.
    #[inline]
    pub fn set(&mut self, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.0 = None,
            Err(error) => self.record(error.code(), c_string(error.message())),
        }
    }

    /// The outcome, as Rust has it.
    pub fn to_result(&self) -> Result<()> {
        let Some(failure) = &self.0 else { return Ok(()) };
        Err(Status::new(failure.code, failure.message.to_string_lossy()))
    }

    /// Calls into C with a fresh status, and returns the value unless the status says it failed.
    pub fn check<T>(call: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let mut status = Self::default();
        let value = call(&mut status);
        status.to_result().map(|()| value)
    }

    fn record(&mut self, code: Code, message: CString) {
        let failure = || Box::new(Failure { code, message, payloads: BTreeMap::new() });
        self.0 = (code != Code::Ok).then(failure);
    }
}

/// Runs the body of a C function and reports its outcome, a panic included, in `status`.
/// After a failure it returns the default: null, zero or nothing.
#[inline]
pub fn guard<T: Default>(status: StatusOut, body: impl FnOnce() -> Result<T>) -> T {
    guard_or(status, T::default(), body)
}

/// As [`guard`], for a function that returns `fallback` after a failure.
#[inline]
pub fn guard_or<T>(status: StatusOut, fallback: T, body: impl FnOnce() -> Result<T>) -> T {
    let (value, outcome) = match catch(body) {
        Ok(value) => (value, Ok(())),
        Err(error) => (fallback, Err(error)),
    };
    if let Some(status) = status {
        status.set(outcome);
    }
    value
}

/// Runs `body`, turning a panic into an `Internal` error.
#[inline]
pub fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(describe(&*panic)))
}

#[cold]
fn describe(panic: &dyn Any) -> Status {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    status!(Internal, "Tenon panicked: {text}")
}

/// TensorFlow's code for an `errno`. Rust's `ErrorKind` tells too few of them apart.
fn code_from_errno(errno: c_int) -> Code {
    use libc::*;
    match errno {
        0 => Code::Ok,
        EINVAL | ENAMETOOLONG | E2BIG | EDESTADDRREQ | EDOM | EFAULT | EILSEQ | ENOPROTOOPT
        | ENOSTR | ENOTSOCK | ENOTTY | EPROTOTYPE | ESPIPE => Code::InvalidArgument,
        ETIMEDOUT | ETIME => Code::DeadlineExceeded,
        ENODEV | ENOENT | ENXIO | ESRCH => Code::NotFound,
        EEXIST | EADDRNOTAVAIL | EALREADY => Code::AlreadyExists,
        EPERM | EACCES | EROFS => Code::PermissionDenied,
        ENOTEMPTY | EISDIR | ENOTDIR | EADDRINUSE | EBADF | EBUSY | ECHILD | EISCONN | ENOTBLK
        | ENOTCONN | EPIPE | ESHUTDOWN | ETXTBSY => Code::FailedPrecondition,
        ENOSPC | EDQUOT | EMFILE | EMLINK | ENFILE | ENOBUFS | ENODATA | ENOMEM | ENOSR
        | EUSERS => Code::ResourceExhausted,
        EFBIG | EOVERFLOW | ERANGE => Code::OutOfRange,
        ENOSYS | ENOTSUP | EAFNOSUPPORT | EPFNOSUPPORT | EPROTONOSUPPORT | ESOCKTNOSUPPORT
        | EXDEV => Code::Unimplemented,
        EAGAIN | ECONNREFUSED | ECONNABORTED | ECONNRESET | EINTR | EHOSTDOWN | EHOSTUNREACH
        | ENETDOWN | ENETRESET | ENETUNREACH | ENOLCK | ENOLINK => Code::Unavailable,
        EDEADLK | ESTALE => Code::Aborted,
        ECANCELED => Code::Cancelled,
        _ => Code::Unknown,
    }
}

/// A status that says all is well.
#[unsafe(no_mangle)]
extern "C" fn TF_NewStatus() -> Box<TF_Status> {
    Box::default()
}

/// Frees a status.
#[unsafe(no_mangle)]
extern "C" fn TF_DeleteStatus(_status: Option<Box<TF_Status>>) {}

/// Replaces the code and the message, and drops the payloads.
#[unsafe(no_mangle)]
extern "C" fn TF_SetStatus(status: &mut TF_Status, code: c_int, message: Text) {
    status.record(Code::from_number(code), message.get().unwrap_or_default().into());
}

/// Sets the code that goes with an `errno`, and a message that starts with `context`.
#[unsafe(no_mangle)]
extern "C" fn TF_SetStatusFromIOError(status: &mut TF_Status, errno: c_int, context: Text) {
    let message = format!("{}; {}", context.lossy(), io::Error::from_raw_os_error(errno));
    status.record(code_from_errno(errno), c_string(&message));
}

/// Attaches a value to a failure, in place of any with the same key.
#[unsafe(no_mangle)]
extern "C" fn TF_SetPayload(status: &mut TF_Status, key: Text, value: Text) {
    if let (Some(failure), Some(key), Some(value)) = (&mut status.0, key.get(), value.get()) {
        failure.payloads.insert(key.into(), value.into());
    }
}

/// Shows each payload to `visit`.
#[unsafe(no_mangle)]
extern "C" fn TF_ForEachPayload(
    status: &TF_Status,
    visit: extern "C" fn(Text, Text, *mut c_void),
    capture: *mut c_void,
) {
    for (key, value) in status.0.iter().flat_map(|failure| &failure.payloads) {
        visit(key.as_c_str().into(), value.as_c_str().into(), capture);
    }
}

/// The code's number.
#[unsafe(no_mangle)]
extern "C" fn TF_GetCode(status: &TF_Status) -> c_int {
    status.0.as_ref().map_or(Code::Ok, |failure| failure.code) as c_int
}

/// The message, which lasts until the status changes.
#[unsafe(no_mangle)]
extern "C" fn TF_Message(status: &TF_Status) -> Text<'_> {
    status.0.as_ref().map_or(c"", |failure| &failure.message).into()
}
