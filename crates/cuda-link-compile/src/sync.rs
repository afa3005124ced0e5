//! Locks a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning. A panic on another thread is reported there, and must not hide its cause.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
