//! Which paths the compilers can open.

use std::path::Path;

use cuda_link_core::base::{Code, Finding, Os, Result};

use super::quoting;

/// The longest path that nvcc.exe and Microsoft's tools open.
const MAX_PATH: usize = 259;
/// The longest name that we give a file, with its separator.
const MAX_NAME: usize = 64;

fn length(path: &Path) -> usize {
    path.to_string_lossy().encode_utf16().count()
}

/// Whether the compilers can reach our files in this folder by their full paths.
pub(super) fn is_reachable(host: Os, dir: &Path) -> bool {
    if !quoting::is_shell_safe(host, dir) {
        return false;
    }
    host != Os::Windows
        || (length(dir) + MAX_NAME <= MAX_PATH
            && quoting::require_passable(&dir.to_string_lossy()).is_ok())
}

/// Refuses a source that Windows' tools cannot open.
pub(super) fn require_reachable(source: &Path) -> Result<()> {
    if length(source) > MAX_PATH {
        let what = format!("{} is too long a path for the compiler", source.display());
        return Err(Finding::fault(Code::BadPath, what)
            .why(format!("it has {} characters, and the limit is {MAX_PATH}", length(source)))
            .fix("move it or the package to a shorter path, or give a folder above it a drive letter with `subst`"));
    }
    quoting::require_passable(&source.to_string_lossy()).map_err(|fault| Finding {
        code: Code::BadPath,
        ..fault
    })
}
