//! Works out which files each platform's dynamic loader would load, without running it.

mod closure;
pub mod first_use;
mod order;
pub mod provider;
mod resolve;
mod system;

pub use closure::{Closure, Loaded, Missing, Route};
pub use provider::Provider;
pub use resolve::Loader;
pub use system::System;
