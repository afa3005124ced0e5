//! The real tier: the torch 2.15.0 CUDA wheel, pip's nvcc and the real tch. It needs no root and no GPU.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod builder;
mod kernels;
mod linking;
mod ports;
mod readme;
mod tooling;

/// The test crates have fixed names in one target folder, so only one test at a time may build and run them.
fn test_crates() -> std::sync::MutexGuard<'static, ()> {
    static IN_USE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    IN_USE
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
