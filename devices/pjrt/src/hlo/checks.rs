//! Errors at run time, for which StableHLO has no op.
//!
//! Where TensorFlow refuses an index or a divisor, XLA would go on with some other number. So a
//! program keeps a *fault*: the number of the first check that failed, or zero, and the integer
//! that failed it. Loops and branches pass the fault on, and the program returns it last.

use tenon_abi::{DType, Result, bail};

use super::{Program, Value};

/// What each of a program's checks says when it fails.
#[derive(Default)]
pub struct Checks(Vec<Complaint>);

enum Complaint {
    Plain(String),
    /// The words before and after the integer.
    Quoting(String, String),
}

impl Checks {
    /// Turns the verdict of a run, whose bytes `read` fetches, into its error.
    pub fn judge(&self, read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        let mut verdict = [[0; 8]; 2];
        read(verdict.as_flattened_mut())?;
        let [number, culprit] = verdict.map(i64::from_ne_bytes);
        match self.0.get((number as usize).wrapping_sub(1)) {
            None => Ok(()),
            Some(Complaint::Plain(message)) => bail!(InvalidArgument, "{message}"),
            Some(Complaint::Quoting(head, tail)) => bail!(InvalidArgument, "{head}{culprit}{tail}"),
        }
    }
}

impl Program {
    /// Fails the run if any element of `is_bad` is true.
    pub fn forbid(&self, is_bad: Value<'_>, message: String) {
        self.check(is_bad, self.scalar(DType::I64, 0.0), Complaint::Plain(message));
    }

    /// Fails the run unless every integer is in `start..end`. `what` names one in the message.
    pub fn require_within(&self, integers: Value<'_>, [start, end]: [i64; 2], what: String) {
        let integers = integers.convert(DType::I64);
        let is_bad = integers.lt(start as f64) | integers.ge(end as f64);
        let culprit = is_bad.select(integers, f64::NEG_INFINITY).largest(&integers.axes());
        let tail = format!(" is out of range: not in [{start}, {end})");
        self.check(is_bad, culprit, Complaint::Quoting(what + " ", tail));
    }

    /// How many checks have been written, in any region.
    pub fn check_count(&self) -> usize {
        self.checks.borrow().0.len()
    }

    /// The fault so far.
    pub fn fault(&self) -> [Value<'_>; 2] {
        match self.fault.get() {
            Some(numbers) => numbers.map(|number| self.value(number)),
            None => [self.scalar(DType::I64, 0.0); 2],
        }
    }

    /// Goes on from the fault that a region received, or that its op returned.
    pub fn set_fault(&self, fault: [Value<'_>; 2]) {
        self.fault.set(Some(fault.map(|value| value.number)));
    }

    pub(super) fn verdict(&self) -> Option<Value<'_>> {
        (self.check_count() > 0).then(|| Value::stack(&self.fault(), 0))
    }

    fn check(&self, is_bad: Value<'_>, culprit: Value<'_>, complaint: Complaint) {
        self.checks.borrow_mut().0.push(complaint);
        let [number, earlier] = self.fault();
        let is_first = is_bad.largest(&is_bad.axes()) & number.eq(0.0);
        let own = self.check_count() as f64;
        self.set_fault([number.unless(is_first, own), earlier.unless(is_first, culprit)]);
    }
}
