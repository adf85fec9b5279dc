//! What C cannot provoke. The tests of libtensorflow cover the C functions.

use tenon_abi::{Code, Tensor, status};
use tenon_c_types::{TF_Status, TF_Tensor, guard, guard_or};

#[test]
fn a_panic_becomes_a_status_that_the_next_success_clears() {
    let mut status = TF_Status::default();
    assert_eq!(guard_or(Some(&mut status), -1, || panic!("lost {}", 2)), -1);
    let error = status.to_result().unwrap_err();
    assert_eq!((error.code(), error.message()), (Code::Internal, "Tenon panicked: lost 2"));
    assert_eq!(guard(Some(&mut status), || Ok(7)), 7);
    assert_eq!(status.to_result(), Ok(()));
}

#[test]
fn a_zero_byte_does_not_cut_a_message_short() {
    let outcome = TF_Status::check(|status| status.set(Err(status!(NotFound, "no a\0b"))));
    assert_eq!(outcome.unwrap_err().message(), "no a\\0b");
}

#[test]
fn an_exclusive_tensor_is_copied_only_if_something_else_holds_it() {
    let tensor = Tensor::vector(&[1, 2]);
    let address = |tensor: &Tensor| tensor.bytes().unwrap().as_ptr().addr();
    let exclusive = |tensor| TF_Tensor::exclusive(tensor).unwrap().to_tensor().unwrap();
    let (start, copy) = (address(&tensor), exclusive(tensor.clone()));
    assert_ne!(address(&copy), start);
    assert_eq!(copy, tensor);
    assert_eq!(address(&exclusive(tensor)), start);
}
