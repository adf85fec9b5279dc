//! Runs one case through one kernel, or through whatever stands for the truth.

use std::sync::{Arc, Mutex};

use tenon_abi::{
    ANY_DEVICE, CPU, Code, Context, Device, Edit, Node, NodeId, Object, Output, Patch, Result,
    Status, Tensor, bail, ensure, status,
};
use tenon_runtime::{KernelEntry, OpSchema, Runtime};

use crate::bench::{Bench, Variable};
use crate::cases::Case;
use crate::knowledge::{Knowledge, infer, unknown_outputs};
use crate::ledger::Ledger;

/// How a kernel answered without breaking the contract.
pub enum Answer {
    /// The outputs, and then the variables' values.
    Results(Vec<Tensor>),
    /// It does not take such nodes.
    Declined(Status),
    /// It holds the inputs to be invalid.
    Refused(Status),
}

impl Answer {
    /// A panic, or any other internal error, is no answer.
    fn of(error: Status) -> Result<Self> {
        match error.code() {
            Code::Internal => Err(error),
            Code::Unimplemented | Code::ResourceExhausted => Ok(Self::Declined(error)),
            _ => Ok(Self::Refused(error)),
        }
    }
}

/// The circumstances of a call, none of which may change its result.
pub struct Trial {
    pub name: &'static str,
    knowledge: Knowledge,
    /// Whether the inputs have no other reader, so that the kernel may reuse them.
    gives_inputs: bool,
    threads: usize,
    /// What fresh memory holds. The two differ, so that an element left unwritten shows.
    filler: u8,
}

pub const TRIALS: [Trial; 2] = [
    Trial {
        name: "with shared inputs and one thread",
        knowledge: Knowledge::Shapes,
        gives_inputs: false,
        threads: 1,
        filler: 0xFF,
    },
    Trial {
        name: "with constant weights, reusable inputs and three threads",
        knowledge: Knowledge::Weights,
        gives_inputs: true,
        threads: 3,
        filler: 0x55,
    },
];

/// One op, with all the ways to run it.
pub struct Rig<'a> {
    pub runtime: &'a Runtime,
    pub op: Arc<OpSchema>,
    /// The lowest rank first, which is the plainest.
    pub kernels: Vec<Arc<KernelEntry>>,
}

pub fn runs_on_cpu(kernel: &KernelEntry) -> bool {
    [CPU, ANY_DEVICE].contains(&kernel.def.device_type.as_str())
}

impl<'a> Rig<'a> {
    pub fn new(runtime: &'a Runtime, op: Arc<OpSchema>, all: &[Arc<KernelEntry>]) -> Self {
        let kernels =
            all.iter().rev().filter(|kernel| kernel.def.op == *op.name).cloned().collect();
        Self { runtime, op, kernels }
    }

    /// An error means that the kernel broke the contract.
    pub fn run(&self, kernel: &KernelEntry, case: &Case, trial: &Trial) -> Result<Answer> {
        let device_type = if runs_on_cpu(kernel) { CPU } else { &kernel.def.device_type };
        let platforms = self.runtime.platforms();
        let platform = platforms.iter().find(|platform| platform.device_type == device_type);
        let devices = platform.map(|platform| platform.devices()).transpose()?.unwrap_or_default();
        let Some(&device) = devices.first() else {
            bail!(Unimplemented, "there is no {device_type} device");
        };
        let bench = Bench::new(self.runtime, device, trial.threads, trial.filler)?;
        let answer = self.call(kernel, case, trial, &bench, device)?;
        bench.finish()?;
        Ok(answer)
    }

    fn call(
        &self,
        kernel: &KernelEntry,
        case: &Case,
        trial: &Trial,
        bench: &Bench,
        device: &dyn Device,
    ) -> Result<Answer> {
        let (ledger, node) = (Ledger::default(), &case.node);
        let infos = trial.knowledge.inputs(case, &ledger);
        let inferred =
            infer(&self.op, case, &infos, &ledger).unwrap_or_else(|_| unknown_outputs(case));
        let (infos, mut needed) = (Vec::from_iter(&infos), vec![true; infos.len()]);
        let prepared = match kernel.factory.prepare(node, &infos, &inferred, &mut needed, bench) {
            Ok(prepared) => prepared,
            Err(error) => return Answer::of(error),
        };

        let on_device = |args| -> Result<Vec<bool>> {
            let stays = |name: &str| kernel.def.host_memory.iter().any(|kept| kept == name);
            let spread = OpSchema::spread(args, node)?.into_iter();
            let moves = spread.map(|(arg, t)| t.is_plain() && !arg.is_ref && !stays(&arg.name));
            Ok(moves.map(|moves| moves && bench.has_own_memory()).collect())
        };
        let mut inputs = Vec::new();
        for (index, on_device) in on_device(&self.op.inputs)?.into_iter().enumerate() {
            let input = &case.inputs[index];
            inputs.push(match (case.is_variable[index], needed[index]) {
                (true, _) => Tensor::resource(Object::new(Variable(Mutex::new(input.clone())))),
                (_, false) => Tensor::default(),
                _ if on_device || !bench.has_own_memory() => bench.upload(input)?,
                _ => bench.download(input)?,
            });
        }
        let is_kept =
            |&index: &usize| case.is_variable[index] || !trial.gives_inputs && needed[index];
        let kept: Vec<_> =
            (0..inputs.len()).filter(is_kept).map(|i| (i, inputs[i].clone())).collect();

        let mut outputs = vec![Tensor::default(); case.output_types.len()];
        let computed = prepared.compute(&mut inputs, &mut outputs, bench);
        if let Err(error) = computed.and(device.synchronize()) {
            return Answer::of(error);
        }
        let mut results = Vec::new();
        for (index, on_device) in on_device(&self.op.outputs)?.into_iter().enumerate() {
            let (output, dtype) = (&outputs[index], case.output_types[index]);
            ensure!(output.dtype().size() > 0, "it did not set output {index}");
            ensure!(output.dtype() == dtype, "output {index} is {}, not {dtype}", output.dtype());
            let is_in_place = output.device_memory().is_some() == on_device;
            ensure!(is_in_place, "output {index} is not in the memory that its KernelDef says");
            results.push(bench.download(output)?);
        }
        for (index, input) in kept {
            if case.is_variable[index] {
                results.push(bench.download(&bench.read_variable(&input)?)?);
            } else {
                let is_intact = bench.download(&input)? == case.inputs[index];
                ensure!(is_intact, "it changed input {index}, which has other readers");
            }
        }
        Ok(Answer::Results(results))
    }

    /// The op's expansion if it has one, and otherwise the first of `kernels` that takes the case.
    pub fn reference(&self, kernels: &[Arc<KernelEntry>], case: &Case) -> Result<Answer> {
        if self.op.expands {
            return self.expand(case).map_or_else(Answer::of, |all| Ok(Answer::Results(all)));
        }
        let mut last = status!(Unimplemented, "no kernel takes its types");
        for kernel in kernels.iter().filter(|kernel| kernel.accepts(&case.node)) {
            match self.run(kernel, case, &TRIALS[0])? {
                Answer::Declined(why) => last = why,
                answer => return Ok(answer),
            }
        }
        Ok(Answer::Declined(last))
    }

    /// Runs the expansion a node at a time. The host would prefer a kernel to it.
    fn expand(&self, case: &Case) -> Result<Vec<Tensor>> {
        let mut values: Vec<Vec<Tensor>> = case.inputs.iter().map(|x| vec![x.clone()]).collect();
        let count = values.len() as u32;
        let node = case.node.clone().with_inputs((0..count).map(|id| NodeId(id).output(0)));
        let infos = Knowledge::Shapes.inputs(case, &Ledger::default());
        let mut patch = Patch::starting_at(NodeId(count));
        let outputs = self.op.rules.expand(&node, &Vec::from_iter(&infos), &mut patch)?;
        let read = |values: &[Vec<Tensor>], edges: &[Output]| -> Result<Vec<Tensor>> {
            let value = |edge: &Output| values.get(edge.node.index())?.get(edge.index as usize);
            let all = edges.iter().map(|edge| value(edge).cloned()).collect::<Option<_>>();
            all.ok_or_else(|| status!(Internal, "the expansion reads a value that is not there"))
        };
        for edit in patch.into_edits().1 {
            let Edit::Add(node) = edit else { bail!(Internal, "an expansion may only add nodes") };
            values.push(self.evaluate(&node, &read(&values, node.inputs())?)?);
        }
        read(&values, &outputs)
    }

    fn evaluate(&self, node: &Node, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        match node.op() {
            "Const" => Ok(vec![node.attr("value")?]),
            _ => self.runtime.execute(node, inputs),
        }
    }
}
