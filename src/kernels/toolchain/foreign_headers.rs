//! Keeps another toolkit's headers from coming before those of the one that compiles and is linked.

use std::path::{Path, PathBuf};

use cuda_link_compile::engine::flags::{self, Kind};
use cuda_link_compile::nvcc;
use cuda_link_core::base::{Code, Finding, Os, Result, files, text};
use cuda_link_core::context::Context;
use cuda_link_core::discover::Toolkit;

use super::options::Options;

const HEADER: &str = "cuda_runtime_api.h";

/// `CPATH`, `-isystem`, raw flags and `NVCC_APPEND_FLAGS` come after our own `-I`, and do no harm.
pub(super) fn check(context: &Context, toolkit: &Toolkit, options: &Options) -> Result<()> {
    let Context { env, machine, .. } = context;
    let Some(our_header) = toolkit.header(HEADER) else {
        return Ok(());
    };
    let mut settings = vec![
        ("Kernels::include".to_owned(), options.includes.clone()),
        (
            "Kernels::host_flag".to_owned(),
            include_dirs(machine.host.os, &options.host_flags),
        ),
    ];
    for name in ["CXX", "CXXFLAGS", nvcc::PREPEND_FLAGS]
        .iter()
        .flat_map(|name| env.forms(name))
    {
        let words = text::words(&env.untracked(&name).unwrap_or_default().to_string_lossy());
        settings.push((name, include_dirs(machine.host.os, &words)));
    }
    for (setting, dirs) in settings {
        for dir in dirs.iter().map(|dir| machine.path(dir)) {
            let header = dir.join(HEADER);
            if header.is_file()
                && !files::same(&header, &our_header)
                && let Some(other) = release(&header)
                && Some(&other) != release(&our_header).as_ref()
            {
                let what = format!(
                    "{setting} names {}, which has the headers of CUDA {other}",
                    dir.display()
                );
                return Err(Finding::fault(Code::ToolkitVersion, what)
                    .why(format!(
                        "the compiler and the runtime are those of {}",
                        toolkit.summary()
                    ))
                    .fix(format!(
                        "take that folder out of {setting}, or set CUDA_HOME to its toolkit"
                    )));
            }
        }
    }
    Ok(())
}

/// The folders that `-I` names in these words, also through `-Xcompiler`.
fn include_dirs(host: Os, words: &[String]) -> Vec<PathBuf> {
    let mut all = flags::parse(words);
    all.extend(flags::for_host_compiler(host, &all));
    let includes = all.iter().filter(|flag| flag.kind == Kind::IncludeDir);
    includes
        .flat_map(|flag| flag.paths())
        .map(PathBuf::from)
        .collect()
}

fn release(header: &Path) -> Option<String> {
    let number = text::defined_number(&files::read_text(header).ok()?, "CUDART_VERSION")?;
    Some(format!("{}.{}", number / 1000, number % 1000 / 10))
}
