//! TF1's queues. Each op has one version for references and another for resource handles.

use tenon_abi::{Infer, Registrar, Result};

use crate::define::op;

const QUEUE: &str = "component_types: list(type) >= 1; shapes: list(shape) >= 0 = [];
    capacity: int = -1; container: string = ''; shared_name: string = ''";
const SHUFFLING: &str = "min_after_dequeue: int = 0; seed: int = 0; seed2: int = 0";
const GIVEN: &str = "Tcomponents: list(type) >= 1; timeout_ms: int = -1";
const TAKEN: &str = "component_types: list(type) >= 1; timeout_ms: int = -1";

pub fn register(registrar: &mut Registrar) {
    let rows: [(&str, &str, &[&str]); 10] = [
        ("FIFOQueue", "() -> (HANDLE)", &[QUEUE]),
        ("RandomShuffleQueue", "() -> (HANDLE)", &[QUEUE, SHUFFLING]),
        ("QueueEnqueue", "(HANDLE, components: Tcomponents) -> ()", &[GIVEN]),
        ("QueueEnqueueMany", "(HANDLE, components: Tcomponents) -> ()", &[GIVEN]),
        ("QueueDequeue", "(HANDLE) -> (components: component_types)", &[TAKEN]),
        ("QueueDequeueMany", "(HANDLE, n: int32) -> (components: component_types)", &[TAKEN]),
        ("QueueDequeueUpTo", "(HANDLE, n: int32) -> (components: component_types)", &[TAKEN]),
        ("QueueSize", "(HANDLE) -> (size: int32)", &[]),
        ("QueueIsClosed", "(HANDLE) -> (is_closed: bool)", &[]),
        ("QueueClose", "(HANDLE) -> ()", &["cancel_pending_enqueues: bool = false"]),
    ];
    for (version, handle) in [("", "handle: Ref(string)"), ("V2", "handle: resource")] {
        for (name, signature, attrs) in rows {
            let (name, signature) =
                (format!("{name}{version}"), signature.replace("HANDLE", handle));
            registrar.op(op(&name, &signature, attrs, shapes).stateful().not_differentiable());
        }
    }
}

fn shapes(op: &mut Infer) -> Result<()> {
    if op.node.op().starts_with("QueueDequeue") { Ok(()) } else { op.scalars() }
}
