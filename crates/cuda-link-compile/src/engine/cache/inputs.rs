//! All that an engine's compiles have looked at, for a caller that has to know when to run again.

use std::collections::{BTreeMap, BTreeSet};

use cuda_link_core::base::files;

use super::scope::Scope;
use super::snapshot::FileSnapshot;

/// The paths are full ones. They are kept as text, which is much faster to compare.
#[derive(Default)]
pub struct Inputs {
    /// The programs and data files that make up the compilers.
    pub compiler_parts: BTreeSet<String>,
    /// The files that were read, with their digests.
    pub files: BTreeMap<String, String>,
    /// The user's paths that were looked at, and whether each has a file.
    pub user_paths: BTreeMap<String, bool>,
    /// The user's folders on the include path.
    pub user_include_dirs: BTreeSet<String>,
    /// The folders of the toolkit, libtorch and the system in which something was sought.
    pub installed_dirs: BTreeSet<String>,
    /// The first components of the names that were sought on the include path, in lower case.
    pub sought_entries: BTreeSet<String>,
}

impl Inputs {
    pub(super) fn add_scope(&mut self, scope: &Scope) {
        let parts = scope.compiler.info.parts.iter();
        self.compiler_parts
            .extend(parts.map(|part| part.display().to_string()));
        for dir in scope.include_dirs.iter().map(|dir| scope.full_path(dir)) {
            let list = if scope.is_installed(&dir) {
                &mut self.installed_dirs
            } else {
                &mut self.user_include_dirs
            };
            list.insert(dir.display().to_string());
        }
    }

    /// What a later snapshot says replaces what an earlier one said.
    pub(super) fn add_snapshot(&mut self, snapshot: &FileSnapshot<'_>) {
        for (path, state) in snapshot.files() {
            let text = path.to_string_lossy().into_owned();
            if let Some(digest) = &state.digest {
                self.files.insert(text.clone(), digest.clone());
            }
            if state.is_installed {
                self.installed_dirs
                    .insert(files::parent(path).to_string_lossy().into_owned());
            } else {
                self.user_paths.insert(text, state.identity.is_some());
            }
        }
        self.sought_entries
            .extend(snapshot.sought_entries.iter().cloned());
    }
}
