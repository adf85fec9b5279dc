//! Elements as things to move, so that code is compiled once a width and not once a type.

use tenon_abi::{Bytes, Object, Result, Tensor};

/// The position that stands for an index that is ignored.
pub const NOWHERE: usize = usize::MAX;

/// An element whose meaning does not matter: so many bytes, a string or an object.
pub trait Cell: Clone + Send + Sync + Sized {
    fn of(tensor: &Tensor) -> Result<&[Self]>;
    fn of_mut(tensor: &mut Tensor) -> Result<&mut [Self]>;
}

impl<const WIDTH: usize> Cell for [u8; WIDTH] {
    fn of(tensor: &Tensor) -> Result<&[Self]> {
        Ok(tensor.bytes()?.as_chunks().0)
    }

    fn of_mut(tensor: &mut Tensor) -> Result<&mut [Self]> {
        Ok(tensor.bytes_mut()?.as_chunks_mut().0)
    }
}

macro_rules! owning_cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            fn of(tensor: &Tensor) -> Result<&[Self]> {
                tensor.as_slice()
            }

            fn of_mut(tensor: &mut Tensor) -> Result<&mut [Self]> {
                tensor.as_mut_slice()
            }
        }
    )*};
}

owning_cells!(Bytes, Object);

/// The instance of a function over [`Cell`]s that suits a type.
macro_rules! for_cells {
    ($dtype:expr, $function:ident) => {
        match ($dtype, $dtype.size()) {
            (tenon_abi::DType::STRING, _) => $function::<tenon_abi::Bytes>,
            (dtype, _) if !dtype.is_plain() => $function::<tenon_abi::Object>,
            (_, 1) => $function::<[u8; 1]>,
            (_, 2) => $function::<[u8; 2]>,
            (_, 4) => $function::<[u8; 4]>,
            (_, 8) => $function::<[u8; 8]>,
            _ => $function::<[u8; 16]>,
        }
    };
}

pub(crate) use for_cells;

/// The elements that are worth a task of their own, in a loop that does little but move them.
pub fn task_len<C>() -> usize {
    128 * 1024 / size_of::<C>()
}
