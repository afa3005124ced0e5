//! Where nvcc.exe can keep its temporary files.

use std::path::{Path, PathBuf};

use crate::base::Os;

/// The variables that name the folder on Windows.
pub(crate) const VARIABLES: [&str; 2] = ["TMP", "TEMP"];

/// nvcc.exe has cmd.exe write there, and leaves the path unquoted. With `C:\Users\A B` it fails, and empties `C:\Users\A`.
pub(crate) fn suits(host: Os, dir: &Path) -> bool {
    host != Os::Windows || !dir.to_string_lossy().contains([' ', '&', '^', ',', ';', '=', '%'])
}

/// Windows' own, which has no user's name in its path, and in which every user may make a folder.
pub(crate) fn of_windows(host: Os) -> Option<PathBuf> {
    std::env::var_os("SystemRoot").filter(|_| host == Os::Windows).map(|root| Path::new(&root).join("Temp"))
}
