//! What every layer needs: findings, the target, files, child processes, digests and text.

pub mod digest;
mod encoding;
pub mod exit;
pub mod files;
mod finding;
pub mod lock;
pub mod private;
pub mod process;
#[cfg(unix)]
mod process_tree;
mod target;
pub mod text;
pub mod watchdog;
#[cfg(windows)]
pub mod windows;

pub use encoding::Encoding;
pub use finding::{Code, Faults, Finding, Result, Severity};
pub use target::{Cpu, Os, Target};
