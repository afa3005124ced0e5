//! Folders from the `.pc` files that toolkits and ROCm ship.

use std::path::PathBuf;

use crate::context::{Context, PROBE_TIMEOUT};
use crate::{files, process};

/// The header and library folders of the newest package called `name` or `name-<version>`.
pub(super) fn folders(context: &Context, name: &str) -> Option<(Vec<PathBuf>, Vec<PathBuf>)> {
    let defaults =
        ["usr/lib*/pkgconfig", "usr/lib/*-linux-gnu/pkgconfig", "usr/share/pkgconfig", "usr/local/lib/pkgconfig"];
    let mut dirs = [context.env.folders("PKG_CONFIG_PATH"), context.env.folders("PKG_CONFIG_LIBDIR")].concat();
    dirs.extend(defaults.iter().flat_map(|pattern| context.system_matches(pattern)));
    // The version is part of the name, so the file has to be found before pkg-config can be asked.
    let patterns = [format!("{name}-[0-9]*.pc"), format!("{name}.pc")];
    let Some(file) =
        dirs.iter().flat_map(|dir| patterns.iter().flat_map(|pattern| files::matching(dir, pattern))).next()
    else {
        context.note(format!("pkg-config: no {name} package"));
        return None;
    };
    let package = file.file_stem()?.to_string_lossy().into_owned();
    let probe = move || pkg_config::Config::new().cargo_metadata(false).env_metadata(false).probe(&package);
    match process::within(context.timeout(PROBE_TIMEOUT), probe) {
        Ok(library) => Some((library.include_paths, library.link_paths)),
        Err(reason) => {
            context.note(format!(
                "pkg-config: passed over {}: {}",
                file.display(),
                reason.to_string().trim().replace('\n', " ")
            ));
            None
        }
    }
}
