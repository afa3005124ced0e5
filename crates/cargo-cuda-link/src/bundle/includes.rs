//! Collects the files and folders that `--include` names.
//!
//! Hidden files, and links that lead out of an included folder, are often private. They are left
//! out unless an `--include` names them too.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use cuda_link_core::base::{Code, Finding, files, text};

use super::contents::{Contents, list_dir};
use super::licences::LICENCES_DIR;

pub(super) fn collect(
    paths: &[PathBuf],
    out: &Path,
    findings: &mut Vec<Finding>,
) -> Result<Contents> {
    let mut named = Vec::new();
    for path in paths {
        let real = files::real(path);
        let source = files::tidy(&std::path::absolute(path)?);
        let path = path.display();
        if out.starts_with(&real) || real.starts_with(out) {
            bail!("--include {path} and --out must not lie one in the other");
        }
        if source.ends_with(LICENCES_DIR) {
            bail!("bundle makes a folder of that name: rename {path}");
        }
        named.push(source);
    }
    // Sorting puts a folder before the paths inside it.
    named.sort();

    let mut collector = Collector {
        named: &named,
        ..Collector::default()
    };
    for source in &named {
        if !collector.added_in_place.contains(source) {
            collector
                .add(files::name(source).as_ref(), source, &files::real(source))
                .context("cannot take what --include names")?;
        }
    }
    if !collector.left_out.is_empty() {
        let paths = text::join_paths(&collector.left_out);
        let warning = Finding::warning(Code::LeftOut, format!("the bundle leaves out {paths}"))
            .why("each is hidden, or is a link that leads out of its folder")
            .fix("to ship one, name it too, with an --include of its own");
        findings.push(warning);
    }
    Ok(collector.contents)
}

#[derive(Default)]
struct Collector<'a> {
    /// The absolute path of everything that `--include` names.
    named: &'a [PathBuf],
    contents: Contents,
    left_out: Vec<PathBuf>,
    /// The named paths that are private entries of another named folder. They keep their place in
    /// that folder, and are not added at the bundle's top too.
    added_in_place: Vec<PathBuf>,
}

impl Collector<'_> {
    /// Adds `source` as `name`. `root` is the real path of the named folder that `source` is in.
    fn add(&mut self, name: &Path, source: &Path, root: &Path) -> Result<()> {
        if source.is_file() {
            return self.contents.add(name.to_owned(), source);
        }
        let entries = list_dir(source)?;
        let mode = fs::metadata(source)?.permissions();
        self.contents.dir_modes.insert(name.to_owned(), mode);
        for entry in entries {
            let name = name.join(files::name(&entry));
            if is_private(&entry, root) {
                self.add_named_parts(&name, &entry)?;
            } else {
                self.add(&name, &entry, root)?;
            }
        }
        Ok(())
    }

    /// Adds only the named paths at or under a private entry.
    fn add_named_parts(&mut self, name: &Path, entry: &Path) -> Result<()> {
        if !self.named.iter().any(|path| path.starts_with(entry)) {
            self.left_out.push(entry.to_owned());
        }
        for path in self.named {
            if let Ok(rest) = path.strip_prefix(entry) {
                self.added_in_place.push(path.clone());
                self.add(&files::tidy(&name.join(rest)), path, &files::real(path))?;
            }
        }
        Ok(())
    }
}

/// Returns whether `entry` is hidden, or is a link to something hidden or outside `root`.
fn is_private(entry: &Path, root: &Path) -> bool {
    let real = files::real(entry);
    let Ok(relative) = real.strip_prefix(root) else {
        return true;
    };
    let mut names = relative.iter().chain(entry.file_name());
    names.any(|name| name.as_encoded_bytes().starts_with(b"."))
}
