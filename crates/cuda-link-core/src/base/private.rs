//! Creates folders that only the current user can access.

use std::fs::DirBuilder;
use std::io;
use std::path::Path;

/// Creates `dir` and its missing parents, with mode 0700 on Unix.
pub fn create(dir: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}

/// Returns the effective user id on Unix, and 0 elsewhere.
#[allow(unsafe_code)]
pub fn user() -> u32 {
    #[cfg(unix)]
    // SAFETY: the call takes nothing, and cannot fail.
    return unsafe { libc::geteuid() };
    #[cfg(not(unix))]
    0
}

/// Creates `dir`, or removes other users' access to the existing one. Fails if the folder, or a
/// symlink at `dir`, belongs to another user.
pub fn ensure_dir(dir: &Path) -> io::Result<()> {
    create(dir)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, PermissionsExt};
        let folder = dir.metadata()?;
        if folder.uid() != user() || dir.symlink_metadata()?.uid() != user() {
            return Err(io::Error::other("it belongs to another user"));
        }
        if folder.mode() & 0o077 != 0 {
            std::fs::set_permissions(dir, PermissionsExt::from_mode(0o700))?;
        }
    }
    Ok(())
}
