//! `logging.h`.

use std::ffi::{c_char, c_int, c_void};

use tenon_abi::Level;
use tenon_c_types::{Text, catch};

use crate::host;

unsafe extern "C" {
    static mut tenon_tf_log_sink: extern "C" fn(c_int, Text);
    fn tenon_tf_log(severity: c_int, format: *const c_char, ...);
    fn tenon_tf_vlog(verbosity: c_int, format: *const c_char, ...);
}

/// The functions by the names that plugins call. A Rust library cannot export those written in C.
pub fn exports() -> [(&'static str, *const c_void); 3] {
    // SAFETY: nothing reads it until the functions below have been given out.
    unsafe { tenon_tf_log_sink = sink };
    let (log, verbose) = (tenon_tf_log as *const c_void, tenon_tf_vlog as *const c_void);
    [("TF_Log", log), ("TF_VLog", verbose), ("TF_DVLog", verbose)]
}

/// `TF_FATAL` is a warning like the others: a plugin's message does not end the program.
extern "C" fn sink(severity: c_int, message: Text) {
    let level = match severity {
        ..0 => Level::Debug,
        0 => Level::Info,
        1.. => Level::Warning,
    };
    // There is nowhere to report that the log is gone.
    let _ = catch(|| {
        host::with(|host| {
            host.log(level, message.lossy().trim_end());
            Ok(())
        })
    });
}
