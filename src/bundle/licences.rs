//! The licence files of the package that a library came in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::folder::files_under;
use crate::context::{Context, PROBE_TIMEOUT};
use crate::{files, process};

/// Each is a name in the bundle's `licenses` folder, and the file to copy there.
type Licences = Vec<(PathBuf, PathBuf)>;

pub(super) struct Finder<'a> {
    context: &'a Context,
    /// The file lists of installed packages, read once.
    lists: HashMap<PathBuf, String>,
}

fn is_licence(path: &Path) -> bool {
    let name = files::name(path).to_ascii_lowercase();
    ["licen", "copying", "copyright", "notice", "eula"].iter().any(|word| name.contains(word))
}

/// The licence files and folders directly in `dir`, under the name `package`.
fn within(package: &str, dir: &Path) -> Licences {
    let entries = files::list(dir).into_iter().filter(|entry| is_licence(entry));
    let found = entries
        .flat_map(|entry| if entry.is_dir() { files_under(&entry) } else { vec![entry] })
        .filter(|path| path.is_file());
    let name = |path: &Path| {
        path.strip_prefix(dir.join("licenses"))
            .or(path.strip_prefix(dir))
            .map(|rest| Path::new(package).join(rest))
            .ok()
    };
    found.filter_map(|path| Some((name(&path)?, path))).collect()
}

impl<'a> Finder<'a> {
    pub fn new(context: &'a Context) -> Finder<'a> {
        Finder { context, lists: HashMap::new() }
    }

    pub fn for_library(&mut self, library: &Path) -> Licences {
        let beside = || {
            let roots = library.ancestors().skip(1).take(3).filter(|dir| dir.parent().is_some());
            roots.map(|root| within(&files::name(root), root)).find(|found| !found.is_empty())
        };
        let found =
            self.in_wheel(library).or_else(|| self.in_conda(&files::real(library))).or_else(|| self.in_debian(library));
        found.filter(|found| !found.is_empty()).or_else(beside).unwrap_or_default()
    }

    /// The list under `root` that matches `pattern` and names `library`.
    fn owner(&mut self, root: &Path, pattern: &str, library: &Path) -> Option<(PathBuf, &str)> {
        let relative = library.strip_prefix(root).ok()?.to_string_lossy().replace('\\', "/");
        let mut names_it = |list: &PathBuf| {
            self.lists
                .entry(list.clone())
                .or_insert_with(|| files::read_text(list).unwrap_or_default())
                .contains(&relative)
        };
        let list = files::matching(root, pattern).into_iter().find(&mut names_it)?;
        self.lists.get(&list).map(|text| (list.clone(), text.as_str()))
    }

    fn in_wheel(&mut self, library: &Path) -> Option<Licences> {
        let site = library.ancestors().find(|dir| dir.ends_with("site-packages") || dir.ends_with("dist-packages"))?;
        let (record, _) = self.owner(site, "*.dist-info/RECORD", library)?;
        let info = files::parent(&record);
        Some(within(files::name(info).trim_end_matches(".dist-info"), info))
    }

    fn in_conda(&mut self, library: &Path) -> Option<Licences> {
        let prefix = library.ancestors().find(|dir| dir.join("conda-meta").is_dir())?;
        let (record, text) = self.owner(prefix, "conda-meta/*.json", library)?;
        let package: serde_json::Value = serde_json::from_str(text).ok()?;
        let unpacked = package["extracted_package_dir"].as_str().or(package["link"]["source"].as_str())?;
        Some(within(&files::name(&record.with_extension("")), &Path::new(unpacked).join("info")))
    }

    fn in_debian(&self, library: &Path) -> Option<Licences> {
        let dpkg = self.context.program("dpkg-query")?;
        let ask =
            |path: &Path| process::run_ok(self.context.command(&dpkg).arg("--search").arg(path), PROBE_TIMEOUT).ok();
        // Packages list a file under /lib or /usr/lib, which are one folder.
        let real = files::real(library);
        let answer = ask(&real).or_else(|| ask(&Path::new("/").join(real.strip_prefix("/usr").ok()?)))?;
        let package = answer.stdout.split(':').next()?;
        Some(within(package, &Path::new("/usr/share/doc").join(package)))
    }
}
