//! Which variables `exec` set itself. Such a value says nothing of what the user wants, until they change it.

use std::ffi::OsStr;

use crate::base::digest;

/// The list, with a digest of each value.
pub struct Derived(String);

impl Derived {
    pub const VARIABLE: &str = "CUDA_LINK_DERIVED";

    pub fn read(value: Option<&OsStr>) -> Derived {
        Derived(value.unwrap_or_default().to_string_lossy().into_owned())
    }

    /// The value that lists these.
    pub fn write<'a>(variables: impl Iterator<Item = (&'a str, &'a OsStr)>) -> String {
        Vec::from_iter(variables.map(|(name, value)| entry(name, value))).join(",")
    }

    pub fn has(&self, name: &str, value: &OsStr) -> bool {
        self.0.contains(name) && self.0.split(',').any(|own| own == entry(name, value))
    }
}

fn entry(name: &str, value: &OsStr) -> String {
    format!("{name}:{}", &digest::of(&value)[..8])
}
