//! Servers, and contexts that reach a cluster.

use std::ffi::{CString, c_int};
use std::time::Duration;

use tenon_abi::{Attrs, Result, Server, ensure, status};
use tenon_c_types::{StatusOut, TF_Buffer, Text, c_string, guard, slice};
use tenon_formats::proto::{Message, ServerDef, from_text};
use tenon_runtime::{Cluster, Options};

use crate::eager::TFE_Context;

pub struct TF_Server {
    server: Box<dyn Server>,
    target: CString,
}

/// # Safety
/// `proto` points to `len` bytes.
unsafe fn server_def(proto: *const u8, len: usize) -> Result<ServerDef> {
    // SAFETY: passed on to the caller.
    let def = ServerDef::decode(unsafe { slice(proto, len) });
    def.map_err(|error| status!(InvalidArgument, "this is no ServerDef: {error}"))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_GetServerDef(text: Text, status: StatusOut) -> Option<Box<TF_Buffer>> {
    guard(status, || {
        let def: ServerDef = from_text("ServerDef", text.to_str()?)?;
        Ok(Some(Box::new(TF_Buffer::owning(def.encode_to_vec()))))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_NewServer(
    proto: *const u8,
    len: usize,
    status: StatusOut,
) -> Option<Box<TF_Server>> {
    guard(status, || {
        // SAFETY: by the header.
        let def = unsafe { server_def(proto, len) }?;
        let cluster = Cluster::from_server_def(&def)?;
        ensure!(def.protocol == "grpc", "the protocol must be \"grpc\", not {:?}", def.protocol);
        let address = cluster.own_address()?;
        let listen = match address.rsplit_once(':') {
            Some((host, _)) if def.port != 0 => format!("{host}:{}", def.port),
            _ => address.to_owned(),
        };
        let mut config = Attrs::default();
        config.set("task", cluster.own.to_string().as_str());
        config.set("listen", listen.as_str());
        let server = crate::runtime()?.server("worker", config, &Options::default())?;
        let target = c_string(&format!("grpc://{}", server.address()?));
        Ok(Some(Box::new(TF_Server { server, target })))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_ServerStart(server: &TF_Server, status: StatusOut) {
    guard(status, || server.server.start())
}

#[unsafe(no_mangle)]
extern "C" fn TF_ServerStop(server: &TF_Server, status: StatusOut) {
    guard(status, || server.server.stop())
}

#[unsafe(no_mangle)]
extern "C" fn TF_ServerJoin(server: &TF_Server, status: StatusOut) {
    guard(status, || server.server.join())
}

#[unsafe(no_mangle)]
extern "C" fn TF_ServerTarget(server: &TF_Server) -> Text<'_> {
    server.target.as_c_str().into()
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteServer(_server: Option<Box<TF_Server>>) {}

/// The arguments that the functions for a context's cluster share.
struct Request {
    keep_alive_secs: c_int,
    proto: *const u8,
    len: usize,
    /// How long to wait for a worker to come up. None but a positive time is a wish.
    timeout_ms: i64,
}

impl Request {
    /// # Safety
    /// `proto` points to `len` bytes.
    unsafe fn cluster(&self, context: &TFE_Context) -> Result<Cluster> {
        // Queued ops belong to the cluster as it was. A failure stays for their executor to report.
        let _ = context.wait();
        // SAFETY: passed on to the caller.
        let mut cluster = Cluster::from_server_def(&unsafe { server_def(self.proto, self.len) }?)?;
        cluster.keep_alive = Duration::from_secs(self.keep_alive_secs.try_into().unwrap_or(0));
        if self.timeout_ms > 0 {
            cluster.patience = Duration::from_millis(self.timeout_ms.unsigned_abs());
        }
        Ok(cluster)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_ContextSetServerDef(
    context: &TFE_Context,
    keep_alive_secs: c_int,
    proto: *const u8,
    len: usize,
    status: StatusOut,
) {
    // SAFETY: by the header.
    unsafe {
        TFE_ContextSetServerDefWithTimeout(context, keep_alive_secs, proto, len, 0, status, false)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_ContextSetServerDefWithTimeout(
    context: &TFE_Context,
    keep_alive_secs: c_int,
    proto: *const u8,
    len: usize,
    timeout_ms: i64,
    status: StatusOut,
    clear_existing_contexts: bool,
) {
    // SAFETY: by the header.
    unsafe {
        TFE_ContextSetServerDefWithTimeoutAndRetries(
            context,
            keep_alive_secs,
            proto,
            len,
            timeout_ms,
            0,
            status,
            clear_existing_contexts,
        )
    }
}

/// Other clients' contexts are never cleared: those of clients that have gone expire.
#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_ContextSetServerDefWithTimeoutAndRetries(
    context: &TFE_Context,
    keep_alive_secs: c_int,
    proto: *const u8,
    len: usize,
    timeout_ms: i64,
    retries: c_int,
    status: StatusOut,
    _clear_existing_contexts: bool,
) {
    guard(status, || {
        // SAFETY: by the header.
        let mut cluster =
            unsafe { Request { keep_alive_secs, proto, len, timeout_ms }.cluster(context) }?;
        cluster.patience = cluster.patience.saturating_mul(u32::try_from(retries).unwrap_or(0) + 1);
        context.context.set_cluster(&cluster)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_ContextUpdateServerDef(
    context: &TFE_Context,
    keep_alive_secs: c_int,
    proto: *const u8,
    len: usize,
    status: StatusOut,
) {
    // SAFETY: by the header.
    unsafe {
        TFE_ContextUpdateServerDefWithTimeout(context, keep_alive_secs, proto, len, 0, status)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_ContextUpdateServerDefWithTimeout(
    context: &TFE_Context,
    keep_alive_secs: c_int,
    proto: *const u8,
    len: usize,
    timeout_ms: i64,
    status: StatusOut,
) {
    guard(status, || {
        let is_set = !context.context.cluster().tasks.is_empty();
        ensure!(is_set, "the context is in no cluster yet: call TFE_ContextSetServerDef first");
        // SAFETY: by the header.
        let cluster =
            unsafe { Request { keep_alive_secs, proto, len, timeout_ms }.cluster(context) }?;
        context.context.update_cluster(&cluster)
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextCheckAlive(context: &TFE_Context, task: Text, status: StatusOut) -> bool {
    guard(status, || context.context.is_alive(&task.to_str()?.parse()?))
}
