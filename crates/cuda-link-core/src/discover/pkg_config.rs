//! Folders from the `.pc` files that toolkits and ROCm ship.

use crate::base::files;
use crate::context::Context;

/// The newest package called `name` or `name-<version>`.
pub(super) fn probe(context: &Context, name: &str) -> Option<pkg_config::Library> {
    let defaults = [
        "usr/lib*/pkgconfig",
        "usr/lib/*-linux-gnu/pkgconfig",
        "usr/share/pkgconfig",
        "usr/local/lib/pkgconfig",
    ];
    let mut dirs = [
        context.env.folders("PKG_CONFIG_PATH"),
        context.env.folders("PKG_CONFIG_LIBDIR"),
    ]
    .concat();
    dirs.extend(
        defaults
            .iter()
            .flat_map(|pattern| context.machine.system_matches(pattern)),
    );
    // The version is part of the name, so the file has to be found before pkg-config can be asked.
    let patterns = [format!("{name}-[0-9]*.pc"), format!("{name}.pc")];
    let mut found = dirs.iter().flat_map(|dir| {
        patterns
            .iter()
            .flat_map(|pattern| files::matching(dir, pattern))
    });
    let Some(file) = found.next() else {
        context
            .journal
            .note(format!("pkg-config: no {name} package"));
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
            let reason = reason.to_string().trim().replace('\n', " ");
            context.journal.note(format!(
                "pkg-config: passed over {}: {reason}",
                file.display()
            ));
            None
        }
    }
}
