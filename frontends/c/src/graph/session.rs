//! Making, extending and closing sessions.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::{Arc, LazyLock, Mutex};

use tenon_abi::{Result, bail, ensure};
use tenon_c_types::{StatusOut, TF_Buffer, Text, guard, slice};
use tenon_formats::graph::{GraphFile, Library};
use tenon_formats::proto::RunOptions;
use tenon_runtime::{Cancellation, Model, Options, Session};

use super::config::{Config, TF_SessionOptions};
use super::devices::TF_DeviceList;
use super::handles::TF_Graph;
use super::import_options::TF_ImportGraphDefOptions;
use super::partial::PartialRun;
use super::run::Prepared;
use super::store::{Check, Graph};
use super::{decode, lock};

/// The parent of every open session's cancellation, which `TF_Reset` raises and replaces.
static ALL_SESSIONS: LazyLock<Mutex<Cancellation>> = LazyLock::new(Mutex::default);

pub struct TF_Session {
    pub(super) session: Session,
    pub(super) graph: TF_Graph,
    pub(super) config: Config,
    /// Raised when it is closed.
    pub(super) closing: Cancellation,
    /// How many of the graph's nodes the runtime has, and which functions.
    taken: Mutex<(usize, Arc<Library>)>,
    pub(super) prepared: Prepared,
    pub(super) partial_runs: Mutex<HashMap<Vec<u8>, Arc<Mutex<PartialRun>>>>,
}

fn runtime_options(options: &TF_SessionOptions) -> Result<Options> {
    if !options.target.is_empty() {
        bail!(
            NotFound,
            "No session factory registered for the target {:?}: sessions run in this process, so leave it empty",
            options.target
        );
    }
    let mut chosen = options.config.options(crate::runtime()?)?;
    chosen.device = options.config.preferred_device()?;
    // Which devices there are depends on the config, so `Config::check_device` holds nodes to them.
    chosen.soft_placement = true;
    chosen.trusted = true;
    chosen.check_shapes = false;
    Ok(chosen)
}

impl TF_Session {
    pub(super) fn new(graph: &TF_Graph, options: &TF_SessionOptions) -> Result<Self> {
        let session =
            Session::new(crate::runtime()?, GraphFile::default(), &runtime_options(options)?);
        Ok(Self::over(session, graph, options))
    }

    fn over(session: Session, graph: &TF_Graph, options: &TF_SessionOptions) -> Self {
        let (graph, config, closing) =
            (graph.clone(), options.config.clone(), lock(&ALL_SESSIONS).child());
        let (taken, prepared, partial_runs) = Default::default();
        Self { session, graph, config, closing, taken, prepared, partial_runs }
    }

    fn load(
        graph: &TF_Graph,
        options: &TF_SessionOptions,
        folder: &str,
        tags: Vec<String>,
        meta_graph_def: Option<&mut TF_Buffer>,
    ) -> Result<Self> {
        let mut nodes = graph.lock();
        ensure!(nodes.len() == 0, "Graph is non-empty.");
        let mut chosen = runtime_options(options)?;
        chosen.tags = tags;
        let model = Model::load(crate::runtime()?, folder, &chosen)?;
        let Some(loaded) = model.meta_graph_def() else {
            bail!(NotFound, "{folder} is a GraphDef, not a SavedModel: use TF_GraphImportGraphDef");
        };
        meta_graph_def.map_or(Ok(()), |buffer| buffer.fill(loaded.to_vec()))?;
        let lenient = TF_ImportGraphDefOptions {
            check: Check::Name,
            allow_unknown_colocation: true,
            ..Default::default()
        };
        nodes.import(&model.session().graph(), &lenient)?;
        nodes.in_sessions = nodes.len();
        let taken = Mutex::new((nodes.len(), nodes.library.clone()));
        let session = model.session().clone();
        Ok(Self { taken, ..Self::over(session, graph, options) })
    }

    #[inline]
    pub(super) fn check_open(&self) -> Result<()> {
        if self.closing.is_cancelled() {
            bail!(Cancelled, "Session has been closed.");
        }
        Ok(())
    }

    /// Gives the runtime what the graph has gained since last time.
    pub(super) fn extend(&self, graph: &mut Graph) -> Result<()> {
        let (count, library) = &mut *lock(&self.taken);
        let mut nodes = graph.node_defs(*count);
        nodes.iter_mut().for_each(|node| self.config.settle_device(&mut node.device));
        let is_same = Arc::ptr_eq(library, &graph.library);
        if !nodes.is_empty() || !is_same {
            let library = if is_same { Library::default() } else { (*graph.library).clone() };
            self.session.extend(GraphFile::new(nodes, library, graph.versions.producer))?;
        }
        (*count, *library, graph.in_sessions) = (graph.len(), graph.library.clone(), graph.len());
        Ok(())
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewSession(
    graph: &TF_Graph,
    options: &TF_SessionOptions,
    status: StatusOut,
) -> Option<Box<TF_Session>> {
    guard(status, || Ok(Some(Box::new(TF_Session::new(graph, options)?))))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LoadSessionFromSavedModel(
    options: &TF_SessionOptions,
    run_options: Option<&TF_Buffer>,
    folder: Text,
    tags: *const Text,
    tag_count: c_int,
    graph: &TF_Graph,
    meta_graph_def: Option<&mut TF_Buffer>,
    status: StatusOut,
) -> Option<Box<TF_Session>> {
    guard(status, || {
        decode::<RunOptions>("RunOptions proto", run_options.map_or(&[], TF_Buffer::bytes))?;
        // SAFETY: by the header.
        let tags = unsafe { slice(tags, tag_count) }.iter().map(|tag| tag.lossy().into());
        let session =
            TF_Session::load(graph, options, folder.to_str()?, tags.collect(), meta_graph_def)?;
        Ok(Some(Box::new(session)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ExtendSession(session: &TF_Session, status: StatusOut) {
    guard(status, || {
        session.check_open()?;
        session.extend(&mut session.graph.lock())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SessionListDevices(
    session: &TF_Session,
    status: StatusOut,
) -> Option<Box<TF_DeviceList>> {
    guard(status, || Ok(Some(Box::new(TF_DeviceList::local(&session.config)?))))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CloseSession(session: &TF_Session, status: StatusOut) {
    guard(status, || {
        session.closing.cancel();
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteSession(session: Option<Box<TF_Session>>, status: StatusOut) {
    guard(status, || {
        drop(session);
        Ok(())
    })
}

/// As in TensorFlow this closes every session, so which containers it names makes no difference.
#[unsafe(no_mangle)]
pub extern "C" fn TF_Reset(
    options: &TF_SessionOptions,
    _containers: *const Text,
    _count: c_int,
    status: StatusOut,
) {
    guard(status, || {
        runtime_options(options)?;
        std::mem::take(&mut *lock(&ALL_SESSIONS)).cancel();
        Ok(())
    })
}
