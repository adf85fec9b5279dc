use tenon_abi::{DType, Tensor};
use tenon_formats::values::{coerce, from_json};

use crate::{assert_refused, json, strings};

#[test]
fn json_gives_shape_and_values() {
    assert_eq!(from_json("[[1, 2.5]]", DType::F32), Tensor::from_slice(&[1, 2], &[1.0_f32, 2.5]));
    assert_eq!(json(" 18446744073709551615 ", DType::U64), Tensor::scalar(u64::MAX));
    assert_eq!(json("[true, 0]", DType::BOOL), Tensor::vector(&[true, false]));
    assert_eq!(
        json("[\"-inf\", 123456789]", DType::F32),
        Tensor::vector(&[-f32::INFINITY, 123_456_790.0])
    );
    assert_eq!(json("[[], []]", DType::I32).shape(), [2, 0]);
    assert_eq!(
        json(r#"["é", {"b64": "/wA="}]"#, DType::STRING),
        strings(&["é".as_bytes(), b"\xff\0"])
    );
}

#[test]
fn json_that_means_something_else_is_refused() {
    for (text, dtype, words) in [
        ("[[1], [2, 3]]", DType::F32, "ragged"),
        ("[1, [2]]", DType::F32, "ragged"),
        ("[1, 2", DType::F32, "not JSON"),
        ("[1, 2.5]", DType::I32, "2.5 (element 1)"),
        ("[null]", DType::F32, "null"),
        ("\"3\"", DType::F32, "\"3\""),
        ("3", DType::STRING, "double quotes"),
        ("1e39", DType::F32, "1e39"),
        ("2", DType::BOOL, "2 (element 0)"),
        (&"[".repeat(100_000), DType::F32, "not JSON"),
    ] {
        assert_refused(from_json(text, dtype), words);
    }
}

#[test]
fn numbers_change_type_only_if_they_stay_themselves() {
    assert_eq!(
        coerce(Tensor::vector(&[0.1_f64, f64::INFINITY]), DType::F32),
        Ok(Tensor::vector(&[0.1, f32::INFINITY]))
    );
    assert_eq!(
        coerce(Tensor::vector(&[-5_i64, 1 << 30]), DType::I32),
        Ok(Tensor::vector(&[-5, 1 << 30]))
    );
    assert_eq!(coerce(Tensor::vector(&[1.0_f64]), DType::I64), Ok(Tensor::vector(&[1_i64])));
    assert_eq!(coerce(Tensor::vector(&[true]), DType::F32), Ok(Tensor::vector(&[1.0_f32])));
    for (tensor, dtype, words) in [
        (Tensor::scalar(1_i64 << 31), DType::I32, "2147483648"),
        (Tensor::scalar(-1), DType::U64, "-1"),
        (Tensor::scalar(16_777_217), DType::F32, "16777217"),
        (Tensor::scalar(f32::NAN), DType::I32, "NaN"),
        (Tensor::scalar(2_f64.powi(63)), DType::I64, "9.223372036854776e18"),
        (Tensor::scalar(70_000.0_f32), DType::F16, "70000"),
        (json("1", DType::C64), DType::F32, "complex64"),
        (Tensor::scalar(1), DType::STRING, "it is int32"),
        (strings(&[b"1"]), DType::I32, "it is string"),
    ] {
        assert_refused(coerce(tensor, dtype), words);
    }
}
