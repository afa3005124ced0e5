//! Keeps another toolkit's headers from coming before those of the one that compiles and is linked.

use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Finding, Result, files, text};
use cuda_link_core::context::Context;
use cuda_link_core::discover::Toolkit;

use super::footprint;
use super::options::Options;
use super::raw_flags::VARIABLES;

const HEADER: &str = "cuda_runtime_api.h";

/// `CPATH`, `-isystem`, raw flags and `NVCC_APPEND_FLAGS` come after our own `-I`, and so do no such harm.
pub(super) fn check(context: &Context, toolkit: &Toolkit, options: &Options) -> Result<()> {
    let Context { env, machine, .. } = context;
    let Some(own) = toolkit.header(HEADER) else {
        return Ok(());
    };
    let mut named: Vec<(String, Vec<PathBuf>)> = vec![
        ("Kernels::include".to_owned(), options.includes.clone()),
        (
            "Kernels::host_flag".to_owned(),
            footprint::early_folders(&options.host_flags),
        ),
    ];
    for name in ["CXX", "CXXFLAGS", VARIABLES[0]]
        .iter()
        .flat_map(|name| env.forms(name))
    {
        let words = text::words(&env.untracked(&name).unwrap_or_default().to_string_lossy());
        named.push((name, footprint::early_folders(&words)));
    }
    for (setting, folders) in named {
        for folder in folders.iter().map(|dir| machine.path(dir)) {
            let other = folder.join(HEADER);
            let is_other = other.is_file() && !files::same(&other, &own);
            if let Some(foreign) = is_other
                .then(|| release(&other))
                .flatten()
                .filter(|it| Some(it) != release(&own).as_ref())
            {
                let what = format!(
                    "{setting} names {}, which has the headers of CUDA {foreign}",
                    folder.display()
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

fn release(header: &Path) -> Option<String> {
    let number = text::defined_number(&files::read_text(header).ok()?, "CUDART_VERSION")?;
    Some(format!("{}.{}", number / 1000, number % 1000 / 10))
}
