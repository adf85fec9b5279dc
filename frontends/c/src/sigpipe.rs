//! Keeps a peer that hangs up from ending the host program.
//!
//! The network libraries take it that `SIGPIPE` is ignored, as it is in a Rust program. In a C
//! program it is fatal.

use std::ffi::c_int;
use std::{mem, ptr};

/// Handles the signal, unless the program has chosen what to do with it.
pub fn survive() {
    // SAFETY: zeros are a valid `sigaction`, and the handler calls only what a handler may.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        let is_known = libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action) == 0;
        if is_known && action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = handle as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(libc::SIGPIPE, &action, ptr::null_mut());
        }
    }
}

/// A program whose own output has lost its reader still ends, as in `program | head`.
extern "C" fn handle(signal: c_int) {
    let mut outputs = [1, 2].map(|fd| libc::pollfd { fd, events: 0, revents: 0 });
    // SAFETY: the array has two entries, and all three functions may be called in a handler.
    unsafe {
        libc::poll(outputs.as_mut_ptr(), 2, 0);
        if outputs.iter().any(|output| output.revents & (libc::POLLERR | libc::POLLHUP) != 0) {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}
