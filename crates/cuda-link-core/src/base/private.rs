//! Folders that only their user can reach.

use std::fs::DirBuilder;
use std::io;
use std::path::Path;

pub fn create(dir: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}

/// The user's number, or 0 where there are none.
#[allow(unsafe_code)]
pub fn user() -> u32 {
    #[cfg(unix)]
    // SAFETY: the call takes nothing, and cannot fail.
    return unsafe { libc::geteuid() };
    #[cfg(not(unix))]
    0
}

/// Makes the folder, or makes sure that nobody else can write to the one that is there.
pub fn claim(dir: &Path) -> io::Result<()> {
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
