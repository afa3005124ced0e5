//! Runs one call of torch-sys's C++ compiler through the compile engine.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::process::ExitStatus;

use cuda_link_compile::engine::{self, Compiler, Dialect, Parsed};
use cuda_link_compile::toolkit_dir;
use cuda_link_core::base::{Result, files, text};
use cuda_link_core::context::{Context, Variables};
use cuda_link_core::discover::Libtorch;
use cuda_link_core::discover::torch::search;
use cuda_link_core::link::torch_sys::BUILD_VARIABLE;
use cuda_link_core::plan::path_text;

use super::cached;
use crate::torch_crates;

/// torch-sys names libtorch's library folder after this. A compile ignores the flag.
const RPATH_FLAG: &str = "-Wl,-rpath=";
/// The linker's wrapper reads the user's variables here, and only a rebuild of torch-sys makes cargo link again.
const WATCHED: [&str; 4] = [
    BUILD_VARIABLE,
    "CUDA_LINK_GPU",
    "CUDA_LINK_RPATH",
    "CUDA_LINK_RUNPATH",
];

/// Returns `None` if the real compiler is to run in place of this process, with the same arguments.
pub(super) fn run(real: &OsStr, words: &[OsString]) -> Result<Option<ExitStatus>> {
    let (context, _) = Context::new(Variables::current());
    let Some(mut words) = cached::as_text(words) else {
        return Ok(None);
    };
    let lib_dir = words.iter().find_map(|word| word.strip_prefix(RPATH_FLAG));
    let Some(libtorch) = lib_dir.and_then(|dir| search::in_lib_dir(&context, dir.as_ref())) else {
        return Ok(None);
    };
    if let Some(tch) = text::version(context.env.cargo("CARGO_PKG_VERSION")) {
        torch_crates::require_match(&context, tch, &libtorch)?;
    }
    have_cargo_watch_libtorch(&context);

    words.retain(|word| !word.starts_with(RPATH_FLAG));
    let Some(compiler) = compiler(&context, real, &libtorch) else {
        return Ok(None);
    };
    match engine::parse(&compiler, &words) {
        Parsed::Compile(compile) => cached::compile(&context, compiler, Vec::new(), compile),
        Parsed::NotCacheable(_) | Parsed::NotACompile => Ok(None),
    }
}

/// torch-sys would not notice an upgrade in place. Our output reaches cargo as its script's does.
fn have_cargo_watch_libtorch(context: &Context) {
    let mut lines = String::new();
    for name in WATCHED {
        lines += &format!("cargo:rerun-if-env-changed={name}\n");
    }
    for path in context.journal.watched() {
        if let Ok(text) = path_text(&path)
            && !context.machine.is_generated(&path)
        {
            lines += &format!("cargo:rerun-if-changed={text}\n");
        }
    }
    // One write, since another compile has the same output.
    let _ = io::stdout().write_all(lines.as_bytes());
}

fn compiler(context: &Context, real: &OsStr, libtorch: &Libtorch) -> Option<Compiler> {
    Some(Compiler {
        dialect: Dialect::Gcc,
        program: context.tools.program(real.to_str()?)?,
        root: files::tidy(libtorch.include_dirs.first()?),
        view: None,
        // The digests of its programs tell it from any other.
        version: String::new(),
        include_dirs: libtorch.include_dirs.clone(),
        host: context.machine.host.clone(),
        working_dir: std::env::current_dir().ok()?,
        env: toolkit_dir::for_compiler(&context.env),
    })
}
