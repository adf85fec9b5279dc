use tenon_abi::{Buffer, DType, Tensor};
use tenon_formats::{npy, npz, values};

/// Reads the bytes as `.npy`, `.npz` and JSON, and writes back what it can read.
pub fn arrays(data: &[u8]) {
    let file = || Buffer::from_storage(data.to_vec());
    let mut tensors: Vec<Tensor> = npy::read(file()).into_iter().collect();
    tensors.extend(npz::read(file()).into_iter().flatten().map(|(_, tensor)| tensor));
    let types = [DType::F32, DType::F16, DType::I64, DType::U8, DType::BOOL, DType::STRING];
    if let Ok(text) = str::from_utf8(data) {
        tensors.extend(types.iter().flat_map(|&dtype| values::from_json(text, dtype)));
    }
    for tensor in tensors.into_iter().filter(|tensor| tensor.len() < 1 << 16) {
        types.iter().for_each(|&dtype| drop(values::coerce(tensor.clone(), dtype)));
        if let Ok(written) = npy::write(&tensor) {
            let again = npy::read(Buffer::from_storage(written)).expect("what was written reads");
            assert_eq!((again.dtype(), again.shape()), (tensor.dtype(), tensor.shape()));
        }
    }
}
