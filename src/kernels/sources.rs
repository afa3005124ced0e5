//! The files to compile.

use std::path::{Path, PathBuf};

use super::spec::{Output, Spec};
use crate::base::{Code, Finding, Result, files};
use crate::context::{Journal, Machine};

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

pub(super) fn is_device_code(path: &Path) -> bool {
    has_extension(path, &["cu", "hip"])
}

pub(super) fn watch(machine: &Machine, journal: &Journal, path: &Path) {
    if !machine.is_generated(path) {
        journal.watch(path);
    }
}

pub(super) fn collect(machine: &Machine, journal: &Journal, spec: &Spec) -> Result<Vec<PathBuf>> {
    let mut sources: Vec<_> = spec.files.iter().map(|path| machine.path(path)).collect();
    for pattern in &spec.globs {
        sources.extend(matches(machine, journal, pattern)?);
    }
    if sources.is_empty() {
        return Err(Finding::fault(Code::KernelSource, "there is nothing to compile")
            .fix("name the sources with .file() or .glob()"));
    }
    for source in &sources {
        watch(machine, journal, source);
        let fault = |state: &str| Finding::fault(Code::KernelSource, format!("{} {state}", source.display()));
        if let Err(error) = files::open(source) {
            return Err(fault("cannot be read")
                .why(error.to_string())
                .fix("give its path from the folder that has Cargo.toml"));
        }
        if !is_device_code(source) && !has_extension(source, &["cpp", "cc", "cxx"]) {
            return Err(fault("is not a .cu, .hip, .cpp, .cc or .cxx file")
                .fix("leave headers out: they are found and watched for you"));
        }
        if !is_device_code(source) && spec.output != Output::Library {
            return Err(fault("has no device code to embed").fix("compile it into a library"));
        }
    }
    Ok(files::unique(sources))
}

fn matches(machine: &Machine, journal: &Journal, pattern: &str) -> Result<Vec<PathBuf>> {
    let fault = |state: &str| Finding::fault(Code::KernelSource, format!("the pattern \"{pattern}\" {state}"));
    let parts: Vec<_> = Path::new(pattern.trim()).iter().collect();
    let fixed = parts.iter().take_while(|part| !part.to_string_lossy().contains(['*', '?', '['])).count();
    let (base, rest) = parts.split_at(fixed.min(parts.len().saturating_sub(1)));
    let base = machine.path(base.iter().collect::<PathBuf>());
    // The package's own path may hold brackets, which are not part of the pattern.
    let full = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(rest.iter().collect::<PathBuf>());
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let entries = glob::glob_with(&full.to_string_lossy(), options)
        .map_err(|error| fault("is not valid").why(error.msg).fix("correct it"))?;
    let found: Result<Vec<_>, _> = entries.collect();
    let mut found = found.map_err(|error| Finding::unreadable(error.path(), error.error()))?;

    // Build output and environments inside the package are marked as caches, and hold sources that are not the user's.
    let is_cache = |dir: &Path| {
        dir != base
            && dir.starts_with(&base)
            && ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| dir.join(mark).exists())
    };
    found.retain(|path| !path.is_dir() && !path.ancestors().any(is_cache));
    if machine.out_dir()?.starts_with(&base) || base.join("target").exists() {
        let is_searched = |dir: &PathBuf| dir.is_dir() && !is_cache(dir) && !files::name(dir).starts_with('.');
        files::list(&base).iter().filter(|dir| rest.len() > 1 && is_searched(dir)).for_each(|dir| journal.watch(dir));
    } else {
        watch(machine, journal, &base);
    }
    if found.is_empty() {
        return Err(fault("matches no file")
            .why(format!("it was sought in {}", base.display()))
            .fix("give it from the folder that has Cargo.toml"));
    }
    Ok(found)
}
