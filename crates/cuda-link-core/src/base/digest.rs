//! SHA-256 digests of files and values, in hexadecimal.

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{files, process};

/// Hashes large files. Build scripts are not optimised, so `sha2` is ten times slower than this
/// tool, and a toolkit's compilers take 200 MB.
const SYSTEM_TOOL: &str = "/usr/bin/sha256sum";
const LARGE_FILE: u64 = 256 << 10;
const TIMEOUT: Duration = Duration::from_secs(60);

/// Hashes the `Debug` text of a value. Another Rust version may format the value differently, which
/// only costs a rebuild.
pub fn of(value: &dyn Debug) -> String {
    of_text(&format!("{value:?}"))
}

pub fn of_text(text: &str) -> String {
    of_bytes(text.as_bytes())
}

pub fn of_bytes(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Returns the first 16 digits of [`of`], which are enough for a file name.
pub fn short(value: &dyn Debug) -> String {
    of(value)[..16].to_owned()
}

pub fn of_file(path: &Path) -> io::Result<String> {
    let mut file = files::open(path)?;
    if cfg!(unix)
        && file.metadata()?.len() > LARGE_FILE
        && let Ok(output) = process::run_ok(Command::new(SYSTEM_TOOL).arg("--").arg(path), TIMEOUT)
        && let Some(digest) = output.stdout.trim_start_matches('\\').get(..64)
    {
        return Ok(digest.to_owned());
    }
    let mut hasher = Sha256::new();
    io::copy(&mut file, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}
