//! What each platform's loader would do.

mod closure;
pub(crate) mod first_use;
mod order;
pub(crate) mod provider;
mod resolve;
mod system;

pub(crate) use closure::{Closure, Loaded, Missing, Route};
pub(crate) use provider::Provider;
pub(crate) use resolve::Loader;
pub(crate) use system::System;
