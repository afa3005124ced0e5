//! File-system helpers.

mod access;
mod paths;
mod times;

use std::collections::HashSet;
use std::hash::Hash;

pub(crate) use access::copy_if_changed;
pub use access::{is_program, open, read_in, read_text, rename, retry_while_locked, write};
pub(crate) use paths::{find_in, has_match, matching_any};
pub use paths::{list, matching, name, parent, real, same, tidy};
pub(crate) use times::newest_time;
pub use times::{Identity, identity, long_ago, modified, stamp};

/// Removes duplicates, and keeps the first of each in its place.
pub fn unique<T: Clone + Eq + Hash>(mut items: Vec<T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items
}
