//! Adds to a link what a crate that expects NVIDIA's installer leaves out: where the libraries are,
//! both now and when the program runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cuda_link_compile::toolkit_dir::wrappers::{self, ABSENT, LINKER_DIR, SHARED_FOR_STATIC};
use cuda_link_core::base::{Cpu, Target, files, text};
use cuda_link_core::context::{Context, Variables};
use cuda_link_core::discover::cuda::view_origin::VIEWS;
use cuda_link_core::link::shared::RELOCATABLE;
use cuda_link_core::package::{Choices, Rpath};

use crate::cuda_crates::driver;

/// The arguments to put after the linker's own.
pub(super) fn more_arguments(view: &Path, words: &[OsString]) -> Vec<OsString> {
    let words = with_response_files(words);
    let wrappers_dir = view.join(LINKER_DIR);
    // collect2 may start another of our wrappers. This flag does nothing but tell that one.
    let mark = format!("-L{}", wrappers_dir.display());
    if words.contains(&mark) || !is_dynamic_link_for_host(&words) {
        return Vec::new();
    }
    let (context, _) = Context::new(Variables::current());
    let lib = view.join("lib64");
    let mut more: Vec<OsString> = vec![mark.into()];
    // Cargo's configuration cannot add these to a LIBRARY_PATH that the shell has.
    for dir in [lib.clone(), lib.join("stubs"), view.join(ABSENT)] {
        more.push(OsString::from_iter(["-L".into(), dir.into_os_string()]));
    }
    // GNU ld looks for all that a shared library needs. A real driver may have more functions than
    // the stub.
    if !driver::is_loadable(&context) {
        more.extend(["-rpath-link".into(), wrappers_dir.into()]);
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
    // Other build tools manage the rpaths of their own programs.
    if context.env.raw("CARGO_CRATE_NAME").is_some() {
        more.extend(["-rpath-link".into(), lib.into()]);
        more.extend(rpath_arguments(&context, view, &words));
    }
    more
}

/// All that cargo links gets these, since a link does not show which libraries cudarc will open.
fn rpath_arguments(context: &Context, view: &Path, words: &[String]) -> Vec<OsString> {
    let choices = Choices::from_variables(&context.env).unwrap_or_default();
    let is_in_place = choices.rpath.is_none_or(|rpath| rpath == Rpath::Absolute);
    if !is_in_place || context.env.raw(RELOCATABLE).is_some() {
        return Vec::new();
    }
    let mut arguments = Vec::new();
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

/// A long command line comes in a file, as `@FILE`.
fn with_response_files(words: &[OsString]) -> Vec<String> {
    let mut all = Vec::new();
    for word in words.iter().map(|word| word.to_string_lossy()) {
        match word
            .strip_prefix('@')
            .map(|file| files::read_text(file.as_ref()))
        {
            Some(Ok(contents)) => all.extend(text::words(&contents)),
            _ => all.push(word.into_owned()),
        }
    }
    all
}

/// A cross compiler finds our scripts too. It names its target to the linker, after `-m`.
fn is_dynamic_link_for_host(words: &[String]) -> bool {
    let emulation = match Target::running().cpu {
        Cpu::X86_64 => "elf_x86_64",
        Cpu::Aarch64 => "aarch64linux",
        Cpu::Ppc64le => "elf64lppc",
        Cpu::Riscv64 => "elf64lriscv",
        Cpu::Other => return false,
    };
    let has = |flag: &str| words.iter().any(|word| word == flag);
    let is_for_host = has(emulation) || has(&format!("-m{emulation}"));
    is_for_host
        && !["-static", "-r", "--no-dynamic-linker"]
            .into_iter()
            .any(has)
}

fn is_rpath(word: &str) -> bool {
    let name = word.split('=').next().unwrap_or(word);
    ["-rpath", "--rpath", "--enable-new-dtags"].contains(&name)
}

/// The toolkit's own folders, and then the view, which has the names without a version.
fn run_dirs(context: &Context, view: &Path) -> Vec<PathBuf> {
    let mut dirs = wrappers::run_dirs(view);
    // Anyone could put libraries where a view among the temporary files once was.
    let data_dir = context.machine.data_dir(&context.env);
    if data_dir.is_some_and(|dir| view.starts_with(dir.join(VIEWS))) {
        dirs.push(view.join("lib64"));
    }
    // The loader would split a folder at one of these, and expand the other.
    dirs.retain(|dir| !dir.to_string_lossy().contains([':', '$']));
    dirs
}
