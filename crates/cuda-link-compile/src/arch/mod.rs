//! GPU architectures: how they are spelled, what runs where, and which ones to compile for.

mod choice;
pub mod gencode;
mod local_gpus;
mod other_tools;
pub mod releases;
pub mod rules;
mod spelling;

pub use choice::{Chosen, Entry, Selector, Stated, default_set};
pub use local_gpus::{DEFAULT_TOOLKIT, LocalGpus};
pub use other_tools::{ForOtherTools, for_other_tools};
pub use spelling::{Arch, GpuCode, Item, dotted, parse, split};
