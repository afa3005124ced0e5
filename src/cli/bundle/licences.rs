//! The licence files of the package that a library came in. Nothing outside that package is ever taken.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use super::folder::files_under;
use crate::base::{files, process};
use crate::context::{Machine, PROBE_TIMEOUT, Tools};

const WORDS: [&str; 6] = ["license", "licence", "copying", "copyright", "notice", "eula"];
/// One of these marks the top of an unpacked archive that no package manager knows.
const ARCHIVE_MARKS: [&str; 4] = ["include/torch", "include/cuda_runtime.h", "include/cudnn.h", "include/nccl.h"];
const ARCHIVE_LIBRARY_FOLDERS: [&str; 5] = ["lib", "lib64", "bin", "bin/x64", "targets/*/lib"];
/// Many packages share these, so a licence there may be anybody's.
const SHARED_PREFIXES: [&str; 3] = ["usr", "usr/local", ".local"];

pub(super) struct Licence {
    /// Its path in the bundle's `licenses` folder.
    pub name: PathBuf,
    pub source: PathBuf,
}

pub(super) struct Finder<'a> {
    machine: &'a Machine,
    tools: &'a Tools,
    /// The file lists of installed packages, read once.
    lists: HashMap<PathBuf, String>,
}

/// The licence files and folders in `dir`, which a package manager made for `package` alone.
fn in_metadata(package: &str, dir: &Path) -> Vec<Licence> {
    let is_licence = |entry: &PathBuf| WORDS.iter().any(|word| files::name(entry).to_ascii_lowercase().contains(word));
    let mut licences = Vec::new();
    for source in files::list(dir).into_iter().filter(is_licence).flat_map(|entry| files_under(&entry)) {
        let within = source.strip_prefix(dir.join("licenses")).or(source.strip_prefix(dir));
        // A link may lead out of the package.
        let is_inside = source.is_file() && files::real(&source).starts_with(files::real(dir));
        if let Some(within) = within.ok().filter(|_| is_inside) {
            licences.push(Licence { name: Path::new(package).join(within), source });
        }
    }
    licences
}

/// `LICENSE`, `EULA.txt` or `LICENSE-MIT.md`. A user may keep other files in an unpacked archive.
fn has_plain_licence_name(path: &Path) -> bool {
    let name = files::name(path).to_ascii_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, "txt"));
    ["txt", "md", "rst"].contains(&extension) && WORDS.contains(&stem.split('-').next().unwrap_or(stem))
}

impl<'a> Finder<'a> {
    pub fn new(machine: &'a Machine, tools: &'a Tools) -> Finder<'a> {
        Finder { machine, tools, lists: HashMap::new() }
    }

    pub fn for_library(&mut self, library: &Path) -> Vec<Licence> {
        let real = files::real(library);
        let in_wheel = self.in_wheel(library).or_else(|| self.in_wheel(&real));
        let managed = in_wheel.or_else(|| self.in_conda(&real)).or_else(|| self.in_debian(&real));
        managed.or_else(|| self.in_archive(&real)).unwrap_or_default()
    }

    /// The list under `root` that matches `pattern` and has `library` as one of its entries, and its text.
    fn owner(&mut self, root: &Path, pattern: &str, library: &Path) -> Option<(PathBuf, &str)> {
        let relative = library.strip_prefix(root).ok()?.to_string_lossy().replace('\\', "/");
        let list = files::matching(root, pattern).into_iter().find(|list| {
            let text = self.lists.entry(list.clone()).or_insert_with(|| files::read_text(list).unwrap_or_default());
            text.contains(&relative) && text.split(['\n', ',', '"']).any(|entry| entry == relative)
        })?;
        self.lists.get(&list).map(|text| (list.clone(), text.as_str()))
    }

    fn in_wheel(&mut self, library: &Path) -> Option<Vec<Licence>> {
        // `pip install --target` makes a folder of any name.
        let record_in = |site| self.owner(site, "*.dist-info/RECORD", library).map(|(record, _)| record);
        let record = library.ancestors().skip(1).take(5).find_map(record_in)?;
        let info = files::parent(&record);
        let (site, package) = (files::parent(info), files::name(&info.with_extension("")));
        let mut licences = in_metadata(&package, info);
        if licences.is_empty() {
            // Some wheels keep theirs among their files.
            for entry in self.lists[&record].lines().filter_map(|line| line.split(',').next()).map(Path::new) {
                let source = site.join(entry);
                let is_below = entry.components().all(|part| matches!(part, Component::Normal(_)));
                if is_below && has_plain_licence_name(entry) && source.is_file() && !source.is_symlink() {
                    licences.push(Licence { name: Path::new(&package).join(entry), source });
                }
            }
        }
        Some(licences)
    }

    fn in_conda(&mut self, library: &Path) -> Option<Vec<Licence>> {
        let prefix = library.ancestors().find(|dir| dir.join("conda-meta").is_dir())?;
        let (record, text) = self.owner(prefix, "conda-meta/*.json", library)?;
        let package: serde_json::Value = serde_json::from_str(text).ok()?;
        let unpacked = package["extracted_package_dir"].as_str().or(package["link"]["source"].as_str())?;
        Some(in_metadata(&files::name(&record.with_extension("")), &Path::new(unpacked).join("info")))
    }

    fn in_debian(&self, library: &Path) -> Option<Vec<Licence>> {
        let dpkg = self.tools.program("dpkg-query")?;
        let ask =
            |path: &Path| process::run_ok(self.tools.command(&dpkg).arg("--search").arg(path), PROBE_TIMEOUT).ok();
        // Packages list a file under /lib or /usr/lib, which are one folder.
        let answer = ask(library).or_else(|| ask(&Path::new("/").join(library.strip_prefix("/usr").ok()?)))?;
        let package = answer.stdout.split(':').next()?;
        Some(in_metadata(package, &Path::new("/usr/share/doc").join(package))).filter(|found| !found.is_empty())
    }

    fn in_archive(&self, library: &Path) -> Option<Vec<Licence>> {
        let folder = files::parent(library);
        let is_top = |root: &&Path| {
            let mut library_folders = ARCHIVE_LIBRARY_FOLDERS.iter().flat_map(|pattern| files::matching(root, pattern));
            ARCHIVE_MARKS.iter().any(|mark| root.join(mark).exists()) && library_folders.any(|own| own == folder)
        };
        // A toolkit's `targets/<cpu>` looks like a top too, so the outermost counts.
        let root = folder.ancestors().take(4).filter(is_top).last()?;
        let is_home = self.machine.home.as_ref().is_some_and(|home| files::same(home, root));
        if is_home || SHARED_PREFIXES.iter().any(|prefix| root.ends_with(prefix)) {
            return None;
        }
        let is_licence = |path: &PathBuf| has_plain_licence_name(path) && path.is_file() && !path.is_symlink();
        let licence =
            |source: PathBuf| Licence { name: Path::new(&files::name(root)).join(files::name(&source)), source };
        Some(files::list(root).into_iter().filter(is_licence).map(licence).collect())
    }
}
