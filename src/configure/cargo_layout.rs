//! What cargo and rustc will do with the plan: which linker runs, and where the programs end up.

use std::path::{Path, PathBuf};

use crate::check::{Code, Finding, Result};
use crate::context::Context;
use crate::environment::Environment;
use crate::files;
use crate::package::Package;

/// Whether rustc runs a linker itself, which would reject `-Xlinker`.
pub(crate) fn has_bare_linker(env: &Environment) -> bool {
    let flags = env.cargo("CARGO_ENCODED_RUSTFLAGS").split('\x1f').map(|flag| flag.trim_start_matches("-C"));
    let from_flags = flags.filter_map(|flag| flag.strip_prefix("linker=")).next_back();
    let name = files::name(Path::new(from_flags.unwrap_or(env.cargo("RUSTC_LINKER")))).to_ascii_lowercase();
    let last_word = name.split('.').next().and_then(|stem| stem.rsplit('-').next());
    matches!(last_word, Some("ld" | "lld" | "ld64" | "mold"))
}

/// The folders that programs, tests and examples are written to.
pub(super) fn program_dirs(context: &Context, package: &Package) -> Result<Vec<PathBuf>> {
    let out_dir = context.out_dir()?;
    let Some(built_in) = out_dir.ancestors().find(|dir| files::is_profile_dir(dir)) else {
        context.report(
            Finding::warning(Code::NoRpath, "the DLLs were not put beside the program")
                .why(format!("{} is not inside one of cargo's target folders", out_dir.display()))
                .fix("put libtorch's DLLs on PATH, and set CUDA_LINK_STAGE_DLLS=0"),
        );
        return Ok(Vec::new());
    };
    // `build.build-dir` moves OUT_DIR away from the programs. Cargo puts the host's program folder on this
    // script's library path, which also holds for a package from a registry.
    let variable = if context.env.host.os == crate::target::Os::Apple {
        "DYLD_FALLBACK_LIBRARY_PATH"
    } else {
        context.env.host.library_path_variable()
    };
    let library_path = context.env.untracked(variable).map(|list| context.env.split(list)).unwrap_or_default();
    let profile = files::name(built_in);
    let for_host = library_path.into_iter().find(|dir| dir.ends_with(&profile) && files::is_profile_dir(dir));
    let from_path = for_host.map(|dir| match files::parent(built_in).ends_with(&context.env.target.triple) {
        true => files::parent(&dir).join(&context.env.target.triple).join(&profile),
        false => dir,
    });
    let from_metadata = package
        .split_folders
        .as_ref()
        .and_then(|(build, target)| Some(target.join(built_in.strip_prefix(build).ok()?)));
    let shipped_in = from_path.or(from_metadata).map_or(built_in.to_owned(), |dir| files::tidy(&dir));
    let mut dirs = vec![shipped_in.clone(), shipped_in.join("examples")];
    dirs.extend(["deps", "examples"].map(|name| built_in.join(name)).into_iter().filter(|dir| dir.is_dir()));
    Ok(files::unique(dirs))
}
