//! Keeps the place of a checkout or a toolkit out of cache keys and results.
//!
//! A relative path is the same in every checkout. Each folder of sources or headers that is named
//! by its full path becomes a *root*. A key knows a root by its position, and the compiler can be
//! told to put a short name in its place in `__FILE__`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use cuda_link_core::base::files;

use super::quoting;

pub struct PathMap {
    pub working_dir: PathBuf,
    roots: Vec<PathBuf>,
    /// The position of each root, also under its path with links resolved. Compilers report both.
    positions: BTreeMap<OsString, usize>,
}

impl PathMap {
    /// The full paths among `dirs` become roots.
    pub fn new(working_dir: &Path, dirs: &[&Path]) -> PathMap {
        // gcc and clang split `-fmacro-prefix-map` at different equals signs.
        let can_map =
            |dir: &&Path| dir.has_root() && dir.to_str().is_some_and(|text| !text.contains('='));
        let dirs = files::unique(dirs.iter().copied().filter(can_map).collect());
        // Two roots would hide how one lies in the other, which an `#include` may rely on.
        let all = BTreeSet::from_iter(dirs.iter().map(|dir| dir.as_os_str()));
        let is_outermost = |dir: &&Path| {
            dir.ancestors()
                .skip(1)
                .all(|above| !all.contains(above.as_os_str()))
        };
        let roots = Vec::from_iter(dirs.iter().copied().filter(is_outermost).map(PathBuf::from));

        let mut positions = BTreeMap::new();
        for (position, root) in roots.iter().enumerate() {
            positions.entry(root.into()).or_insert(position);
            positions
                .entry(files::real(root).into())
                .or_insert(position);
        }
        PathMap {
            working_dir: working_dir.to_owned(),
            roots,
            positions,
        }
    }

    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().map(PathBuf::as_path)
    }

    /// A path as a key spells it: `./k/a.cu`, `{0}/cuda.h` or `/usr/include/math.h`.
    pub fn to_portable(&self, path: &Path) -> String {
        if !path.has_root() {
            return Path::new(".").join(path).to_string_lossy().into_owned();
        }
        for dir in path.ancestors() {
            if let Some(position) = self.positions.get(dir.as_os_str())
                && let Ok(rest) = path.strip_prefix(dir)
            {
                return format!("{{{position}}}/{}", rest.display());
            }
        }
        path.to_string_lossy().into_owned()
    }

    /// The full path that a portable one means here.
    pub fn to_local(&self, portable: &str) -> PathBuf {
        if let Some((position, rest)) = portable
            .strip_prefix('{')
            .and_then(|text| text.split_once("}/"))
            && let Some(root) = position
                .parse()
                .ok()
                .and_then(|position: usize| self.roots.get(position))
        {
            return root.join(rest);
        }
        self.working_dir
            .join(portable.strip_prefix("./").unwrap_or(portable))
    }

    /// Each spelling of a root with its position, the shortest first.
    fn prefixes(&self) -> Vec<(String, usize)> {
        let mut prefixes = Vec::from_iter(
            self.positions
                .iter()
                .map(|(dir, &position)| (as_prefix(dir.as_ref()), position)),
        );
        prefixes.sort_by_key(|(prefix, _)| prefix.len());
        prefixes
    }

    /// The host compiler's flags that take the roots out of `__FILE__`. The last match counts.
    pub fn prefix_map_flags(&self) -> Vec<String> {
        let flag = |(prefix, position)| format!("-fmacro-prefix-map={prefix}=external-{position}/");
        self.prefixes().into_iter().map(flag).collect()
    }

    /// The host compiler's flag that makes a full path in the working folder as good as a relative
    /// one. Returns `None` if no flag can.
    pub fn working_dir_flag(&self) -> Option<String> {
        let dir = self
            .working_dir
            .to_str()
            .filter(|text| quoting::is_plain(text))?;
        // The flag of a root around the working folder would win over this one.
        let is_in_root = self
            .positions
            .keys()
            .any(|root| self.working_dir.starts_with(root));
        if self.roots.is_empty() || is_in_root {
            return None;
        }
        Some(format!("-fmacro-prefix-map={dir}/="))
    }

    /// A compiler's output, with markers in place of the roots and the working folder.
    pub fn text_to_portable(&self, text: &[u8]) -> Vec<u8> {
        let mut text = text.to_vec();
        for (prefix, position) in self.prefixes().iter().rev() {
            let name = if *prefix == as_prefix(&self.roots[*position]) {
                marker(position)
            } else {
                real_marker(*position)
            };
            text = text.replace(prefix, name);
        }
        text.replace(as_prefix(&self.working_dir), marker("."))
    }

    pub fn text_to_local(&self, text: &[u8]) -> Vec<u8> {
        if !text.contains(&0) {
            return text.to_vec();
        }
        let mut text = text.replace(marker("."), as_prefix(&self.working_dir));
        for (position, root) in self.roots.iter().enumerate() {
            text = text.replace(marker(position), as_prefix(root));
            if text.contains_str(real_marker(position)) {
                text = text.replace(real_marker(position), as_prefix(&files::real(root)));
            }
        }
        text
    }
}

/// The folder's path with a separator at its end.
fn as_prefix(dir: &Path) -> String {
    dir.join("").display().to_string()
}

fn marker(name: impl std::fmt::Display) -> String {
    format!("\0{name}\0")
}

/// Stands for a root's path with its links resolved.
fn real_marker(position: usize) -> String {
    marker(format!("real {position}"))
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    fn map(top: &str) -> PathMap {
        let dirs = ["cuda", "cuda/include", "lib"].map(|name| Path::new(top).join(name));
        let mut dirs = Vec::from_iter(dirs.iter().map(PathBuf::as_path));
        dirs.push("relative".as_ref());
        PathMap::new(&Path::new(top).join("package"), &dirs)
    }

    #[test]
    fn a_path_and_a_message_move_with_the_checkout() {
        let (here, there) = (map("/here"), map("/there"));
        for (path, moved) in [
            ("/here/cuda/include/a.h", "/there/cuda/include/a.h"),
            ("/here/lib/a.h", "/there/lib/a.h"),
            ("k/a.cu", "/there/package/k/a.cu"),
            ("/usr/include/a.h", "/usr/include/a.h"),
        ] {
            assert_eq!(
                there.to_local(&here.to_portable(path.as_ref())),
                Path::new(moved)
            );
        }
        let stored = here.text_to_portable(b"/here/lib/a.h: \xff in /here/package/a.cu");
        assert_eq!(
            there.text_to_local(&stored),
            b"/there/lib/a.h: \xff in /there/package/a.cu"
        );
    }
}
