//! Lists the files of the bundle that is in the output folder already.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use cuda_link_core::base::files;

use super::checksums::CHECKSUMS;
use super::contents::files_under;
use crate::owner::BUNDLE_LIST;

/// The folder inside the output folder where a new bundle is put together.
pub(super) const STAGING_DIR: &str = ".cuda-link-partial";

/// The entries that are not part of any bundle. A new file system has `lost+found`.
const IGNORED: [&str; 4] = [BUNDLE_LIST, CHECKSUMS, STAGING_DIR, "lost+found"];

/// Returns the paths relative to `dir`. Fails if `dir` has a file that `bundle` did not write.
pub(super) fn files(dir: &Path) -> Result<Vec<PathBuf>> {
    if dir.exists() && fs::read_dir(dir).is_err() {
        bail!("{} is not a folder that can be read", dir.display());
    }
    let mut paths = files::list(dir);
    paths.retain(|path| !IGNORED.iter().any(|name| path.ends_with(name)));
    // Without a list every entry is foreign, even an empty folder.
    let list = files::read_text(&dir.join(BUNDLE_LIST));
    if list.is_ok() {
        paths = paths.iter().flat_map(|path| files_under(path)).collect();
    }
    let list = list.unwrap_or_default();
    let listed: BTreeSet<_> = list.lines().map(Path::new).collect();
    let mut names = Vec::new();
    for path in &paths {
        let name = path.strip_prefix(dir)?;
        if !listed.contains(name) {
            bail!(
                "{} holds {}, which bundle did not put there: \
                 move that away, or name another folder with --out",
                dir.display(),
                name.display()
            );
        }
        names.push(name.to_owned());
    }
    Ok(names)
}
