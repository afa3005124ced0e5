//! What the engine's caller chooses.

use std::path::PathBuf;
use std::time::Duration;

use super::cache::Location;

pub struct Policy {
    /// The shared cache, which [`Location::prepare`] has made. `None` turns it off.
    pub cache: Option<Location>,
    /// A folder for the engine's own files. It should be on the same file system as the outputs.
    pub work_dir: PathBuf,
    /// The folder to compile in if the compiler can use neither that one nor the temporary folder.
    pub fallback_temp_dir: Option<PathBuf>,
    /// Whether to write a stamp beside each output, so that it stays valid without the shared
    /// cache.
    pub writes_stamps: bool,
    /// Folders of headers that nobody edits, besides the toolkit's and the system's.
    pub installed_dirs: Vec<PathBuf>,
    /// A compiler cache such as sccache, to ask when ours misses.
    pub launcher: Option<PathBuf>,
    /// Whether to run the compiler through sccache even where that has no other machines to use.
    pub forces_launcher: bool,
    /// The bytes that all compiles on this machine may take together. By default, what is
    /// available.
    pub memory: Option<u64>,
    /// Whether each compile but the first takes a token from this process's jobserver.
    pub uses_jobserver: bool,
    /// How long a compiler may take to describe itself.
    pub probe_timeout: Duration,
    pub compile_timeout: Duration,
}
