//! Gets cargo to rerun the script when a toolkit is changed or installed. Installers keep their files' old times,
//! which cargo takes for no change, so small folders and links are watched too.

use std::fs;
use std::path::Path;

use super::candidates;
use super::toolkit::Toolkit;
use crate::base::{Os, files};
use crate::context::{Context, Journal};
use crate::discover::python;
use crate::discover::torch::Libtorch;

pub(super) fn for_change(journal: &Journal, toolkit: &Toolkit) {
    let marks = [
        toolkit.nvcc.clone(),
        toolkit.header("cuda_runtime_api.h"),
        Some(toolkit.root.join("nvvm/bin")),
    ];
    marks
        .into_iter()
        .flatten()
        .filter(|path| path.exists())
        .for_each(|path| journal.watch(path));
    // Debian's /usr/local/cuda leads to /etc/alternatives/cuda, and that to a toolkit.
    let next = |link: &Path| {
        Some(files::tidy(
            &files::parent(link).join(fs::read_link(link).ok()?),
        ))
    };
    let chain = std::iter::successors(Some(toolkit.root.clone()), |link| next(link));
    chain
        .take(8)
        .filter(|link| link.is_symlink())
        .for_each(|link| journal.watch(link));
}

/// For a caller that falls back while there is no toolkit.
pub(super) fn for_install(context: &Context, libtorch: Option<&Libtorch>) {
    let mut marks = Vec::new();
    for (_, prefix) in candidates::environments(context, libtorch) {
        let wheels = |site: std::path::PathBuf| {
            Some(site.join("nvidia"))
                .filter(|dir| dir.is_dir())
                .unwrap_or(site)
        };
        marks.extend(python::site_packages(&prefix).into_iter().map(wheels));
        marks.push(prefix.join("conda-meta"));
    }
    if context.machine.host.os != Os::Windows {
        // NVIDIA's installer and the distributions' packages all run ldconfig.
        marks.push(context.machine.system_path("/etc/ld.so.cache"));
        marks.extend(
            context
                .env
                .folders("PATH")
                .into_iter()
                .filter(|dir| dir.has_root() && dir.ends_with("bin")),
        );
    }
    marks
        .into_iter()
        .filter(|path| path.exists())
        .for_each(|path| context.journal.watch(path));
}
