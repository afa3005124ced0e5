//! Asks pkg-config about the `.pc` files that CUDA toolkits and ROCm ship.

use std::path::PathBuf;

use crate::base::files;
use crate::context::Context;

const DEFAULT_DIRS: [&str; 4] = [
    "usr/lib*/pkgconfig",
    "usr/lib/*-linux-gnu/pkgconfig",
    "usr/share/pkgconfig",
    "usr/local/lib/pkgconfig",
];

/// Probes the newest package called `name-<version>` or `name`, in the first folder that has one.
pub(super) fn probe(context: &Context, name: &str) -> Option<pkg_config::Library> {
    let journal = &context.journal;
    let Some(file) = find_file(context, name) else {
        journal.note(format!("pkg-config: no {name} package"));
        return None;
    };
    let package = file.file_stem()?.to_string_lossy().into_owned();
    let probe = move || {
        pkg_config::Config::new()
            .cargo_metadata(false)
            .env_metadata(false)
            .probe(&package)
    };
    match context.tools.probe_with("pkg-config", probe) {
        Ok(library) => Some(library),
        Err(reason) => {
            let file = file.display();
            let reason = reason.to_string().trim().replace('\n', " ");
            journal.note(format!("pkg-config: passed over {file}: {reason}"));
            None
        }
    }
}

/// The version is part of the package's name, so the file has to be found before pkg-config can be
/// asked.
fn find_file(context: &Context, name: &str) -> Option<PathBuf> {
    let mut dirs = context.env.folders("PKG_CONFIG_PATH");
    dirs.extend(context.env.folders("PKG_CONFIG_LIBDIR"));
    for pattern in DEFAULT_DIRS {
        dirs.extend(context.machine.system_matches(pattern));
    }
    let patterns = [format!("{name}-[0-9]*.pc"), format!("{name}.pc")];
    dirs.iter()
        .flat_map(|dir| files::matching_any(dir, &patterns))
        .next()
}
