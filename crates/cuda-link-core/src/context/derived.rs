//! Tells the variables that `cargo cuda-link exec` set from those that the user set.
//!
//! `exec` lists its variables in `CUDA_LINK_DERIVED`, each with a digest of its value. A variable
//! that the user changes afterwards no longer matches its entry.

use std::ffi::OsStr;

use crate::base::digest;

/// The value of [`Derived::VARIABLE`]: `NAME:DIGEST` entries, separated by commas.
pub struct Derived(String);

impl Derived {
    pub const VARIABLE: &str = "CUDA_LINK_DERIVED";

    pub fn read(value: Option<&OsStr>) -> Derived {
        Derived(value.unwrap_or_default().to_string_lossy().into_owned())
    }

    /// Returns the value that lists these variables.
    pub fn write<'a>(variables: impl Iterator<Item = (&'a str, &'a OsStr)>) -> String {
        Vec::from_iter(variables.map(|(name, value)| entry(name, value))).join(",")
    }

    /// Whether `exec` set the variable `name` to `value`.
    pub fn has(&self, name: &str, value: &OsStr) -> bool {
        self.0.contains(name) && self.0.split(',').any(|item| item == entry(name, value))
    }
}

fn entry(name: &str, value: &OsStr) -> String {
    format!("{name}:{}", &digest::of(&value)[..8])
}
