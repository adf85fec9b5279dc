use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering};

use tenon::dlpack::{ManagedTensor, export, import};
use tenon::{Bytes, DType, Result, Tensor};

use crate::{assert_refused, context_with};

static DATA: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

/// Imports a view of `DATA`, gives it to `check`, and counts the deleter's calls by then.
fn lend(
    shape: &[i64],
    strides: Option<&[i64]>,
    edit: fn(&mut ManagedTensor),
    check: impl FnOnce(Result<Tensor>),
) -> usize {
    unsafe extern "C" fn deleter(managed: *mut ManagedTensor) {
        // SAFETY: the context is the counter below, which outlives the tensor.
        unsafe { &*(*managed).manager_ctx.cast::<AtomicUsize>() }.fetch_add(1, Ordering::SeqCst);
    }
    let deletions = AtomicUsize::new(0);
    let mut managed = ManagedTensor {
        data: DATA.as_ptr().cast_mut().cast(),
        device_type: 1,
        device_id: 0,
        ndim: shape.len() as i32,
        code: 2,
        bits: 32,
        lanes: 1,
        shape: shape.as_ptr().cast_mut(),
        strides: strides.map_or(ptr::null_mut(), |strides| strides.as_ptr().cast_mut()),
        byte_offset: 0,
        manager_ctx: ptr::from_ref(&deletions).cast_mut().cast(),
        deleter: Some(deleter),
    };
    edit(&mut managed);
    // SAFETY: it describes `DATA` or is refused, and `check` lets go of the tensor.
    check(unsafe { import(NonNull::from(&mut managed)) });
    deletions.into_inner()
}

#[test]
fn an_import_shares_the_memory_never_writes_it_and_deletes_it_once() {
    let deletions = lend(
        &[2, 2],
        Some(&[2, 1]),
        |managed| managed.byte_offset = 8,
        |tensor| {
            let tensor = tensor.unwrap();
            assert_eq!(tensor.as_slice::<f32>().unwrap().as_ptr(), DATA[2..].as_ptr());
            let negated = (-&context_with(1).constant(tensor)).unwrap().tensor().unwrap();
            assert_eq!(negated.as_slice::<f32>().unwrap(), [-3.0, -4.0, -5.0, -6.0]);
        },
    );
    assert_eq!(deletions, 1);
}

#[test]
fn strides_must_be_compact_except_where_they_cannot_matter() {
    for (shape, strides, accepted) in [
        (&[2, 3][..], None, true),
        (&[], Some(&[][..]), true),
        (&[2, 1, 3], Some(&[3, 99, 1]), true),
        (&[1, 1], Some(&[0, -7]), true),
        (&[4, 0, 2], Some(&[5, 5, 5]), true),
        (&[2, 3], Some(&[1, 2]), false),
        (&[3], Some(&[2]), false),
        (&[2, 1, 3], Some(&[0, 3, 1]), false),
    ] {
        let deletions = lend(
            shape,
            strides,
            |_| (),
            |tensor| assert_eq!(tensor.is_ok(), accepted, "{shape:?}"),
        );
        assert_eq!(deletions, usize::from(accepted));
    }
}

#[test]
fn what_cannot_be_shared_is_refused_and_stays_the_callers() {
    assert_eq!(
        lend(
            &[2],
            None,
            |managed| managed.device_type = 2,
            |tensor| assert_refused(tensor, &["CPU"])
        ),
        0
    );
    assert_eq!(
        lend(
            &[2],
            None,
            |managed| managed.lanes = 4,
            |tensor| assert_refused(tensor, &["4 lanes"])
        ),
        0
    );
    assert_eq!(lend(&[-2], None, |_| (), |tensor| assert_refused(tensor, &["negative"])), 0);
    assert_refused(export(Tensor::scalar(Bytes::from("text"))), &["string"]);
}

#[test]
fn every_type_goes_out_and_comes_back_without_a_copy() -> Result<()> {
    for name in ["bool", "int8", "uint16", "int64", "float16", "bfloat16", "float64", "complex128"]
    {
        let tensor = Tensor::zeros(DType::from_name(name).unwrap(), &[2, 3])?;
        // SAFETY: `export` made it.
        let back = unsafe { import(export(tensor.clone())?) }?;
        assert_eq!((&back, back.bytes()?.as_ptr()), (&tensor, tensor.bytes()?.as_ptr()));
        assert!(!tensor.is_unique());
        drop(back);
        assert!(tensor.is_unique());
    }
    Ok(())
}
