//! Runs tasks when the process exits, for decisions that depend on every call of a build script.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

type Task = Box<dyn FnOnce() + Send>;

fn tasks() -> MutexGuard<'static, Vec<Task>> {
    static TASKS: Mutex<Vec<Task>> = Mutex::new(Vec::new());
    TASKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `task` when the process exits with success. Only glibc passes the exit status to a handler,
/// so on other systems `task` runs at any exit.
pub fn on_success(task: impl FnOnce() + Send + 'static) {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(register);
    tasks().push(Box::new(task));
}

extern "C" fn run_tasks(status: c_int, _: *mut c_void) {
    // A task may add another, so the lock is not held while it runs.
    let next = || tasks().pop();
    while status == 0
        && let Some(task) = next()
    {
        task();
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn register() {
    unsafe extern "C" {
        safe fn on_exit(
            function: extern "C" fn(c_int, *mut c_void),
            argument: *mut c_void,
        ) -> c_int;
    }
    on_exit(run_tasks, std::ptr::null_mut());
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
#[allow(unsafe_code)]
fn register() {
    unsafe extern "C" {
        safe fn atexit(function: extern "C" fn()) -> c_int;
    }
    extern "C" fn assume_success() {
        run_tasks(0, std::ptr::null_mut());
    }
    atexit(assume_success);
}
