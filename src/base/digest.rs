//! SHA-256 names for contents and values.

use std::fmt::Debug;
use std::io;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::files;

/// The digest of a value as `Debug` spells it, which keeps its parts apart. Another Rust may spell it
/// differently, which only costs a rebuild.
pub(crate) fn of(value: &dyn Debug) -> String {
    format!("{:x}", Sha256::digest(format!("{value:?}")))
}

/// Enough of a digest to keep file names apart.
pub(crate) fn short(value: &dyn Debug) -> String {
    of(value)[..16].to_owned()
}

pub(crate) fn of_file(path: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut files::open(path)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}
