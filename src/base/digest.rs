//! Names for contents and values. BLAKE3's core is assembly, so it is quick in an unoptimised build script too.

use std::fmt::Debug;
use std::io;
use std::path::Path;

use super::files;

/// The digest of a value as `Debug` spells it, which keeps its parts apart. Another Rust may spell it
/// differently, which only costs a rebuild.
pub(crate) fn of(value: &dyn Debug) -> String {
    blake3::hash(format!("{value:?}").as_bytes()).to_string()
}

/// Enough of a digest to keep file names apart.
pub(crate) fn short(value: &dyn Debug) -> String {
    of(value)[..16].to_owned()
}

pub(crate) fn of_file(path: &Path) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(files::open(path)?)?.finalize().to_string())
}
