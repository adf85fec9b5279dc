//! Turns `--input` flags into tensors.

use std::collections::BTreeMap;
use std::num::NonZeroI128;

use tenon_abi::{Buffer, Bytes, Code, DType, FileSystem, Result, Tensor, bail, ensure, status};
use tenon_formats::saved_model::TensorSpec;
use tenon_formats::{npy, npz, values};

use crate::names::has_ending;

/// Text that ends so is taken for a mistyped file's name.
const FILE_ENDINGS: &str = "npy npz json txt csv pb bin tfrecord jpg jpeg png gif bmp wav";

/// Reads inputs for one signature.
pub struct Inputs<'a> {
    pub files: &'a dyn FileSystem,
    /// The names of the inputs that it lists.
    pub names: Vec<&'a str>,
    /// The type and shape of an input, or an error that lists the right names.
    pub spec: &'a dyn Fn(&str) -> Result<TensorSpec>,
}

impl Inputs<'_> {
    /// Each flag is `NAME=VALUE`, a `.npz` file of named arrays, or the only input's value.
    pub fn read(&self, flags: &[String]) -> Result<BTreeMap<String, Tensor>> {
        let mut inputs = BTreeMap::new();
        for flag in flags {
            let tensors = match split(flag) {
                Some((name, value)) => vec![(name.to_owned(), self.named(name, value)?)],
                None => self.unnamed(flag)?,
            };
            for (name, tensor) in tensors {
                ensure!(!inputs.contains_key(&name), "the input {name} is given twice; drop one");
                inputs.insert(name, tensor);
            }
        }
        Ok(inputs)
    }

    fn unnamed(&self, value: &str) -> Result<Vec<(String, Tensor)>> {
        if has_ending(value, "npz") {
            let arrays = npz::read(self.files.map(value)?).map_err(|error| error.context(value))?;
            if arrays.len() != 1 || self.names.len() != 1 {
                let convert = |(name, tensor): (String, Tensor)| {
                    let dtype = (self.spec)(&name).map_err(|error| error.context(value))?.dtype;
                    let place = format!("the input {name}: {value}");
                    Ok((name, coerce(tensor, dtype).map_err(|error| error.context(place))?))
                };
                return arrays.into_iter().map(convert).collect();
            }
        }
        match self.names[..] {
            [name] => Ok(vec![(name.to_owned(), self.named(name, value)?)]),
            [] => bail!(InvalidArgument, "say which tensor {value} is, as in --input NAME={value}"),
            _ => bail!(
                InvalidArgument,
                "say which input {value} is, as in --input NAME={value}; the inputs are {}",
                self.names.join(", ")
            ),
        }
    }

    fn named(&self, name: &str, value: &str) -> Result<Tensor> {
        let spec = (self.spec)(name)?;
        let tensor = match spec.dtype {
            DType::STRING => self.strings(name, value, &spec),
            dtype => self.numbers(name, value, dtype),
        };
        tensor.map_err(|error| error.context(format_args!("the input {name}")))
    }

    fn numbers(&self, name: &str, value: &str, dtype: DType) -> Result<Tensor> {
        let inline = value.trim();
        ensure!(!inline.is_empty(), "it has no value; give a file, or JSON such as [[1, 2]]");
        if inline.starts_with(['[', '"']) || inline.parse::<bool>().is_ok() {
            return json_numbers(inline, dtype);
        }
        // A float would lose the last digits of a large integer, and an integer the sign of -0.
        if let Ok(integer) = inline.parse::<NonZeroI128>() {
            return values::from_json(&integer.to_string(), dtype);
        }
        if let Ok(number) = inline.parse::<f64>() {
            // JSON has no .5 or inf.
            let json = match serde_json::from_str::<serde_json::Number>(inline) {
                Ok(_) => inline.to_owned(),
                Err(_) if number.is_finite() => number.to_string(),
                Err(_) => format!("\"{number}\""),
            };
            return values::from_json(&json, dtype);
        }
        let file = self.files.map(value)?;
        let tensor = match is_array(&file, value) {
            true => array(file, name, dtype),
            false => json_file(file.bytes(), dtype),
        };
        tensor.map_err(|error| error.context(value))
    }

    fn strings(&self, name: &str, value: &str, spec: &TensorSpec) -> Result<Tensor> {
        // One string stands for a batch of one.
        let single = |bytes: &[u8]| {
            Tensor::scalar(Bytes::from(bytes)).reshaped(&vec![1; spec.shape.rank().unwrap_or(0)])
        };
        if let Ok(text) = serde_json::from_str::<String>(value) {
            return single(text.as_bytes());
        }
        let after_brackets = value.trim_start_matches(['[', ' ', '\n']);
        if value.starts_with('[') && after_brackets.starts_with(['"', '\'', '{', ']']) {
            return values::from_json(value, DType::STRING);
        }
        // A name in storage may have spaces in it, where a web address has none.
        let is_stored =
            ["gs://", "s3://", "file://", "ram://"].iter().any(|scheme| value.starts_with(scheme));
        let is_one_word = is_stored || !value.contains(char::is_whitespace);
        // A sentence that mentions an address must not be sent there.
        if !is_one_word && value.contains("://") {
            return single(value.as_bytes());
        }
        match self.files.map(value) {
            Ok(file) if is_array(&file, value) => {
                array(file, name, DType::STRING).map_err(|error| error.context(value))
            }
            Ok(file) => single(file.bytes()),
            Err(error) if is_one_word && looks_like_a_file(value) => Err(status!(
                NotFound,
                "{error}; if this is text and no file, write it as JSON, in double quotes"
            )),
            Err(error) if error.code() == Code::PermissionDenied => Err(error),
            Err(_) => single(value.as_bytes()),
        }
    }
}

/// `NAME=VALUE`. An equals sign inside a URI or JSON is not the one.
fn split(flag: &str) -> Option<(&str, &str)> {
    flag.split_once('=').filter(|(name, _)| !name.contains("://") && !name.contains(['[', '"']))
}

fn looks_like_a_file(value: &str) -> bool {
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start));
    is_path || value.contains("://") || has_ending(value, FILE_ENDINGS)
}

/// The output of an op that no plugin defines has no known type, and takes any.
fn coerce(tensor: Tensor, dtype: DType) -> Result<Tensor> {
    if dtype == DType::INVALID { Ok(tensor) } else { values::coerce(tensor, dtype) }
}

fn is_array(file: &Buffer, uri: &str) -> bool {
    npy::is_npy(file.bytes()) || has_ending(uri, "npy npz")
}

/// A `.npy` file's array; of a `.npz` file's, the one called `name`, or the only one.
fn array(file: Buffer, name: &str, dtype: DType) -> Result<Tensor> {
    if !npz::is_npz(file.bytes()) {
        return coerce(npy::read(file)?, dtype);
    }
    let arrays = npz::read(file)?;
    match arrays.iter().find(|(key, _)| key == name || arrays.len() == 1) {
        Some((_, tensor)) => coerce(tensor.clone(), dtype),
        None => {
            let keys: Vec<&str> = arrays.iter().map(|(key, _)| key.as_str()).collect();
            bail!(NotFound, "it has no array called {name}, only [{}]", keys.join(", "))
        }
    }
}

fn json_file(bytes: &[u8], dtype: DType) -> Result<Tensor> {
    let Ok(text) = str::from_utf8(bytes) else {
        bail!(InvalidArgument, "this is not .npy, .npz or JSON in UTF-8; save it with numpy.save");
    };
    json_numbers(text.trim_start_matches('\u{feff}'), dtype)
}

/// Python writes `NaN` and `Infinity` with no quotes.
fn json_numbers(text: &str, dtype: DType) -> Result<Tensor> {
    ensure!(
        dtype != DType::INVALID,
        "no plugin defines its op, so give a .npy file, which has a type"
    );
    if text.contains('"') {
        return values::from_json(text, dtype);
    }
    let quoted = text.replace("NaN", "\"nan\"").replace("Infinity", "\"inf\"");
    values::from_json(&quoted.replace("-\"", "\"-"), dtype)
}
