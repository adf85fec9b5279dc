//! The sessions that take GraphDefs and names: each is a `TF_Session` with a graph of its own.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use tenon_abi::Result;
use tenon_c_types::{StatusOut, TF_Buffer, TF_Tensor, Text, guard, slice};

use super::config::TF_SessionOptions;
use super::devices::TF_DeviceList;
use super::handles::{Operation, TF_NewGraph, TF_Output};
use super::import::parse_edge;
use super::import_options::{TF_ImportGraphDefOptions, parse};
use super::run::{Request, deliver, find};
use super::session::{
    TF_CloseSession, TF_DeleteSession, TF_NewSession, TF_Session, TF_SessionListDevices,
};

/// An array of names, and its length.
type Names<'a> = (*const Text<'a>, c_int);

/// Calls `run` with the operations that the feeds, fetches and targets name.
///
/// # Safety
///
/// Each array must have the length that is given with it.
unsafe fn by_name<T>(
    session: &TF_Session,
    names: [Names; 3],
    run: impl FnOnce(Request) -> Result<T>,
) -> Result<T> {
    let graph = session.graph.lock();
    let end = |name: &Text| {
        let (node, index) = parse_edge(name.to_str()?);
        Ok(TF_Output { oper: Some(graph.operation(find(&graph, node)?)), index })
    };
    // SAFETY: the caller's promise.
    let ends = names.map(|(names, count)| unsafe { slice(names, count) }.iter().map(end).collect());
    let [feeds, fetches, targets]: [Result<Vec<TF_Output>>; 3] = ends;
    let targets: Vec<Option<Operation>> = targets?.iter().map(|target| target.oper).collect();
    drop(graph);
    run(Request { feeds: &feeds?, fetches: &fetches?, targets: &targets })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewDeprecatedSession(
    options: &TF_SessionOptions,
    status: StatusOut,
) -> Option<Box<TF_Session>> {
    TF_NewSession(&TF_NewGraph(), options, status)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CloseDeprecatedSession(session: &TF_Session, status: StatusOut) {
    TF_CloseSession(session, status)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteDeprecatedSession(session: Option<Box<TF_Session>>, status: StatusOut) {
    TF_DeleteSession(session, status)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeprecatedSessionListDevices(
    session: &TF_Session,
    status: StatusOut,
) -> Option<Box<TF_DeviceList>> {
    TF_SessionListDevices(session, status)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ExtendGraph(
    session: &TF_Session,
    proto: *const u8,
    length: usize,
    status: StatusOut,
) {
    guard(status, || {
        session.check_open()?;
        // SAFETY: by the header.
        let (file, mut graph) = (parse(unsafe { slice(proto, length) })?, session.graph.lock());
        let mut options = TF_ImportGraphDefOptions {
            allow_unknown_colocation: true,
            allow_scope_names: true,
            ..Default::default()
        };
        for (name, index) in
            file.nodes.iter().flat_map(|def| &def.input).map(|input| parse_edge(input))
        {
            if let Some(id) = graph.find(name) {
                let earlier = TF_Output { oper: Some(graph.operation(id)), index };
                options.mappings.insert((name.to_owned(), index), earlier);
            }
        }
        graph.import(&file, &options).map(drop)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_Run(
    session: &TF_Session,
    options: Option<&TF_Buffer>,
    feeds: *const Text,
    values: *const Option<&TF_Tensor>,
    feed_count: c_int,
    fetches: *const Text,
    results: *mut Option<Box<TF_Tensor>>,
    fetch_count: c_int,
    targets: *const Text,
    target_count: c_int,
    metadata: Option<&mut TF_Buffer>,
    status: StatusOut,
) {
    let names = [(feeds, feed_count), (fetches, fetch_count), (targets, target_count)];
    // SAFETY: by the header.
    unsafe {
        let run =
            |request: Request| session.run(request, slice(values, feed_count), options, metadata);
        deliver(status, results, fetch_count, || by_name(session, names, run))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_PRunSetup(
    session: &TF_Session,
    feeds: *const Text,
    feed_count: c_int,
    fetches: *const Text,
    fetch_count: c_int,
    targets: *const Text,
    target_count: c_int,
    handle: &mut MaybeUninit<*mut c_char>,
    status: StatusOut,
) {
    let names = [(feeds, feed_count), (fetches, fetch_count), (targets, target_count)];
    // SAFETY: by the header.
    handle.write(guard(status, || unsafe {
        by_name(session, names, |request| session.set_up_partial_run(request))
    }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_PRun(
    session: &TF_Session,
    handle: Text,
    feeds: *const Text,
    values: *const Option<&TF_Tensor>,
    feed_count: c_int,
    fetches: *const Text,
    results: *mut Option<Box<TF_Tensor>>,
    fetch_count: c_int,
    targets: *const Text,
    target_count: c_int,
    status: StatusOut,
) {
    let names = [(feeds, feed_count), (fetches, fetch_count), (targets, target_count)];
    // SAFETY: by the header.
    unsafe {
        let run = |request: Request| session.run_part(handle, request, slice(values, feed_count));
        deliver(status, results, fetch_count, || by_name(session, names, run))
    }
}
