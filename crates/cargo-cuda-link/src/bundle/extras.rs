//! The files and folders that `--include` names.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use cuda_link_core::base::{Code, Finding, files, text};

use super::contents::Contents;
use super::libraries::LICENCES;

struct Collector<'a> {
    /// The full path of everything that `--include` names.
    named: &'a [PathBuf],
    contents: Contents,
    left_out: Vec<PathBuf>,
    /// Named paths that would have been left out of a folder. They take their place in it.
    admitted: Vec<PathBuf>,
}

/// Hidden files and links that lead out of a folder are often private, so they are taken only if they are named.
pub(super) fn collect(
    paths: &[PathBuf],
    out: &Path,
    findings: &mut Vec<Finding>,
) -> Result<Contents> {
    let mut named = Vec::new();
    for path in paths {
        let real = files::real(path);
        let overlaps = out.starts_with(&real) || real.starts_with(out);
        ensure!(
            !overlaps,
            "--include {} and --out must not lie one in the other",
            path.display()
        );
        let source = files::tidy(&std::path::absolute(path)?);
        ensure!(
            !source.ends_with(LICENCES),
            "bundle makes a folder of that name: rename {}",
            path.display()
        );
        named.push(source);
    }
    // A folder comes before what is in it.
    named.sort();
    let mut collector = Collector {
        named: &named,
        contents: Contents::default(),
        left_out: Vec::new(),
        admitted: Vec::new(),
    };
    for source in &named {
        if !collector.admitted.contains(source) {
            let added = collector.add(files::name(source).as_ref(), source, &files::real(source));
            added.context("cannot take what --include names")?;
        }
    }
    if !collector.left_out.is_empty() {
        let warning = Finding::warning(
            Code::LeftOut,
            format!(
                "the bundle leaves out {}",
                text::join_paths(&collector.left_out)
            ),
        )
        .why("each is hidden, or is a link that leads out of its folder")
        .fix("to ship one, name it too, with an --include of its own");
        findings.push(warning);
    }
    Ok(collector.contents)
}

impl Collector<'_> {
    /// `root` is the real path of the named folder that `source` is in.
    fn add(&mut self, name: &Path, source: &Path, root: &Path) -> Result<()> {
        let Some(entries) = self.contents.add_entry(name, source)? else {
            return Ok(());
        };
        self.contents
            .folder_modes
            .insert(name.to_owned(), fs::metadata(source)?.permissions());
        for entry in entries {
            let (name, real) = (name.join(files::name(&entry)), files::real(&entry));
            let is_hidden = |path: &Path| {
                path.iter()
                    .any(|part| part.as_encoded_bytes().starts_with(b"."))
            };
            let is_public = real
                .strip_prefix(root)
                .is_ok_and(|within| !is_hidden(within))
                && !files::name(&entry).starts_with('.');
            if is_public {
                self.add(&name, &entry, root)?;
                continue;
            }
            let wanted = Vec::from_iter(self.named.iter().filter(|path| path.starts_with(&entry)));
            if wanted.is_empty() {
                self.left_out.push(entry.clone());
            }
            for path in wanted {
                self.admitted.push(path.clone());
                self.add(
                    &files::tidy(&name.join(path.strip_prefix(&entry)?)),
                    path,
                    &files::real(path),
                )?;
            }
        }
        Ok(())
    }
}
