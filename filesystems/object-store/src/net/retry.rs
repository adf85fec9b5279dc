use std::time::{Duration, Instant};

use tenon_abi::{Result, Status};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A host that cannot be reached at all is more often a typing error than an outage.
const UNREACHABLE_DEADLINE: Duration = Duration::from_secs(3);

/// The outcome of one try.
pub type Attempt<T> = std::result::Result<T, Failure>;

/// Why a try failed, which decides whether there is another.
#[derive(Debug)]
pub enum Failure {
    /// Trying again would give the same answer.
    Final(Status),
    /// The trouble may pass. The server may have said how long to wait.
    Transient(Status, Duration),
    /// No connection could be made.
    Unreachable(Status),
}

impl Failure {
    /// A failure that is worth another try.
    pub fn transient(status: Status) -> Self {
        Self::Transient(status, Duration::ZERO)
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self::Final(status)
    }
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        let (Failure::Final(status) | Failure::Transient(status, _) | Failure::Unreachable(status)) =
            failure;
        status
    }
}

/// Repeats `attempt` with exponential backoff and jitter, for `deadline` after its first failure.
pub(super) fn retry<T>(deadline: Duration, attempt: &mut dyn FnMut() -> Attempt<T>) -> Result<T> {
    let mut first_failure = None;
    let mut backoff = FIRST_PAUSE;
    let mut tries = 0;
    loop {
        tries += 1;
        let (status, asked, deadline) = match attempt() {
            Ok(value) => return Ok(value),
            Err(Failure::Final(status)) => return Err(status),
            Err(Failure::Transient(status, asked)) => (status, asked, deadline),
            Err(Failure::Unreachable(status)) => {
                (status, Duration::ZERO, deadline.min(UNREACHABLE_DEADLINE))
            }
        };
        let pause = backoff.mul_f64(0.5 + fastrand::f64() / 2.0).max(asked);
        if first_failure.get_or_insert_with(Instant::now).elapsed() + pause > deadline {
            let message = format!("{} (gave up after try {tries})", status.message());
            return Err(Status::new(status.code(), message));
        }
        std::thread::sleep(pause);
        backoff = LONGEST_PAUSE.min(backoff * 2);
    }
}
