//! Errors, with TensorFlow's canonical codes.

use std::fmt::Display;
use std::io::ErrorKind;

use abi_stable::StableAbi;
use abi_stable::std_types::RString;

/// The result of anything in Tenon that can fail.
pub type Result<T, E = Status> = std::result::Result<T, E>;

/// The kind of a failure. Names and numbers are those of TensorFlow and gRPC.
#[repr(u8)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Code {
    Ok,
    Cancelled,
    Unknown,
    InvalidArgument,
    DeadlineExceeded,
    NotFound,
    AlreadyExists,
    PermissionDenied,
    ResourceExhausted,
    FailedPrecondition,
    Aborted,
    OutOfRange,
    Unimplemented,
    Internal,
    Unavailable,
    DataLoss,
    Unauthenticated,
}

impl Code {
    /// The code that has this number, or `Unknown`.
    pub fn from_number(number: i32) -> Self {
        use Code::*;
        #[rustfmt::skip]
        const CODES: [Code; 17] = [
            Ok, Cancelled, Unknown, InvalidArgument, DeadlineExceeded, NotFound, AlreadyExists,
            PermissionDenied, ResourceExhausted, FailedPrecondition, Aborted, OutOfRange,
            Unimplemented, Internal, Unavailable, DataLoss, Unauthenticated,
        ];
        CODES.into_iter().find(|&code| code as i32 == number).unwrap_or(Unknown)
    }
}

/// A failure: a code for programs, and for people one line that names the cause and the way out.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Status {
    code: Code,
    message: RString,
}

impl Status {
    /// Makes a status; [`status!`](crate::status!) also formats the message.
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into().into() }
    }

    /// The kind of failure.
    pub fn code(&self) -> Code {
        self.code
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Says where it happened, as `"{place}: {message}"`.
    #[cold]
    pub fn context(self, place: impl Display) -> Self {
        Self::new(self.code, format!("{place}: {}", self.message))
    }
}

impl From<std::io::Error> for Status {
    fn from(error: std::io::Error) -> Self {
        use ErrorKind as Kind;
        let code = match error.kind() {
            Kind::NotFound => Code::NotFound,
            Kind::PermissionDenied | Kind::ReadOnlyFilesystem => Code::PermissionDenied,
            Kind::AlreadyExists => Code::AlreadyExists,
            Kind::NotADirectory | Kind::IsADirectory | Kind::DirectoryNotEmpty => {
                Code::FailedPrecondition
            }
            Kind::InvalidInput => Code::InvalidArgument,
            Kind::InvalidData => Code::DataLoss,
            Kind::UnexpectedEof => Code::OutOfRange,
            Kind::TimedOut => Code::DeadlineExceeded,
            Kind::OutOfMemory | Kind::StorageFull | Kind::QuotaExceeded => Code::ResourceExhausted,
            Kind::Unsupported => Code::Unimplemented,
            _ => Code::Unknown,
        };
        Self::new(code, error.to_string())
    }
}

/// Makes a [`Status`] from a [`Code`]'s name and a format string:
/// `status!(NotFound, "no table named {name}")`.
#[macro_export]
macro_rules! status {
    ($code:ident, $($message:tt)+) => {
        $crate::Status::new($crate::Code::$code, format!($($message)+))
    };
}

/// Returns early with the error that [`status!`] makes of the same arguments.
#[macro_export]
macro_rules! bail {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::Status::new($crate::Code::$code, format!($($message)+)))
    };
}

/// Returns early with an `InvalidArgument` error unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Status::new($crate::Code::InvalidArgument, format!($($message)+)));
        }
    };
}
