//! Adds to a link what other people's crates leave out.

mod libtorch;
mod toolkit;

use std::ffi::OsString;
use std::path::Path;

use cuda_link_compile::toolkit_dir::wrappers::{self, LINKER_DIR};
use cuda_link_core::base::{Cpu, Faults, Target, files, text};
use cuda_link_core::context::{Context, Variables};

/// The arguments for the real linker. `view` is the folder of the wrapper that got `given`.
pub(super) fn arguments(view: &Path, given: &[OsString]) -> Result<Vec<OsString>, Faults> {
    let mut arguments = given.to_vec();
    let words = with_response_files(given);
    // collect2 may start another of our wrappers. This flag does nothing but tell that one.
    let mark = format!("-L{}", view.join(LINKER_DIR).display());
    if words.contains(&mark) || !is_dynamic_link_for_host(&words) {
        return Ok(arguments);
    }
    arguments.push(mark.into());
    let (context, _) = Context::new(Variables::current());
    // Other build tools manage the rpaths of their own programs.
    let is_for_cargo = context.env.raw("CARGO_CRATE_NAME").is_some();
    // This comes first, so that libtorch gets the CUDA libraries that it was installed with.
    if is_for_cargo {
        libtorch::amend(&context, &words, &mut arguments)?;
    }
    if wrappers::has_toolkit(view) {
        arguments.extend(toolkit::search_arguments(&context, view));
        if is_for_cargo {
            arguments.extend(toolkit::rpath_arguments(&context, view, &words));
        }
    }
    Ok(arguments)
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
