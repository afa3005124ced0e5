//! What every layer needs: findings, the target, bounded reads, child processes and text.

pub(crate) mod digest;
mod encoding;
pub(crate) mod exit;
pub(crate) mod files;
mod finding;
pub(crate) mod lock;
pub(crate) mod private;
pub(crate) mod process;
#[cfg(unix)]
mod process_tree;
mod target;
pub(crate) mod text;
pub(crate) mod watchdog;
#[cfg(windows)]
pub(crate) mod windows;

pub(crate) use encoding::Encoding;
pub(crate) use finding::{Code, Faults, Finding, Result, Severity};
pub(crate) use target::{Cpu, Os, Target};
