//! TF1's queues of tuples of tensors.
//!
//! None waits. A run's steps are in one order, so a step that waited for a later one would hang.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tenon_abi::{
    CPU, Call, DType, KernelDef, Node, Object, PartialShape, Prepare, Registrar, Result, Shape,
    Tensor, bail, ensure, status,
};

use crate::args::{int_tensor, joined, plain, prepared, scalar_int, size};
use crate::copy::stack;
use crate::lists::unstack;
use crate::random::seeded_words;

/// What nodes that share a queue must agree on.
#[derive(Clone, Debug, PartialEq)]
struct Layout {
    types: Vec<DType>,
    /// One for each type, or none if any will do.
    shapes: Vec<Shape>,
    capacity: usize,
    /// For a shuffling queue, how many tuples must stay in it while it is open.
    reserve: Option<usize>,
}

struct Queue {
    layout: Layout,
    tuples: VecDeque<Vec<Tensor>>,
    /// What chooses the next tuple, unless the oldest goes first.
    words: Option<Box<dyn Iterator<Item = u32> + Send>>,
    is_closed: bool,
}

/// How many tuples an op takes.
#[derive(Clone, Copy, PartialEq)]
enum Portion {
    One,
    Many,
    UpTo,
}

pub fn register(registrar: &mut Registrar) {
    for version in ["", "V2"] {
        let name = |op: &str| format!("{op}{version}");
        for op in ["FIFOQueue", "RandomShuffleQueue"] {
            registrar.kernel(KernelDef::new(&name(op), CPU), create);
        }
        plain(registrar, &name("QueueEnqueue"), |call| {
            let [handle] = call.take_inputs()?;
            let (mut queue, tuple) = (Queue::of(&handle)?, call.take_rest().to_vec());
            queue.layout.check(&tuple, 0)?;
            queue.add(vec![tuple])
        });
        plain(registrar, &name("QueueEnqueueMany"), enqueue_many);
        for op in ["QueueDequeue", "QueueDequeueMany", "QueueDequeueUpTo"] {
            prepared(registrar, &name(op), Portion::of, dequeue);
        }
        plain(registrar, &name("QueueSize"), |call| {
            let [handle] = call.take_inputs()?;
            let len = Queue::of(&handle)?.tuples.len();
            call.set_output(0, int_tensor(call, DType::I32, &[], [len as i64])?)
        });
        plain(registrar, &name("QueueIsClosed"), |call| {
            let [handle] = call.take_inputs()?;
            call.set_output(0, Tensor::scalar(Queue::of(&handle)?.is_closed))
        });
        plain(registrar, &name("QueueClose"), |call| {
            let [handle] = call.take_inputs()?;
            Queue::of(&handle)?.is_closed = true;
            Ok(())
        });
    }
}

fn create(prepare: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let (node, layout) = (prepare.node, Layout::of(prepare.node)?);
    let words = layout.reserve.map(|_| seeded_words(node)).transpose()?;
    let words = words.map(|words| Box::new(words) as Box<_>);
    let queue = Queue { layout: layout.clone(), tuples: VecDeque::new(), words, is_closed: false };
    let (container, shared): (String, String) =
        (node.attr("container")?, node.attr("shared_name")?);
    // A node's name is unique only outside functions, where the host repeats it in `_stream`.
    let own = node.attr::<String>("_stream").ok().map(|name| format!("own queue:{name}"));
    let key = if shared.is_empty() { own } else { Some(format!("queue:{container}/{shared}")) };
    let fresh = Object::new(Mutex::new(queue));
    let handle = Tensor::resource(key.map_or(fresh.clone(), |key| prepare.resource(&key, fresh)));
    ensure!(Queue::of(&handle)?.layout == layout, "another kind of queue has the name {shared:?}");
    Ok(move |call: &mut Call| call.set_output(0, handle.clone()))
}

fn enqueue_many(call: &mut Call) -> Result<()> {
    let [handle] = call.take_inputs()?;
    let (mut queue, batches) = (Queue::of(&handle)?, call.take_rest());
    queue.layout.check(batches, 1)?;
    queue
        .check_room(batches.iter().filter_map(|x| x.shape().first().copied()).max().unwrap_or(0))?;
    let columns: Vec<Vec<Tensor>> =
        batches.iter().map(|batch| unstack(&**call, batch)).collect::<Result<_>>()?;
    let count = columns[0].len();
    let agree = columns.iter().all(|column| column.len() == count);
    ensure!(agree, "the components must have the same first dimension");
    queue.add((0..count).map(|row| columns.iter().map(|x| x[row].clone()).collect()).collect())
}

fn dequeue(call: &mut Call, (portion, types): &(Portion, Vec<DType>)) -> Result<()> {
    let [handle] = call.take_inputs()?;
    let mut queue = Queue::of(&handle)?;
    let held = &queue.layout.types;
    ensure!(held == types, "the queue holds {held:?}, not {types:?}");
    if *portion == Portion::One {
        let mut tuple = queue.take(1)?.into_iter().flatten().enumerate();
        return tuple.try_for_each(|(output, tensor)| call.set_output(output, tensor));
    }
    let mut count = size("n", scalar_int("n", &call.take_inputs::<1>()?[0])?)?;
    ensure!(!queue.layout.shapes.is_empty(), "only a queue with shapes can make batches");
    if *portion == Portion::UpTo && queue.is_closed {
        count = count.min(queue.tuples.len().max(1));
    }
    let tuples = queue.take(count)?;
    for (output, (&dtype, shape)) in types.iter().zip(&queue.layout.shapes).enumerate() {
        let batch = match &Vec::from_iter(tuples.iter().map(|tuple| tuple[output].clone()))[..] {
            [] => call.allocate(dtype, &joined(&[&[0], shape]))?,
            items => stack(&**call, items, 0)?,
        };
        call.set_output(output, batch)?;
    }
    Ok(())
}

impl Portion {
    fn of(node: &Node) -> Result<(Self, Vec<DType>)> {
        let portion = match node.op().trim_end_matches("V2") {
            "QueueDequeue" => Self::One,
            "QueueDequeueMany" => Self::Many,
            _ => Self::UpTo,
        };
        Ok((portion, node.attr("component_types")?))
    }
}

impl Layout {
    fn of(node: &Node) -> Result<Self> {
        let types: Vec<DType> = node.attr("component_types")?;
        let shapes: Vec<PartialShape> = node.attr("shapes")?;
        let shapes: Option<Vec<Shape>> = shapes.iter().map(PartialShape::known).collect();
        let shapes =
            shapes.filter(|shapes| shapes.is_empty() || shapes.len() == types.len()).ok_or_else(
                || status!(InvalidArgument, "give no shapes, or a full one for each type"),
            )?;
        let capacity = usize::try_from(node.attr::<i64>("capacity")?).unwrap_or(usize::MAX);
        let shuffles = node.op().starts_with("Random");
        let reserve = shuffles.then(|| node.attr("min_after_dequeue")).transpose()?;
        let has_room = reserve.is_none_or(|reserve| reserve < capacity);
        ensure!(has_room, "min_after_dequeue must be below the capacity");
        Ok(Self { types, shapes, capacity, reserve })
    }

    /// Refuses a tuple that does not fit, once so many leading axes are taken off.
    fn check(&self, tuple: &[Tensor], batch_axes: usize) -> Result<()> {
        let (Self { types, shapes, .. }, given) = (self, tuple.iter().map(Tensor::dtype));
        let fits = |(x, shape): (&Tensor, &Shape)| x.shape().get(batch_axes..) == Some(shape);
        ensure!(
            given.eq(types.iter().copied()) && tuple.iter().zip(shapes).all(fits),
            "a queue of {types:?} with the shapes {shapes:?} cannot hold {:?}",
            Vec::from_iter(tuple.iter().map(|x| (x.dtype(), x.shape())))
        );
        Ok(())
    }
}

impl Queue {
    fn of(handle: &Tensor) -> Result<MutexGuard<'_, Self>> {
        let queue = handle.item::<Object>()?.get::<Mutex<Self>>()?;
        Ok(queue.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn check_room(&self, count: usize) -> Result<()> {
        let room = self.layout.capacity - self.tuples.len();
        if self.is_closed && count > 0 {
            bail!(Cancelled, "the queue is closed");
        } else if count > room {
            bail!(
                FailedPrecondition,
                "the queue has room for {room} elements, not {count}, and Tenon's queues do not \
                 wait; dequeue first, or raise the capacity"
            );
        }
        Ok(())
    }

    fn add(&mut self, tuples: Vec<Vec<Tensor>>) -> Result<()> {
        self.check_room(tuples.len())?;
        self.tuples.extend(tuples);
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<Vec<Vec<Tensor>>> {
        let len = self.tuples.len();
        let spare = len.saturating_sub(self.layout.reserve.unwrap_or(0));
        if self.is_closed && count > len {
            bail!(OutOfRange, "the queue is closed and has {len} elements, not {count}");
        } else if !self.is_closed && count > spare {
            bail!(
                FailedPrecondition,
                "the queue can give {spare} elements, not {count}, and Tenon's queues do not \
                 wait; enqueue first, or feed this node's outputs"
            );
        }
        let next = |_| match &mut self.words {
            Some(words) => self.tuples.swap_remove_back(words.next()? as usize % self.tuples.len()),
            None => self.tuples.pop_front(),
        };
        Ok((0..count).filter_map(next).collect())
    }
}
