//! Makes cargo rerun the script when a toolkit is changed or installed.
//!
//! Installers keep their files' old times, which cargo takes for no change. So small folders and
//! symlinks are watched as well as files.

use std::fs;

use super::candidates;
use super::toolkit::Toolkit;
use crate::base::{Os, files};
use crate::context::{Context, Journal};
use crate::discover::python;
use crate::discover::torch::Libtorch;

/// The longest chain of symlinks that is watched.
const MAX_SYMLINKS: usize = 8;

/// Watches the toolkit that was chosen.
pub(super) fn for_change(journal: &Journal, toolkit: &Toolkit) {
    journal.watch_existing(toolkit.nvcc.clone());
    journal.watch_existing(toolkit.header("cuda_runtime_api.h"));
    journal.watch_existing([toolkit.root.join("nvvm/bin")]);
    // Debian's /usr/local/cuda leads to /etc/alternatives/cuda, and that to a toolkit.
    let mut link = toolkit.root.clone();
    for _ in 0..MAX_SYMLINKS {
        let Ok(target) = fs::read_link(&link) else {
            break;
        };
        journal.watch(&link);
        link = files::tidy(&files::parent(&link).join(target));
    }
}

/// Watches the places where a toolkit may appear, for a script that falls back while there is none.
pub(super) fn for_install(context: &Context, libtorch: Option<&Libtorch>) {
    let mut paths = Vec::new();
    for (_, prefix) in candidates::environments(context, libtorch) {
        for site in python::site_packages(&prefix) {
            let nvidia = site.join("nvidia");
            paths.push(if nvidia.is_dir() { nvidia } else { site });
        }
        paths.push(prefix.join("conda-meta"));
    }
    if context.machine.host.os != Os::Windows {
        // NVIDIA's installer and the distributions' packages all run ldconfig.
        paths.push(context.machine.system_path("/etc/ld.so.cache"));
        let on_path = context.env.folders("PATH").into_iter();
        paths.extend(on_path.filter(|dir| dir.has_root() && dir.ends_with("bin")));
    }
    context.journal.watch_existing(paths);
}
