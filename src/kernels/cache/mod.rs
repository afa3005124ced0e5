//! Knows which objects need no compile.

pub(crate) mod depfile;
mod objects;

pub(super) use objects::Cache;
