//! The protocol's messages, generated from the files in `proto/`, and its methods.

#![allow(clippy::large_enum_variant)]

include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));

pub const GET_STATUS: &str = "/tensorflow.WorkerService/GetStatus";
pub const RECV_TENSOR: &str = "/tensorflow.WorkerService/RecvTensor";
pub const CREATE_CONTEXT: &str = "/tensorflow.eager.EagerService/CreateContext";
pub const UPDATE_CONTEXT: &str = "/tensorflow.eager.EagerService/UpdateContext";
pub const ENQUEUE: &str = "/tensorflow.eager.EagerService/Enqueue";
pub const STREAMING_ENQUEUE: &str = "/tensorflow.eager.EagerService/StreamingEnqueue";
pub const WAIT_QUEUE_DONE: &str = "/tensorflow.eager.EagerService/WaitQueueDone";
pub const RUN_COMPONENT_FUNCTION: &str = "/tensorflow.eager.EagerService/RunComponentFunction";
pub const KEEP_ALIVE: &str = "/tensorflow.eager.EagerService/KeepAlive";
pub const CLOSE_CONTEXT: &str = "/tensorflow.eager.EagerService/CloseContext";

/// The id of an operation whose outputs come back in the reply, and are not kept.
pub const BY_VALUE: i64 = -1;

/// The largest protocol buffer.
pub const MAX_MESSAGE: usize = i32::MAX as usize;

/// How many bytes may be on their way on a connection: enough to keep a fast link busy.
pub const WINDOW: u32 = 16 << 20;

/// The largest frame of HTTP/2. With the usual 16 KiB, a large tensor takes many more system calls.
pub const FRAME: u32 = 256 << 10;
