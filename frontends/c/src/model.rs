//! The part of `tenon.h` that concerns models.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::ptr;

use tenon_abi::{DType, Result, Tensor, ensure, status};
use tenon_c_types::{StatusOut, TF_Tensor, Text, c_string, guard, slice};
use tenon_formats::saved_model::TensorSpec;
use tenon_runtime::{Model, Options};

use crate::graph::{TF_SessionOptions, deliver};

struct Tenon_Model {
    model: Model,
    signatures: Vec<Tenon_Signature>,
    _storage: Storage,
}

// These two grow only at their ends, and each `struct_size` must end with the last field: a field
// that filled padding which an earlier release had counted would seem to be there too.

#[repr(C)]
struct Tenon_Signature {
    struct_size: usize,
    name: *const c_char,
    inputs: *const *const Tenon_TensorSpec,
    outputs: *const *const Tenon_TensorSpec,
    num_inputs: c_int,
    num_outputs: c_int,
}

#[repr(C)]
struct Tenon_TensorSpec {
    struct_size: usize,
    name: *const c_char,
    tensor: *const c_char,
    dims: *const i64,
    num_dims: c_int,
    dtype: DType,
}

/// What the signatures point to.
#[derive(Default)]
struct Storage {
    texts: Vec<CString>,
    dims: Vec<Vec<i64>>,
    specs: Vec<Vec<Tenon_TensorSpec>>,
    lists: Vec<Vec<*const Tenon_TensorSpec>>,
}

impl Storage {
    fn text(&mut self, text: &str) -> *const c_char {
        self.texts.push(c_string(text));
        self.texts[self.texts.len() - 1].as_ptr()
    }

    fn spec(&mut self, name: &str, spec: &TensorSpec) -> Tenon_TensorSpec {
        let dims = spec.shape.dims().unwrap_or_default().iter();
        self.dims.push(dims.map(|dim| dim.value().unwrap_or(-1)).collect());
        Tenon_TensorSpec {
            struct_size: size_of::<Tenon_TensorSpec>(),
            name: self.text(name),
            tensor: self.text(&spec.tensor),
            dims: self.dims[self.dims.len() - 1].as_ptr(),
            num_dims: spec.shape.rank().map_or(-1, |rank| rank as c_int),
            dtype: spec.dtype,
        }
    }

    fn specs(&mut self, specs: &BTreeMap<String, TensorSpec>) -> *const *const Tenon_TensorSpec {
        let specs = specs.iter().map(|(name, spec)| self.spec(name, spec)).collect();
        self.specs.push(specs);
        self.lists.push(self.specs[self.specs.len() - 1].iter().map(ptr::from_ref).collect());
        self.lists[self.lists.len() - 1].as_ptr()
    }
}

impl Tenon_Model {
    fn new(model: Model) -> Self {
        let mut storage = Storage::default();
        let describe = |(name, signature): (&String, &tenon_runtime::Signature)| Tenon_Signature {
            struct_size: size_of::<Tenon_Signature>(),
            name: storage.text(name),
            inputs: storage.specs(&signature.inputs),
            outputs: storage.specs(&signature.outputs),
            num_inputs: signature.inputs.len() as c_int,
            num_outputs: signature.outputs.len() as c_int,
        };
        let signatures = model.signatures().iter().map(describe).collect();
        Self { model, signatures, _storage: storage }
    }

    fn run(
        &self,
        signature: Text,
        inputs: &[(&str, Tensor)],
        outputs: &[&str],
    ) -> Result<Vec<Tensor>> {
        let asked = signature.get().map(|_| signature.to_str()).transpose()?;
        let (name, signature) = self.model.signature(asked)?;
        // Checked first, since the run may have effects.
        if let Some(unknown) =
            outputs.iter().find(|&&output| !signature.outputs.contains_key(output))
        {
            let known: Vec<&String> = signature.outputs.keys().collect();
            return Err(status!(
                NotFound,
                "the signature {name} has no output {unknown:?}, only {known:?}"
            ));
        }
        let results = self.model.run_signature(name, inputs)?;
        Ok(outputs.iter().map(|&output| results[output].clone()).collect())
    }
}

/// # Safety
///
/// `names` must point to `count` strings.
unsafe fn texts<'a>(names: *const Text<'a>, count: c_int) -> Result<Vec<&'a str>> {
    // SAFETY: the caller's promise.
    let names = unsafe { slice(names, count) };
    ensure!(usize::try_from(count) == Ok(names.len()), "{count} names are missing");
    names.iter().map(|name| name.to_str()).collect()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Tenon_LoadModel(
    uri: Text,
    tags: *const Text,
    num_tags: c_int,
    device: Text,
    session_options: Option<&TF_SessionOptions>,
    status: StatusOut,
) -> Option<Box<Tenon_Model>> {
    guard(status, || {
        let runtime = crate::runtime()?;
        let configured = session_options.map(|given| given.config.options(runtime));
        let mut options: Options = configured.transpose()?.unwrap_or_default();
        options.timeout = session_options.and_then(|given| given.config.timeout());
        // SAFETY: by the header.
        options.tags = unsafe { texts(tags, num_tags) }?.into_iter().map(str::to_owned).collect();
        if !device.bytes().is_empty() {
            options.device = device.to_str()?.parse()?;
        }
        Ok(Some(Box::new(Tenon_Model::new(Model::load(runtime, uri.to_str()?, &options)?))))
    })
}

#[unsafe(no_mangle)]
extern "C" fn Tenon_DeleteModel(_model: Option<Box<Tenon_Model>>) {}

#[unsafe(no_mangle)]
extern "C" fn Tenon_ModelNumSignatures(model: Option<&Tenon_Model>) -> c_int {
    model.map_or(0, |model| model.signatures.len() as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn Tenon_ModelSignature(
    model: Option<&Tenon_Model>,
    index: c_int,
) -> Option<&Tenon_Signature> {
    model?.signatures.get(index as usize)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Tenon_ModelRun(
    model: Option<&Tenon_Model>,
    signature: Text,
    input_names: *const Text,
    inputs: *const Option<&TF_Tensor>,
    num_inputs: c_int,
    output_names: *const Text,
    outputs: *mut Option<Box<TF_Tensor>>,
    num_outputs: c_int,
    status: StatusOut,
) {
    let run = || {
        let model = model.ok_or_else(|| status!(InvalidArgument, "the model is null"))?;
        // SAFETY: by the header.
        let (given, inputs, wanted) = unsafe {
            let given = texts(input_names, num_inputs)?;
            (given, slice(inputs, num_inputs), texts(output_names, num_outputs)?)
        };
        ensure!(inputs.len() == given.len(), "the array of inputs is null");
        ensure!(wanted.is_empty() || !outputs.is_null(), "the array for outputs is null");
        let feed = |(name, tensor): (_, &Option<&TF_Tensor>)| {
            let null = || status!(InvalidArgument, "the input {name} is null");
            Ok((name, tensor.ok_or_else(null)?.to_tensor()?))
        };
        let feeds: Vec<(&str, Tensor)> =
            given.into_iter().zip(inputs).map(feed).collect::<Result<_>>()?;
        model.run(signature, &feeds, &wanted)
    };
    // SAFETY: by the header. The inputs have been read by the time that the outputs are written.
    unsafe { deliver(status, outputs, num_outputs, run) }
}
