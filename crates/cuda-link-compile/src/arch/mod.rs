//! GPU architectures: how they are spelled, and which ones to compile for.

mod choice;
mod spelling;

pub use choice::{Chosen, Entry, Selector, Stated, default_set, for_other_tools};
pub use spelling::{Arch, GpuCode, Item, dotted, parse, split};
