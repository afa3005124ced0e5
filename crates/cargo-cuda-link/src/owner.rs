//! Finds the pip, conda or Debian package that installed a file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{files, process};
use cuda_link_core::context::{PROBE_TIMEOUT, Tools};

/// The file in a bundle that lists the bundle's files, one on each line.
pub(crate) const BUNDLE_LIST: &str = ".cuda-link-bundle";

const WHEEL_LISTS: &str = "*.dist-info/RECORD";

#[derive(PartialEq, Eq)]
pub(crate) enum Owner {
    /// Holds the package's `.dist-info` folder.
    Wheel(PathBuf),
    /// Holds the package's file in `conda-meta`.
    Conda(PathBuf),
    /// Holds the package's name.
    Debian(String),
}

impl Owner {
    /// The version is `None` for a Debian package.
    pub fn name_and_version(&self) -> (String, Option<String>) {
        let stem = |path: &Path| files::name(&path.with_extension(""));
        let name_version = match self {
            // NAME-VERSION.dist-info
            Owner::Wheel(dist_info) => stem(dist_info).replace('_', "-"),
            // NAME-VERSION-BUILD.json
            Owner::Conda(record) => match stem(record).rsplit_once('-') {
                Some((rest, _build)) => rest.to_owned(),
                None => return (String::new(), None),
            },
            Owner::Debian(name) => return (name.clone(), None),
        };
        let (name, version) = name_version.rsplit_once('-').unwrap_or(("", &name_version));
        (name.to_owned(), Some(version.to_owned()))
    }

    pub fn name(&self) -> String {
        self.name_and_version().0
    }

    /// Returns `NAME==VERSION`.
    pub fn exact_requirement(&self) -> String {
        let (name, version) = self.name_and_version();
        format!("{name}=={}", version.unwrap_or_default())
    }
}

/// Looks owners up, and reads each package's list of files only once.
pub(crate) struct Owners<'a> {
    tools: &'a Tools,
    lists: HashMap<PathBuf, String>,
}

impl<'a> Owners<'a> {
    pub fn new(tools: &'a Tools) -> Owners<'a> {
        let lists = HashMap::new();
        Owners { tools, lists }
    }

    pub fn of(&mut self, file: &Path) -> Option<Owner> {
        let real = files::real(file);
        let mut spellings = files::unique(vec![file, &real]).into_iter();
        spellings
            .find_map(|path| self.wheel(path))
            .or_else(|| self.conda(&real))
            .or_else(|| self.debian(&real))
    }

    /// Returns the wheel in `site_packages` that lists a file called `name`, in any folder.
    pub fn wheel_that_lists(&mut self, site_packages: &Path, name: &str) -> Option<Owner> {
        let entry = format!("/{name},");
        let mut lists = files::matching(site_packages, WHEEL_LISTS).into_iter();
        let list = lists.find(|list| self.read(list).contains(&entry))?;
        Some(Owner::Wheel(files::parent(&list).to_owned()))
    }

    /// Returns the paths in a wheel's `RECORD` or in a bundle's list.
    pub fn entries(&mut self, list: &Path) -> impl Iterator<Item = &Path> {
        let lines = self.read(list).lines();
        lines.filter_map(|line| line.split(',').next().map(Path::new))
    }

    fn read(&mut self, list: &Path) -> &str {
        let entry = self.lists.entry(list.to_owned());
        entry.or_insert_with(|| files::read_text(list).unwrap_or_default())
    }

    /// Returns the list that names `file`, among those that match `pattern` under `root`.
    fn list_with(&mut self, root: &Path, pattern: &str, file: &Path) -> Option<PathBuf> {
        let relative = file.strip_prefix(root).ok()?;
        let relative = relative.to_string_lossy().replace('\\', "/");
        let mut lists = files::matching(root, pattern);
        lists.retain(|list| {
            let text = self.read(list);
            text.contains(&relative) && text.split(['\n', ',', '"']).any(|entry| entry == relative)
        });
        // NVIDIA's wheels for different CUDA versions overwrite each other's files, so prefer the
        // list that has the file's present size.
        let size = format!(",{}", file.metadata().map_or(0, |file| file.len()));
        let has_size = |list: &&PathBuf| {
            let mut lines = self.lists[*list].lines();
            lines.any(|line| line.starts_with(&relative) && line.ends_with(&size))
        };
        lists.iter().find(has_size).or(lists.first()).cloned()
    }

    fn wheel(&mut self, file: &Path) -> Option<Owner> {
        // With `pip install --target`, the folder need not be called `site-packages`.
        let mut dirs = file.ancestors().skip(1).take(5);
        let list = dirs.find_map(|dir| self.list_with(dir, WHEEL_LISTS, file))?;
        Some(Owner::Wheel(files::parent(&list).to_owned()))
    }

    fn conda(&mut self, file: &Path) -> Option<Owner> {
        let mut dirs = file.ancestors();
        let prefix = dirs.find(|dir| dir.join("conda-meta").is_dir())?;
        let list = self.list_with(prefix, "conda-meta/*.json", file)?;
        Some(Owner::Conda(list))
    }

    fn debian(&self, file: &Path) -> Option<Owner> {
        let dpkg = self.tools.program("dpkg-query")?;
        let search = |path: &Path| {
            let mut command = self.tools.command(&dpkg);
            process::run_ok(command.arg("--search").arg(path), PROBE_TIMEOUT).ok()
        };
        // /lib and /usr/lib are one folder, and a package may list its files under either.
        let without_usr = || search(&Path::new("/").join(file.strip_prefix("/usr").ok()?));
        let output = search(file).or_else(without_usr)?;
        Some(Owner::Debian(output.stdout.split(':').next()?.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_and_version_come_from_the_file_name() {
        let wheel = Owner::Wheel("site/nvidia_nccl_cu13-2.28.9.dist-info".into());
        assert_eq!(wheel.exact_requirement(), "nvidia-nccl-cu13==2.28.9");
        let conda = Owner::Conda("conda-meta/cuda-cudart-12.9.79-h5888daf_0.json".into());
        assert_eq!(conda.exact_requirement(), "cuda-cudart==12.9.79");
    }
}
