//! Ops that check or print values.

use tenon_abi::Registrar;

use crate::define::{FLOAT, define, unchanged};

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of;
        CheckNumerics | CheckNumericsV2 "(tensor: T) -> (output: T)"
            [FLOAT, "message: string"] stateful => unchanged;
        ToBool "(input: T) -> (output: bool)" ["T: type"] => |op| op.scalars();
        Assert "(condition: bool, data: T) -> ()"
            ["T: list(type) >= 1; summarize: int = 3"] stateful => |op| op.scalars();
        Print "(input: T, data: U) -> (output: T)"
            ["T: type; U: list(type) >= 0; message: string = ''",
             "first_n: int = -1; summarize: int = 3"] stateful => unchanged;
    }
}
