//! Ops that check or print values.

use tenon_abi::Op;

use crate::rules::Rules;

pub fn ops() -> Vec<Op> {
    let check_numerics = |name| {
        Op::new(&format!("{name}(tensor: T) -> (output: T)"))
            .attrs("T: {bfloat16, half, float, double}; message: string")
            .stateful()
            .unchanged()
    };
    vec![
        check_numerics("CheckNumerics"),
        check_numerics("CheckNumericsV2"),
        Op::new("Assert(condition: bool, data: T) -> ()")
            .attrs("T: list(type) >= 1; summarize: int = 3")
            .stateful(),
        Op::new("Print(input: T, data: U) -> (output: T)")
            .attrs("T: type; U: list(type) >= 0")
            .attrs("message: string = ''; first_n: int = -1; summarize: int = 3")
            .stateful()
            .unchanged(),
    ]
}
