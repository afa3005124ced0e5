//! What the engine's caller chooses.

use std::path::PathBuf;
use std::time::Duration;

use super::cache::location::Location;

/// Template-heavy kernels can take an hour for one file.
pub const COMPILE_TIMEOUT: Duration = Duration::from_secs(4 * 3600);

/// What a result says of the folders that it was made in, through `__FILE__` or debug information.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PathsInResults {
    /// `__FILE__` has a short name in place of each folder, so a result serves every checkout. One
    /// with debug information serves only its own folders.
    Shortened,
    /// The compiler's own. A result that may hold a folder's path serves only that folder.
    Exact,
    /// Those of whichever compile first made the result. This suits sources that nobody edits.
    OfFirstCompile,
}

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
    pub paths_in_results: PathsInResults,
    /// A compiler cache such as sccache, to ask when ours misses.
    pub launcher: Option<PathBuf>,
    /// Whether to run the compiler through sccache even where that has no other machines to use.
    pub forces_launcher: bool,
    /// The bytes that all compiles on this machine may take together. By default, what is
    /// available.
    pub memory: Option<u64>,
    /// A compile waits while this many run on the machine, in any of the user's processes.
    pub max_running: usize,
    /// Whether each compile but the first takes a token from this process's jobserver.
    pub uses_jobserver: bool,
    /// How long a compiler may take to describe itself.
    pub probe_timeout: Duration,
}
