//! Does for a link that has libtorch what `configure()` would have done.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use cuda_link_core::base::{Faults, files};
use cuda_link_core::context::Context;
use cuda_link_core::discover::torch::search;
use cuda_link_core::link::unconfigured;
use itertools::Itertools;

const CORE_LIBRARY: &str = "libtorch_cpu.so";
/// The linker scripts through which a dependency's `configure()` links libtorch.
const SCRIPTS: [&str; 2] = ["libcuda_link_*.a", "libtorch_cpu.a"];

/// `words` are the `arguments` as text, with those of any response file.
pub(super) fn amend(
    context: &Context,
    words: &[String],
    arguments: &mut Vec<OsString>,
) -> Result<(), Faults> {
    let dirs = Vec::from_iter(
        words
            .iter()
            .filter_map(|word| word.strip_prefix("-L"))
            .map(Path::new),
    );
    let names_libtorch = words
        .iter()
        .any(|word| word == "-ltorch_cpu" || word == "-ltorch");
    if !names_libtorch || is_left_alone(context) || is_configured(context, words, &dirs) {
        return Ok(());
    }
    let lib_dir = dirs.iter().find(|dir| dir.join(CORE_LIBRARY).exists());
    let Some(libtorch) = lib_dir.and_then(|dir| search::in_lib_dir(context, dir)) else {
        return Ok(());
    };
    let changes = unconfigured::plan(context, &libtorch)?;
    // The build.rs that tch users copy passes these. lld and mold reject the first, and the second
    // would put this machine's folder into a bundle.
    let mut unwanted = vec![
        "--copy-dt-needed-entries".to_owned(),
        format!("-rpath={}", libtorch.lib_dir.display()),
    ];
    unwanted.extend(changes.left_out.iter().map(|name| format!("-l{name}")));
    arguments.retain(|argument| unwanted.iter().all(|word| OsStr::new(word) != argument));
    arguments.extend(changes.arguments.into_iter().map(OsString::from));
    Ok(())
}

/// A static libtorch needs no rpath, and a Python extension must use the libtorch of its process.
fn is_left_alone(context: &Context) -> bool {
    let env = &context.env;
    env.flag("LIBTORCH_STATIC") == Ok(Some(true))
        || env.raw("PYO3_BUILD_EXTENSION_MODULE").is_some()
}

/// Whether a build script has linked libtorch through cuda-link, whose choices then stand.
fn is_configured(context: &Context, words: &[String], dirs: &[&Path]) -> bool {
    let ours = dirs
        .iter()
        .filter(|dir| files::parent(dir).ends_with("out/cuda-link"));
    let mut scripts = ours
        .cartesian_product(SCRIPTS)
        .flat_map(|(dir, name)| files::matching(dir, name));
    // Every `configure()` sets this one for its own package.
    context.env.raw("CUDA_LINK_TORCH_VERSION").is_some()
        || words
            .iter()
            .any(|word| Path::new(word).ends_with(CORE_LIBRARY))
        || scripts
            .any(|script| files::read_text(&script).is_ok_and(|text| text.contains(CORE_LIBRARY)))
}
