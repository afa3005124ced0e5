//! The package that installed a file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{files, process};
use cuda_link_core::context::{PROBE_TIMEOUT, Tools};

/// Lists the files that a bundle was made with, one on a line.
pub(crate) const BUNDLE_LIST: &str = ".cuda-link-bundle";

#[derive(PartialEq, Eq)]
pub(crate) enum Owner {
    /// Its `.dist-info` folder.
    Wheel(PathBuf),
    /// Its file in `conda-meta`.
    Conda(PathBuf),
    /// Its name.
    Debian(String),
}

impl Owner {
    /// Its name, and its version where the record's name has it.
    pub fn identity(&self) -> (String, Option<String>) {
        let (stem, trailing) = match self {
            Owner::Wheel(info) => (files::name(&info.with_extension("")).replace('_', "-"), 1),
            Owner::Conda(record) => (files::name(&record.with_extension("")), 2),
            Owner::Debian(name) => return (name.clone(), None),
        };
        let mut parts = stem
            .rsplitn(trailing + 1, '-')
            .skip(trailing - 1)
            .map(String::from);
        let version = parts.next();
        (parts.next().unwrap_or_default(), version)
    }
}

pub(crate) struct Owners<'a> {
    tools: &'a Tools,
    /// The file lists of installed packages, read once.
    lists: HashMap<PathBuf, String>,
}

impl<'a> Owners<'a> {
    pub fn new(tools: &'a Tools) -> Owners<'a> {
        Owners {
            tools,
            lists: HashMap::new(),
        }
    }

    pub fn of(&mut self, file: &Path) -> Option<Owner> {
        let real = files::real(file);
        let in_wheel = files::unique(vec![file, &real])
            .into_iter()
            .find_map(|path| self.wheel(path));
        in_wheel
            .or_else(|| self.conda(&real))
            .or_else(|| self.debian(&real))
    }

    /// The list under `root` that matches `pattern` and has `file` as one of its entries.
    fn list_with(&mut self, root: &Path, pattern: &str, file: &Path) -> Option<PathBuf> {
        let relative = file
            .strip_prefix(root)
            .ok()?
            .to_string_lossy()
            .replace('\\', "/");
        let mut lists = files::matching(root, pattern);
        lists.retain(|list| {
            let text = self.text_of(list);
            text.contains(&relative) && text.split(['\n', ',', '"']).any(|entry| entry == relative)
        });
        // NVIDIA's wheels for two CUDAs overwrite each other's files. The size tells whose is there.
        let size = format!(",{}", file.metadata().map_or(0, |own| own.len()));
        let has_size = |list: &&PathBuf| {
            self.lists[*list]
                .lines()
                .any(|own| own.starts_with(&relative) && own.ends_with(&size))
        };
        lists.iter().find(has_size).or(lists.first()).cloned()
    }

    fn wheel(&mut self, file: &Path) -> Option<Owner> {
        // `pip install --target` makes a folder of any name.
        let record = file
            .ancestors()
            .skip(1)
            .take(5)
            .find_map(|site| self.list_with(site, "*.dist-info/RECORD", file))?;
        Some(Owner::Wheel(files::parent(&record).to_owned()))
    }

    /// The wheel in `site` that had a file of this name.
    pub fn wheel_that_lists(&mut self, site: &Path, name: &str) -> Option<Owner> {
        let entry = format!("/{name},");
        let record = files::matching(site, "*.dist-info/RECORD")
            .into_iter()
            .find(|list| self.text_of(list).contains(&entry))?;
        Some(Owner::Wheel(files::parent(&record).to_owned()))
    }

    /// The paths in a wheel's `RECORD` or a bundle's list.
    pub fn entries(&mut self, list: &Path) -> impl Iterator<Item = &Path> {
        self.text_of(list)
            .lines()
            .filter_map(|line| line.split(',').next())
            .map(Path::new)
    }

    fn text_of(&mut self, list: &Path) -> &str {
        self.lists
            .entry(list.to_owned())
            .or_insert_with(|| files::read_text(list).unwrap_or_default())
    }

    fn conda(&mut self, file: &Path) -> Option<Owner> {
        let prefix = file
            .ancestors()
            .find(|dir| dir.join("conda-meta").is_dir())?;
        self.list_with(prefix, "conda-meta/*.json", file)
            .map(Owner::Conda)
    }

    fn debian(&self, file: &Path) -> Option<Owner> {
        let dpkg = self.tools.program("dpkg-query")?;
        let ask = |path: &Path| {
            process::run_ok(
                self.tools.command(&dpkg).arg("--search").arg(path),
                PROBE_TIMEOUT,
            )
            .ok()
        };
        // Packages list a file under /lib or /usr/lib, which are one folder.
        let answer =
            ask(file).or_else(|| ask(&Path::new("/").join(file.strip_prefix("/usr").ok()?)))?;
        answer
            .stdout
            .split(':')
            .next()
            .map(|name| Owner::Debian(name.to_owned()))
    }
}
