//! Reads the version of a CUDA library from the header that was installed with it.

use std::path::{Path, PathBuf};

use semver::Version;

use super::find::{folders, not_found};
use crate::base::{Code, Finding, Result, files, text};
use crate::binary::names::bare_name;
use crate::context::{Context, Machine};
use crate::discover::{Toolkit, torch};
use crate::link::locate::{installed_with, shared_in};

/// Returns the version of the copy of `name` that `Config::cuda_lib` would link.
pub fn version(context: &Context, toolkit: &Toolkit, name: &str) -> Result<Version> {
    let machine = &context.machine;
    let name = bare_name(name);
    let mut dirs = Vec::new();
    if let Some(libtorch) = torch::search::hint(context) {
        dirs.extend(installed_with(machine, &libtorch));
    }
    dirs.extend(folders(context, toolkit, name));
    let Some(library) = shared_in(&machine.target, &dirs, name) else {
        return Err(not_found(toolkit, name, dirs));
    };
    context.journal.watch(&library);

    let header_dirs = header_folders(machine, &library);
    for suffix in ["_version*.h", ".h", "_api.h"] {
        let pattern = glob::Pattern::escape(name) + suffix;
        let matches = |dir: &PathBuf| files::matching(dir, &pattern);
        for header in header_dirs.iter().flat_map(matches) {
            if let Some(version) = version_in(&header, name) {
                context.journal.watch(header);
                return Ok(version);
            }
        }
    }
    // A runtime-only package has no header, but the file's name often has the whole version.
    if let Some((_, suffix)) = files::name(&files::real(&library)).split_once(".so.")
        && suffix.contains('.')
        && let Some(version) = text::version(suffix)
    {
        return Ok(version);
    }
    let what = format!("nothing states the version of {}", library.display());
    let sought = text::join_paths(&header_dirs);
    Err(Finding::fault(Code::MissingLibrary, what)
        .why(format!("its header was sought in {sought}"))
        .fix("install its development package"))
}

/// Returns where the headers that were installed with `library` may be.
pub fn header_folders(machine: &Machine, library: &Path) -> Vec<PathBuf> {
    let multiarch = machine.target.multiarch();
    let roots = library.ancestors().skip(2).take(2);
    roots
        .flat_map(|root| [root.join("include"), root.join("include").join(&multiarch)])
        .collect()
}

/// Reads macros such as `CUDNN_MAJOR` or `CUBLAS_VER_MAJOR`.
fn version_in(header: &Path, name: &str) -> Option<Version> {
    let header = files::read_text(header).ok()?;
    let name = name.to_ascii_uppercase();
    let number = |part: &str| {
        text::defined_number(&header, &format!("{name}_{part}"))
            .or_else(|| text::defined_number(&header, &format!("{name}_VER_{part}")))
    };
    let patch = number("PATCH").or(number("PATCHLEVEL")).unwrap_or(0);
    Some(Version::new(number("MAJOR")?, number("MINOR")?, patch))
}
