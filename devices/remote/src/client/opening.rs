//! Opening a context on a task that may not be up yet.

use std::time::Duration;

use tenon_abi::{Attrs, CPU, Code, Result, Status};
use tenon_formats::proto::{ClusterDef, ConfigProto, JobDef, ServerDef};
use tokio::time::{Instant, sleep};

use crate::peer::Peer;
use crate::proto::*;
use crate::unique_id;

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const SETTLING: Duration = Duration::from_millis(20);

pub struct Opened {
    pub id: u64,
    /// A second context, which is never used and must be closed too.
    pub forerunner: Option<u64>,
    pub lease: Duration,
    pub devices: Vec<String>,
}

pub async fn open(peer: &Peer, config: &Attrs) -> Result<Opened> {
    let time = |key| Ok::<_, Status>(Duration::from_millis(config.get::<usize>(key)? as u64));
    let at_address = |error: Status| error.context(format_args!("cannot reach {}", peer.address));
    let status = await_start(peer, time("patience_ms")?).await.map_err(at_address)?;
    let seconds = time("keep_alive_ms")?.as_millis().div_ceil(1000) as u64;

    // When two clients open a TensorFlow server's first context at once, it frees what the one
    // needs in making the other, and crashes later. So the first is one that runs nothing, and
    // those who raced with it get time to finish. Only TensorFlow leaves its CPU undescribed.
    let is_plain = |d: &DeviceAttributes| d.device_type == CPU && d.physical_device_desc.is_empty();
    let mut forerunner = None;
    if status.device_attributes.iter().any(is_plain) {
        let start = Instant::now();
        forerunner = Some(create(peer, config, seconds).await?.0);
        sleep(start.elapsed() + SETTLING).await;
    }
    let (id, devices) = create(peer, config, seconds).await?;
    Ok(Opened { id, forerunner, lease: Duration::from_secs(seconds), devices })
}

/// A new context's id and devices.
async fn create(peer: &Peer, config: &Attrs, lease_seconds: u64) -> Result<(u64, Vec<String>)> {
    let context_id = unique_id();
    let request = CreateContextRequest {
        server_def: Some(server_def(config)?),
        keep_alive_secs: lease_seconds as i64,
        context_id,
        context_view_id: 0,
    };
    let reply: CreateContextResponse = peer.watch(peer.call(CREATE_CONTEXT, request)).await?;
    Ok((context_id, reply.device_attributes.into_iter().map(|device| device.name).collect()))
}

async fn await_start(peer: &Peer, patience: Duration) -> Result<GetStatusResponse> {
    let start = Instant::now();
    loop {
        match peer.ask(GET_STATUS, Empty {}).await {
            Err(error) if error.code() == Code::Unavailable && start.elapsed() < patience => {
                sleep(RETRY_PAUSE).await
            }
            outcome => return outcome,
        }
    }
}

/// Tensors pass between tasks through the client, so each task is told of itself alone.
fn server_def(config: &Attrs) -> Result<ServerDef> {
    let (job_name, task_index) = (config.get::<String>("job")?, config.get::<i64>("task")? as i32);
    let job =
        JobDef { name: job_name.clone(), tasks: [(task_index, config.get("address")?)].into() };
    let isolate_session_state = config.get("isolated")?;
    let session =
        ConfigProto { isolate_session_state, allow_soft_placement: true, ..Default::default() };
    Ok(ServerDef {
        cluster: Some(ClusterDef { job: vec![job] }),
        job_name,
        task_index,
        default_session_config: Some(session),
        protocol: "grpc".into(),
        ..ServerDef::default()
    })
}
