//! Knows which objects need no compile, in this target folder and in the user's shared cache.
//!
//! A result's *description* lists all that it was made from, each with its state. A result is used only if its
//! description is still true. docs/cache.md has the whole scheme.

pub(crate) mod depfile;
mod digests;
pub(crate) mod includes;
pub(crate) mod ledger;
pub(crate) mod location;
mod receipt;
mod results;
mod scope;
mod store;
mod view;
pub(crate) mod watchlist;

pub(crate) use receipt::{Cost, Notes};
pub(super) use results::{Attempt, Begun, Cache, Kept, Lookup, Slot};
pub(super) use scope::Scope;
