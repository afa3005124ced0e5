//! The files to compile.

use std::path::{Path, PathBuf};

use super::Kernels;
use crate::check::{Code, Finding, Result};
use crate::context::Context;
use crate::files;
use crate::lean::Gather;

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

pub(super) fn is_device_code(path: &Path) -> bool {
    has_extension(path, &["cu", "hip"])
}

pub(super) fn collect(context: &Context, kernels: &Kernels) -> Result<Vec<PathBuf>> {
    let mut sources = kernels.files.iter().map(|path| context.path(path)).gather();
    for pattern in &kernels.globs {
        sources.extend(matches(context, pattern)?);
    }
    if sources.is_empty() {
        return Err(Finding::fault(Code::KernelSource, "there is nothing to compile")
            .fix("name the sources with .file() or .glob()"));
    }
    for source in &sources {
        super::compile::watch(context, source);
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
    }
    Ok(files::unique(sources))
}

fn matches(context: &Context, pattern: &str) -> Result<Vec<PathBuf>> {
    let fault = |state: &str| Finding::fault(Code::KernelSource, format!("the pattern \"{pattern}\" {state}"));
    let parts = Path::new(pattern.trim()).iter().gather();
    let fixed = parts.iter().take_while(|part| !part.to_string_lossy().contains(['*', '?', '['])).count();
    let (base, rest) = parts.split_at(fixed.min(parts.len().saturating_sub(1)));
    let base = context.path(base.iter().collect::<PathBuf>());
    // The package's own path may hold brackets, which are not part of the pattern.
    let full = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(rest.iter().collect::<PathBuf>());
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let entries = glob::glob_with(&full.to_string_lossy(), options)
        .map_err(|error| fault("is not valid").why(error.msg).fix("correct it"))?;
    let mut found = entries
        .map(|entry| entry.map_err(|error| Finding::unreadable(error.path(), error.error())))
        .collect::<Result<Vec<_>>>()?;

    // Build output and environments inside the package are marked as caches, and hold sources that are not the user's.
    let is_cache = |dir: &Path| {
        dir != base
            && dir.starts_with(&base)
            && ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| dir.join(mark).exists())
    };
    found.retain(|path| !path.is_dir() && !path.ancestors().any(is_cache));
    if context.out_dir()?.starts_with(&base) || base.join("target").exists() {
        files::list(&base)
            .iter()
            .filter(|entry| {
                rest.len() > 1 && entry.is_dir() && !is_cache(entry) && !files::name(entry).starts_with('.')
            })
            .for_each(|dir| context.watch(dir));
    } else {
        super::compile::watch(context, &base);
    }
    if found.is_empty() {
        return Err(fault("matches no file")
            .why(format!("it was sought in {}", base.display()))
            .fix("give it from the folder that has Cargo.toml"));
    }
    Ok(found)
}
