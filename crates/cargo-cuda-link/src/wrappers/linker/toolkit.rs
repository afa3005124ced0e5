//! Tells the linker what a crate that expects NVIDIA's installer leaves out: where the libraries
//! are, both now and when the program runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cuda_link_compile::toolkit_dir::wrappers::{self, ABSENT, LINKER_DIR, SHARED_FOR_STATIC};
use cuda_link_core::context::Context;
use cuda_link_core::discover::cuda::view_origin;
use cuda_link_core::link::shared::RELOCATABLE;
use cuda_link_core::package::{Choices, Rpath};

use crate::cuda_crates::driver;

pub(super) fn search_arguments(context: &Context, view: &Path) -> Vec<OsString> {
    let lib = view.join("lib64");
    let mut more = Vec::new();
    // Cargo's configuration cannot add these to a LIBRARY_PATH that the shell has.
    for dir in [lib.clone(), lib.join("stubs"), view.join(ABSENT)] {
        more.push(OsString::from_iter(["-L".into(), dir.into_os_string()]));
    }
    // GNU ld looks for all that a shared library needs. A real driver may have more functions than
    // the stub.
    if !driver::is_loadable(context) {
        more.extend(["-rpath-link".into(), view.join(LINKER_DIR).into()]);
    }
    // rustc copies a static library into its rlib, so the line does not show who asked for one.
    for name in SHARED_FOR_STATIC {
        if lib.join(wrappers::empty_archive(name)).exists() {
            more.extend(["--push-state", "--as-needed", "-Bdynamic"].map(OsString::from));
            more.extend([
                lib.join(format!("lib{name}.so")).into(),
                "--pop-state".into(),
            ]);
        }
    }
    more
}

/// All that cargo links gets these, since a link does not show which libraries cudarc will open.
pub(super) fn rpath_arguments(context: &Context, view: &Path, words: &[String]) -> Vec<OsString> {
    let mut arguments = vec!["-rpath-link".into(), view.join("lib64").into()];
    let choices = Choices::from_variables(&context.env).unwrap_or_default();
    let is_in_place = choices.rpath.is_none_or(|rpath| rpath == Rpath::Absolute);
    if !is_in_place || context.env.raw(RELOCATABLE).is_some() {
        return arguments;
    }
    for dir in run_dirs(context, view) {
        arguments.extend(["-rpath".into(), dir.into()]);
    }
    // DT_RPATH also serves the libraries' own dependencies. A link that has an rpath already has
    // chosen its kind.
    if choices.runpath == Some(true) {
        arguments.push("--enable-new-dtags".into());
    } else if !words.iter().any(|word| is_rpath(word)) {
        arguments.push("--disable-new-dtags".into());
    }
    arguments
}

fn is_rpath(word: &str) -> bool {
    let name = word.split('=').next().unwrap_or(word);
    ["-rpath", "--rpath", "--enable-new-dtags"].contains(&name)
}

/// The toolkit's own folders, and then the view, which has the names without a version.
fn run_dirs(context: &Context, view: &Path) -> Vec<PathBuf> {
    let mut dirs = wrappers::run_dirs(view);
    if view_origin::is_lasting(context, view) {
        dirs.push(view.join("lib64"));
    }
    // The loader would split a folder at one of these, and expand the other.
    dirs.retain(|dir| !dir.to_string_lossy().contains([':', '$']));
    dirs
}
