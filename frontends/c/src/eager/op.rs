//! Ops under construction: their device and inputs, and the attributes that follow from those.

use std::borrow::Cow;
use std::ffi::{CString, c_int};
use std::sync::Arc;

use smallvec::SmallVec;
use tenon_abi::{Attr, Attrs, DType, Node, Result, status};
use tenon_c_types::{StatusOut, Text, c_string, guard, guard_or, slice};
use tenon_runtime::{Arg, ArgType, Cancellation, DeviceName};

use super::functions::{Callee, Definition};
use super::handle::{Handle, TFE_TensorHandle, given};
use super::{TFE_Context, names};

pub struct TFE_Op {
    /// By the header, it outlives the op.
    pub context: &'static TFE_Context,
    pub callee: Arc<Callee>,
    pub device: Option<Box<Request>>,
    pub inputs: SmallVec<[Handle; 4]>,
    pub cancellation: Option<Cancellation>,
    attrs: Attrs,
    inference: Inference,
}

/// The device that a caller asked for.
pub struct Request {
    as_asked: CString,
    pub device: DeviceName,
    pub full_name: String,
}

impl Request {
    /// An empty name asks for none.
    fn new(name: Text) -> Result<Option<Box<Self>>> {
        let as_asked = names::canonical(name.to_str()?)?;
        if as_asked.is_empty() {
            return Ok(None);
        }
        let device = names::resolve(&as_asked)?;
        let full_name = names::full_name(&device);
        Ok(Some(Box::new(Self { as_asked: c_string(&as_asked), device, full_name })))
    }
}

/// How far the inputs have been matched to the op's arguments.
///
/// In TensorFlow an attribute keeps its first value, and an input gives its type attribute one at
/// once. Here that is put off until an attribute is set or read, since the runtime infers the same.
#[derive(Clone, Copy, Default)]
struct Inference {
    inputs: usize,
    args: usize,
    /// A list was given one tensor at a time, so where it ends is not known.
    lost: bool,
}

fn offer(attrs: &mut Attrs, name: &str, value: impl Into<Attr>) {
    if attrs.find(name).is_none() {
        attrs.set(name, value);
    }
}

impl Inference {
    fn catch_up(&mut self, args: &[Arg], inputs: &[Handle], attrs: &mut Attrs) {
        for input in &inputs[self.inputs..] {
            self.take(args, std::slice::from_ref(input), false, attrs);
        }
    }

    /// Matches `inputs` to the next argument.
    fn take(&mut self, args: &[Arg], inputs: &[Handle], as_list: bool, attrs: &mut Attrs) {
        self.inputs += inputs.len();
        let Some(arg) = args.get(self.args).filter(|arg| !self.lost && is_list(arg) == as_list)
        else {
            self.lost = true;
            return;
        };
        self.args += 1;
        if let Some(count) = &arg.count {
            offer(attrs, count, inputs.len() as i64);
        }
        let types = inputs.iter().map(|input| input.dtype());
        match &arg.arg_type {
            ArgType::List(name) => offer(attrs, name, types.collect::<Vec<DType>>()),
            ArgType::Attr(name) if !arg.is_ref => {
                types.take(1).for_each(|dtype| offer(attrs, name, dtype))
            }
            _ => {}
        }
    }
}

pub fn is_list(arg: &Arg) -> bool {
    arg.count.is_some() || matches!(arg.arg_type, ArgType::List(_))
}

impl Callee {
    /// The arguments from which attributes follow. A function has none.
    fn args(&self) -> &[Arg] {
        match &self.definition {
            Definition::Op(schema) => &schema.inputs,
            Definition::Function { .. } => &[],
        }
    }
}

impl TFE_Op {
    pub fn new(context: &'static TFE_Context, name: Text) -> Result<Self> {
        let (device, inputs, cancellation, attrs, inference) = Default::default();
        Ok(Self {
            context,
            callee: context.callee(name)?,
            device,
            inputs,
            cancellation,
            attrs,
            inference,
        })
    }

    /// Gives an attribute a value, unless it has one.
    pub fn set(&mut self, name: &str, value: impl Into<Attr>) {
        self.inference.catch_up(self.callee.args(), &self.inputs, &mut self.attrs);
        offer(&mut self.attrs, name, value);
    }

    /// The attributes that were set, and those that follow from the inputs.
    pub fn attrs(&self) -> Attrs {
        let (mut attrs, mut inference) = (self.attrs.clone(), self.inference);
        inference.catch_up(self.callee.args(), &self.inputs, &mut attrs);
        attrs
    }

    /// What the runtime is to run.
    pub fn node(&self) -> Cow<'_, Node> {
        let mut node = Cow::Borrowed(&self.callee.node);
        for (name, value) in self.attrs.iter() {
            offer(&mut node.to_mut().attrs, name, value.clone());
        }
        node
    }

    pub fn clear_inputs(&mut self) {
        self.inputs.clear();
        self.inference = Inference::default();
    }

    /// A node that has [`attrs`](Self::attrs), and the defaults of the rest.
    pub fn with_defaults(&self) -> Node {
        let mut node = Node::default();
        node.attrs = self.attrs();
        if let Definition::Op(schema) = &self.callee.definition {
            schema.add_defaults(&mut node);
        }
        node
    }

    fn length(&self, name: Text, of_output: bool) -> Result<c_int> {
        let name = name.to_str()?;
        let length = match &self.callee.definition {
            Definition::Op(schema) => {
                let args = if of_output { &schema.outputs } else { &schema.inputs };
                let unknown =
                    || status!(NotFound, "the attribute for the length of {name} is not set");
                let length = |arg: &Arg| arg.len(&self.with_defaults()).ok_or_else(unknown);
                args.iter().find(|arg| arg.name == name).map(length).transpose()?
            }
            Definition::Function { signature, .. } => {
                let args = if of_output { &signature.output_arg } else { &signature.input_arg };
                args.iter().any(|arg| arg.name == name).then_some(1)
            }
        };
        let kind = if of_output { "Output" } else { "Input" };
        let length = length.ok_or_else(|| status!(InvalidArgument, "{kind} '{name}' not found"))?;
        c_int::try_from(length)
            .map_err(|_| status!(InvalidArgument, "{length} tensors are too many"))
    }
}

/// The handles of an array argument.
///
/// # Safety
///
/// `handles` must point to `count` handles or nulls.
pub unsafe fn retain_all(
    handles: *const Option<&TFE_TensorHandle>,
    count: c_int,
) -> Result<Vec<Handle>> {
    // SAFETY: the caller's promise.
    unsafe { slice(handles, count) }.iter().map(|&handle| Ok(given(handle)?.retain())).collect()
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewOp(
    context: &'static TFE_Context,
    name: Text,
    status: StatusOut,
) -> Option<Box<TFE_Op>> {
    guard(status, || Ok(Some(Box::new(TFE_Op::new(context, name)?))))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteOp(_op: Option<Box<TFE_Op>>) {}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpReset(op: Option<&mut TFE_Op>, name: Text, device: Text, status: StatusOut) {
    guard(status, || {
        let op = op.ok_or_else(|| status!(InvalidArgument, "the op to reset is null"))?;
        let mut fresh = TFE_Op::new(op.context, name)?;
        match op.device.take_if(|request| Some(&*request.as_asked) == device.get()) {
            Some(same) => fresh.device = Some(same),
            None if device.bytes().is_empty() => {}
            None => fresh.device = Request::new(device)?,
        }
        *op = fresh;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetName<'a>(op: &'a TFE_Op, status: StatusOut) -> Text<'a> {
    guard(status, || Ok(op.callee.name.as_c_str().into()))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetContext(op: &TFE_Op, status: StatusOut) -> Option<&'static TFE_Context> {
    guard(status, || Ok(Some(op.context)))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpSetDevice(op: &mut TFE_Op, device: Text, status: StatusOut) {
    // The name may be the op's own, from `TFE_OpGetDevice`, which lasts only until it is replaced.
    guard(status, || Request::new(device).map(|request| op.device = request))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetDevice<'a>(op: &'a TFE_Op, status: StatusOut) -> Text<'a> {
    guard(status, || Ok(op.device.as_ref().map_or(c"", |request| &request.as_asked).into()))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpAddInput(op: &mut TFE_Op, input: Option<&TFE_TensorHandle>, status: StatusOut) {
    guard(status, || given(input).map(|input| op.inputs.push(input.retain())))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpAddInputList(
    op: &mut TFE_Op,
    inputs: *const Option<&TFE_TensorHandle>,
    count: c_int,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let list = unsafe { retain_all(inputs, count) }?;
        op.inference.catch_up(op.callee.args(), &op.inputs, &mut op.attrs);
        op.inference.take(op.callee.args(), &list, true, &mut op.attrs);
        op.inputs.extend(list);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetFlatInputCount(op: &TFE_Op, status: StatusOut) -> c_int {
    guard(status, || Ok(op.inputs.len() as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetFlatInput<'a>(
    op: &'a TFE_Op,
    index: c_int,
    status: StatusOut,
) -> Option<&'a TFE_TensorHandle> {
    let missing = || status!(OutOfRange, "the op has no input {index}");
    guard(status, || Ok(Some(&**op.inputs.get(index as usize).ok_or_else(missing)?)))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetInputLength(op: &TFE_Op, name: Text, status: StatusOut) -> c_int {
    guard_or(status, -1, || op.length(name, false))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetOutputLength(op: &TFE_Op, name: Text, status: StatusOut) -> c_int {
    guard_or(status, -1, || op.length(name, true))
}
