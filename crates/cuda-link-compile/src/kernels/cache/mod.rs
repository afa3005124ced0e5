//! Knows which objects need no compile, in this target folder and in the user's shared cache.
//!
//! A result's *description* lists all that it was made from, each with its state. A result is used only if its
//! description is still true. docs/cache.md has the whole scheme.

pub mod depfile;
mod digests;
pub mod includes;
pub mod ledger;
pub mod location;
mod receipt;
mod results;
mod scope;
mod store;
mod view;
pub mod watchlist;

pub use receipt::{Cost, Notes};
pub(super) use results::{Attempt, Begun, Cache, Kept, Lookup, Slot};
pub(super) use scope::Scope;
