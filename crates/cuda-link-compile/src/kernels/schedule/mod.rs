//! Decides when a compile may start, by cargo's job tokens and by memory, and shows how far the work has come.

pub mod board;
pub mod budget;
mod estimates;
mod limits;
pub mod memory;
mod pool;
mod progress;
mod scheduler;
#[cfg(unix)]
mod terminal;
#[cfg(windows)]
mod windows_terminal;

pub(super) use estimates::Estimates;
pub(super) use limits::Limits;
pub(super) use progress::Progress;
pub(super) use scheduler::{Demand, Scheduler};
