//! Decides when a compile may start, by the jobserver's tokens and by memory.

mod budget;
mod estimates;
mod memory;
mod reservations;
mod scheduler;
mod tokens;

pub(super) use scheduler::{Demand, Scheduler};
pub use tokens::{SpareCores, spare_cores};
