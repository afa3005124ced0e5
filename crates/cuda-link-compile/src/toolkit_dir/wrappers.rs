//! What a wrapped view has beyond a plain one: scripts that stand in for nvcc and the linker, and
//! the files that they use. A build with tch gets the same linkers, and a script for its C++.
//!
//! Each script runs `cargo-cuda-link TAG SCRIPT REAL_PROGRAM ARGUMENTS`. If that command has been
//! uninstalled, it runs the real program, so that a build is no worse off than without us.

use std::path::{Path, PathBuf};

use cuda_link_core::base::text::shell_quote;
use cuda_link_core::base::{Result, files};
use cuda_link_core::context::{Machine, Variables};
use cuda_link_core::discover::Toolkit;
use cuda_link_core::discover::cuda::view_origin::{REAL_NVCC, VIEWS, view_of};
use cuda_link_core::loader::System;
use cuda_link_core::plan::path_text;

pub use super::contents::ABSENT;
use super::contents::{self, Contents, Entry};
use super::sources::{self, Companion};

pub const NVCC_TAG: &str = "--as-nvcc";
pub const LINKER_TAG: &str = "--as-linker";
pub const CXX_TAG: &str = "--as-c++";

/// The folder beside the views that has the scripts for tch, and no toolkit.
pub(super) const FOR_LIBTORCH: &str = "libtorch";
/// The script in it that comes before the C++ compiler on a command line, as ccache would.
pub const CXX_SCRIPT: &str = "cuda-link-cxx";
/// How `CXX` ends. cc, make and CMake read it as that script and `c++`. Some build scripts take all
/// of `CXX` for one path, so a file has this very name too. So would cc if it found that file, but
/// it looks without the space at the end.
pub const WRAPPED_DEFAULT_CXX: &str = "cuda-link-cxx c++ ";

/// gcc and clang look here for the linker.
pub const COMPILER_PATH: &str = "COMPILER_PATH";
/// The folder with the linkers' scripts, and with the driver's stub under its run-time name.
pub const LINKER_DIR: &str = "linker";
/// The file that lists the folders where the toolkit's libraries really are, one on each line.
const RUN_DIRS: &str = "run-dirs";
/// gcc starts every linker through collect2. clang starts one itself, and is mostly chosen for mold.
const LINKERS: [&str; 2] = ["collect2", "ld.mold"];

/// llama.cpp links the static forms of these, which pip does not have and conda installs apart.
/// An empty archive stands in for each, and the linker gets the shared library.
pub const SHARED_FOR_STATIC: [&str; 2] = ["cublas", "cublasLt"];
/// Only NVIDIA's static libraries use this one.
const FOR_STATIC_ONLY: &str = "libculibos.a";
const EMPTY_ARCHIVE: &[u8] = b"!<arch>\n";

/// Where the empty archive for one of [`SHARED_FOR_STATIC`] is, in a view's `lib64`.
pub fn empty_archive(library: &str) -> PathBuf {
    format!("stubs/lib{library}_static.a").into()
}

/// The folders where the libraries of a wrapped view really are.
pub fn run_dirs(view: &Path) -> Vec<PathBuf> {
    let list = files::read_text(&view.join(RUN_DIRS)).unwrap_or_default();
    list.lines().map(PathBuf::from).collect()
}

/// The wrapped view whose linkers a build with these variables uses.
pub fn in_use(env: &Variables) -> Option<PathBuf> {
    let dirs = env.folders(COMPILER_PATH);
    let mut views = dirs.iter().filter_map(|dir| view_of(dir));
    views.find(|view| has_toolkit(view)).map(PathBuf::from)
}

/// Whether this folder of wrappers is a toolkit's view, and not the one for libtorch.
pub fn has_toolkit(wrappers: &Path) -> bool {
    !wrappers.ends_with(FOR_LIBTORCH)
}

/// `real_nvcc` finds its headers from the path that it is started by, so that must lie in a plain
/// view or in the installer's layout.
pub(super) fn add_scripts(
    contents: &mut Contents,
    command: &Path,
    real_nvcc: Option<&Path>,
) -> Result<()> {
    let command = shell_quote(path_text(command)?);
    let script = |tag: &str, find_real: &str| {
        Entry::Script(format!(
            "#!/bin/sh\n\
             {find_real}\n\
             [ -x {command} ] && exec {command} {tag} \"$0\" \"$real\" \"$@\"\n\
             exec \"$real\" \"$@\"\n"
        ))
    };
    if let Some(nvcc) = real_nvcc {
        let find_real = format!("real={}\n{REQUIRE_NVCC}", shell_quote(path_text(nvcc)?));
        contents
            .0
            .insert("bin/nvcc".into(), script(NVCC_TAG, &find_real));
        contents.add(REAL_NVCC, Entry::Link(nvcc.to_owned()));
    }
    for name in LINKERS {
        contents.add(
            Path::new(LINKER_DIR).join(name),
            script(LINKER_TAG, &find_linker(name)),
        );
    }
    Ok(())
}

/// The cc crate starts this script in place of the cache in `RUSTC_WRAPPER`, so the script starts
/// that. A cc that does not know the script takes it for the compiler, and may name no other.
pub(super) fn add_cxx_script(contents: &mut Contents, command: &Path) -> Result<()> {
    let command = shell_quote(path_text(command)?);
    let script = format!(
        r#"#!/bin/sh
case $1 in -*) real=${{CXX##*/{CXX_SCRIPT} }}; set -- ${{real:-c++}} "$@" ;; esac
[ "$CARGO_PKG_NAME" = torch-sys ] && [ -x {command} ] && exec {command} {CXX_TAG} "$0" "$@"
case ${{RUSTC_WRAPPER##*/}} in
    sccache | cachepot | buildcache | kache) exec "$RUSTC_WRAPPER" "$@" ;;
esac
exec "$@"
"#
    );
    contents.add(CXX_SCRIPT, Entry::Script(script));
    let plain = "#!/bin/sh\nexec c++ \"$@\"\n";
    contents.add(WRAPPED_DEFAULT_CXX, Entry::Script(plain.to_owned()));
    Ok(())
}

const REQUIRE_NVCC: &str = r#"if [ ! -x "$real" ]; then
    echo 'error: this CUDA toolkit has moved or is gone: run `cargo cuda-link init` again' >&2
    exit 127
fi"#;

/// Shell code that sets `real` to the program that the compiler would have found without us. gcc
/// has added its own folders to `COMPILER_PATH`.
fn find_linker(name: &str) -> String {
    format!(
        r#"set -f
IFS=:
real=/usr/bin/{name}
for dir in $COMPILER_PATH $PATH; do
    case $dir in */{VIEWS}/*) continue ;; esac
    [ -x "$dir/{name}" ] && real=$dir/{name} && break
done"#
    )
}

pub(super) fn add_linker_files(
    contents: &mut Contents,
    machine: &Machine,
    system: &System,
    toolkit: &Toolkit,
    companions: &[Companion],
) -> Result<()> {
    let lib = contents::target_dir(machine).join("lib");
    let has = |contents: &Contents, file: &str| contents.0.contains_key(&lib.join(file));
    for name in SHARED_FOR_STATIC {
        if has(contents, &format!("lib{name}.so")) && !has(contents, &format!("lib{name}_static.a"))
        {
            contents.add(
                lib.join(empty_archive(name)),
                Entry::File(EMPTY_ARCHIVE.into()),
            );
        }
    }
    if !has(contents, FOR_STATIC_ONLY) {
        contents.add(
            lib.join("stubs").join(FOR_STATIC_ONLY),
            Entry::File(EMPTY_ARCHIVE.into()),
        );
    }
    if has(contents, "stubs/libcuda.so") {
        let stub = Entry::Link("../lib64/stubs/libcuda.so".into());
        contents.add(Path::new(LINKER_DIR).join("libcuda.so.1"), stub);
    }

    let companion_dirs = companions.iter().map(|companion| &companion.dir);
    let dirs = toolkit.lib_dirs.iter().chain(companion_dirs);
    let mut list = String::new();
    for dir in system.usable(dirs.map(|dir| files::real(dir)).collect()) {
        // In an rpath, a conda environment's `lib` would also replace the system's libraries.
        if !sources::is_prefix(machine, files::parent(&dir)) {
            list += path_text(&dir)?;
            list.push('\n');
        }
    }
    contents.add(RUN_DIRS, Entry::File(list.into()));
    Ok(())
}
