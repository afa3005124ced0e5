//! Shows how far a long compile has come, on the terminal that cargo draws on.

mod report;
#[cfg(unix)]
mod shared;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use report::Progress;
#[cfg(unix)]
pub use shared::SharedProgress;
