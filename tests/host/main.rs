//! The part of the quick tier that runs on every platform, with its own linker, loader and processes.

#[path = "../support/mod.rs"]
mod support;

mod dependent;
#[cfg(windows)]
mod machine;
#[cfg(windows)]
mod windows_exec;
#[cfg(windows)]
mod windows_kernels;
