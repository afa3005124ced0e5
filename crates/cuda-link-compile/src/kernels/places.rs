//! Keeps a checkout's place out of compiler commands, cache keys and results.
//!
//! The compiler runs in the package's folder, and gets relative paths for what is inside it. Every other folder of
//! sources or headers is a root, which keys know by its position and `__FILE__` by a short name.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cuda_link_core::base::files;
use cuda_link_core::context::Machine;
use cuda_link_core::package::contents::is_foreign_folder;

use super::toolchain::quoting;

struct Root {
    dir: PathBuf,
    /// With links resolved, as a compiler may report it.
    real: PathBuf,
}

pub struct Places {
    pub package: PathBuf,
    out_dir: PathBuf,
    roots: Vec<Root>,
    /// The position of the root that has this spelling.
    spellings: BTreeMap<OsString, usize>,
    /// Results hold full paths whatever we pass, as debug information does, and serve this checkout alone.
    pub is_pinned: bool,
}

impl Places {
    pub fn new(machine: &Machine, is_pinned: bool) -> Places {
        let out_dir = machine.out_dir().map(Path::to_owned).unwrap_or_default();
        Places {
            package: machine.package_dir.clone(),
            out_dir,
            roots: Vec::new(),
            spellings: BTreeMap::new(),
            is_pinned,
        }
    }

    /// Only for a compiler that takes `-fmacro-prefix-map`. Any other folder outside the package is known by its path.
    pub fn set_roots(&mut self, folders: &[&Path]) {
        // gcc and clang split that option at different equals signs.
        let is_mappable =
            |dir: &Path| !self.is_pinned && dir.to_str().is_some_and(|text| !text.contains('='));
        let outside: Vec<_> = folders
            .iter()
            .filter(|dir| is_mappable(dir) && self.within_package(dir).is_none())
            .collect();
        // Two roots would hide how one lies in the other, which an `#include` may rely on.
        let all = BTreeSet::from_iter(outside.iter().map(|dir| dir.as_os_str()));
        let is_outermost = |dir: &Path| {
            dir.ancestors()
                .skip(1)
                .all(|above| !all.contains(above.as_os_str()))
        };
        let root = |dir: &Path| Root {
            dir: dir.to_owned(),
            real: files::real(dir),
        };
        self.roots = outside
            .iter()
            .filter(|dir| is_outermost(dir))
            .map(|dir| root(dir))
            .collect();
        for (index, Root { dir, real }) in self.roots.iter().enumerate() {
            self.spellings.entry(dir.into()).or_insert(index);
            self.spellings.entry(real.into()).or_insert(index);
        }
    }

    pub fn within_package<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let within = path.strip_prefix(&self.package).ok()?;
        let is_foreign = path
            .ancestors()
            .take_while(|dir| *dir != self.package)
            .any(is_foreign_folder);
        (!is_foreign && !path.starts_with(&self.out_dir)).then_some(within)
    }

    /// A full path as the compiler gets it.
    pub fn argument(&self, path: &Path) -> PathBuf {
        match self.within_package(path).filter(|_| !self.is_pinned) {
            Some(within) if within.to_string_lossy().starts_with(char::is_alphanumeric) => {
                within.to_owned()
            }
            // It must not be empty, or read as an option.
            Some(within) => Path::new(".").join(within),
            None => path.to_owned(),
        }
    }

    /// A path that the compiler gets or reports, as a key spells it: `./k/a.cu`, `{0}/cuda.h` or `/usr/include/math.h`.
    pub fn portable(&self, path: &Path) -> String {
        if !path.has_root() {
            return Path::new(".").join(path).to_string_lossy().into_owned();
        }
        let within = |dir: &Path| {
            Some((
                self.spellings.get(dir.as_os_str())?,
                path.strip_prefix(dir).ok()?,
            ))
        };
        match path.ancestors().find_map(within) {
            Some((index, rest)) => format!("{{{index}}}/{}", rest.display()),
            None => path.to_string_lossy().into_owned(),
        }
    }

    /// The file that a portable path means in this checkout.
    pub fn resolve(&self, portable: &str) -> PathBuf {
        let in_root = || {
            let (index, rest) = portable.strip_prefix('{')?.split_once("}/")?;
            Some(self.roots.get(index.parse::<usize>().ok()?)?.dir.join(rest))
        };
        in_root().unwrap_or_else(|| {
            self.package
                .join(portable.strip_prefix("./").unwrap_or(portable))
        })
    }

    /// Each root's spellings with their positions, so that an inner root comes after the one around it.
    fn prefixes(&self) -> Vec<(String, usize)> {
        let spellings = self
            .roots
            .iter()
            .enumerate()
            .flat_map(|(index, root)| [(&root.dir, index), (&root.real, index)]);
        let mut prefixes: Vec<_> = spellings
            .map(|(dir, index)| (dir.join("").display().to_string(), index))
            .collect();
        prefixes.sort_by_key(|(prefix, _)| prefix.len());
        files::unique(prefixes)
    }

    /// The host compiler's options that take the roots out of `__FILE__`. The last that matches counts.
    pub fn prefix_maps(&self) -> Vec<String> {
        self.prefixes()
            .iter()
            .map(|(prefix, index)| format!("-fmacro-prefix-map={prefix}=external-{index}/"))
            .collect()
    }

    /// nvcc's arguments that make a full path in the package as good as a relative one, if there are such.
    pub fn package_map(&self) -> Option<Vec<String>> {
        let package = self
            .package
            .to_str()
            .filter(|text| quoting::is_plain(text))?;
        let map = format!("-Xcompiler=-fmacro-prefix-map={package}/=");
        // The map of a root around the package would win over this one.
        let is_apart = self
            .prefixes()
            .iter()
            .all(|(prefix, _)| !self.package.starts_with(prefix));
        if self.is_pinned {
            Some(Vec::new())
        } else {
            (!self.roots.is_empty() && is_apart).then(|| vec![map])
        }
    }

    /// A compiler's messages, fit to be shown in another checkout.
    pub fn hide(&self, text: &str) -> String {
        let hide = |text: String, (prefix, index): &(String, usize)| {
            text.replace(prefix, &format!("\0{index}\0"))
        };
        self.prefixes()
            .iter()
            .rev()
            .fold(text.to_owned(), hide)
            .replace(&*self.package.join("").to_string_lossy(), "")
    }

    pub fn reveal(&self, text: &str) -> String {
        // Every other piece is a root's position.
        let mut revealed = String::new();
        for (position, piece) in text.split('\0').enumerate() {
            match piece
                .parse()
                .ok()
                .and_then(|index: usize| self.roots.get(index))
            {
                Some(root) if position % 2 == 1 => revealed += &root.dir.join("").to_string_lossy(),
                _ => revealed += piece,
            }
        }
        revealed
    }
}
