//! Detects a torch-sys that was compiled against another libtorch than the one now selected.
//!
//! torch-sys does not notice another active environment or an upgrade in place, and keeps what it
//! compiled before. So each run leaves a stamp in `OUT_DIR`. Its first line names the libtorch, and
//! each other line has a digest of one thing that may make cargo rebuild torch-sys.

use std::path::{Path, PathBuf};

use crate::base::{Finding, digest, files};
use crate::check;
use crate::context::{Context, Machine, Variables};
use crate::discover::torch::layout;
use crate::discover::torch::search::PROJECT_LINK;
use crate::discover::{Libtorch, Source};
use crate::package::{Package, cargo_layout};

const STAMP: &str = "cuda-link/torch-sys-libtorch";
/// torch-sys watches some of these variables. Which ones depends on its version and on the
/// libtorch.
const VARIABLES: [&str; 7] = [
    "LIBTORCH_USE_PYTORCH",
    "LIBTORCH_STATIC",
    check::tch::BYPASS,
    "LIBTORCH",
    "LIBTORCH_LIB",
    "LIBTORCH_INCLUDE",
    "LIBTORCH_CXX11_ABI",
];
const TCH_VERSION: &str = "tch";

/// Returns a fault if torch-sys is stale. Otherwise updates the stamp, even if the build fails
/// later.
pub fn track(context: &Context, package: &Package, libtorch: &Libtorch) -> Option<Finding> {
    if !package.links_torch_sys() {
        return None;
    }
    let out_dir = context.machine.out_dir().ok()?;
    let fault = check(context, package, libtorch, out_dir);
    if fault.is_none() {
        let triggers = triggers(&context.env, package).join("\n");
        let stamp = format!("{}\n{triggers}", identity(libtorch));
        // Without the stamp, the next run only loses this check.
        let _ = files::write(&out_dir.join(STAMP), stamp.as_bytes());
    }
    fault
}

/// Returns a fault if torch-sys is stale for the build script that has this `OUT_DIR`.
pub fn check(
    context: &Context,
    package: &Package,
    libtorch: &Libtorch,
    out_dir: &Path,
) -> Option<Finding> {
    let Context { env, machine, .. } = context;
    let before = if let Some(reported) = stale_by_report(env, libtorch) {
        reported
    } else if let Ok(stamp) = files::read_text(&out_dir.join(STAMP)) {
        stale_by_stamp(context, package, libtorch, &stamp, out_dir)?
    } else {
        stale_by_python(libtorch, &runs(out_dir))?
    };
    let name = env.cargo("CARGO_PKG_NAME");
    let mut clean = format!("cargo clean -p torch-sys -p {name}");
    if let Some(dir) = cargo_layout::profile_dir(out_dir) {
        let usual_root = package.whole_target_dir.as_deref();
        clean += &cargo_layout::flags_for(dir, &machine.target.triple, usual_root);
    }
    Some(check::tch::stale(&before, &identity(libtorch), clean))
}

/// Returns a line for each thing that may make cargo rebuild torch-sys: its name, and a digest of
/// its value.
fn triggers(env: &Variables, package: &Package) -> Vec<String> {
    let line = |name: &str| format!("{name} {}", digest::short(&env.raw(name)));
    let mut lines = VARIABLES.map(line).to_vec();
    let tch = digest::short(&package.tch_version);
    lines.push(format!("{TCH_VERSION} {tch}"));
    lines
}

/// The last run of one of torch-sys's build scripts. Both fields are empty if it never finished.
struct Run {
    /// The file in which cargo keeps `output`.
    file: PathBuf,
    output: String,
}

impl Run {
    /// Returns what follows `key` on each line that has it.
    fn values(&self, key: &'static str) -> impl Iterator<Item = &str> {
        let lines = self.output.lines();
        lines.filter_map(move |line| Some(line.split_once(key)?.1))
    }

    fn watches(&self, variable: &str) -> bool {
        let mut names = self.values("rerun-if-env-changed=");
        names.any(|name| name == variable)
    }

    fn search_dirs(&self) -> impl Iterator<Item = &Path> {
        let dirs = self.values("rustc-link-search=");
        dirs.map(|dir| Path::new(dir.trim_start_matches("native=")))
    }

    fn links(&self, libtorch: &Libtorch) -> bool {
        self.search_dirs()
            .any(|dir| files::same(dir, &libtorch.lib_dir))
    }
}

/// Returns torch-sys's runs in the same profile as `out_dir`.
fn runs(out_dir: &Path) -> Vec<Run> {
    let Some(profile_dir) = cargo_layout::profile_dir(out_dir) else {
        return Vec::new();
    };
    let mut runs = Vec::new();
    for (package, dir) in cargo_layout::out_dirs(profile_dir) {
        if package == "torch-sys" {
            let file = cargo_layout::script_output(&dir).unwrap_or_default();
            let output = files::read_text(&file).unwrap_or_default();
            runs.push(Run { file, output });
        }
    }
    runs
}

/// Returns the folder that torch-sys reports to a direct dependent, unless it is `libtorch`'s.
fn stale_by_report(env: &Variables, libtorch: &Libtorch) -> Option<String> {
    let dir = Path::new(env.untracked("DEP_TCH_LIBTORCH_LIB")?);
    if files::same(dir, &libtorch.lib_dir) || libtorch.lib_dir.starts_with(files::parent(dir)) {
        return None;
    }
    Some(dir.display().to_string())
}

/// Returns the libtorch in the `stamp`, if it is not `libtorch` and torch-sys will stay built for
/// it.
fn stale_by_stamp(
    context: &Context,
    package: &Package,
    libtorch: &Libtorch,
    stamp: &str,
    out_dir: &Path,
) -> Option<String> {
    let before = stamp.lines().next()?;
    if before == identity(libtorch) {
        return None;
    }
    let mut finished = runs(out_dir);
    finished.retain(|run| !run.output.is_empty());
    for trigger in triggers(&context.env, package) {
        let name = trigger.split(' ').next()?;
        let has_changed = stamp.lines().all(|line| line != trigger);
        if has_changed && (name == TCH_VERSION || finished.iter().any(|run| run.watches(name))) {
            // Cargo rebuilds torch-sys by itself.
            return None;
        }
    }
    let is_current = |run| is_built_for(&context.machine, run, libtorch);
    if finished.iter().all(is_current) {
        return None;
    }
    Some(before.to_owned())
}

/// Returns the folder that torch-sys got from another Python, before there was a stamp. torch-sys
/// watches no variable that changes with the active environment.
fn stale_by_python(libtorch: &Libtorch, runs: &[Run]) -> Option<String> {
    let asked_other = |run: &Run| {
        run.watches("LIBTORCH_USE_PYTORCH") && !run.watches("LIBTORCH") && !run.links(libtorch)
    };
    if libtorch.source != Source::Python || !runs.iter().all(asked_other) {
        return None;
    }
    Some(runs.first()?.search_dirs().next()?.display().to_string())
}

/// Whether `run` links `libtorch` and is newer than its files. That happens when another member of
/// the workspace has had torch-sys rebuilt.
fn is_built_for(machine: &Machine, run: &Run, libtorch: &Libtorch) -> bool {
    let changed = |path: &Path| files::identity(path).map(|file| file.changed);
    let marker = layout::marker(&machine.target, libtorch.is_static);
    let mut installed = changed(&libtorch.lib_dir.join(marker));
    if let Ok(root) = libtorch.root.symlink_metadata()
        && root.is_symlink()
    {
        installed = installed.max(root.modified().ok());
    }
    run.links(libtorch) && changed(&run.file) > installed
}

/// Returns a description of `libtorch` that changes whenever torch-sys would have to be rebuilt.
pub fn identity(libtorch: &Libtorch) -> String {
    let mut libtorch = libtorch.clone();
    // Behind the symlink that `cargo cuda-link init` makes, any copy of the same build will do.
    if !libtorch.root.ends_with(PROJECT_LINK) {
        libtorch.root = files::real(&libtorch.root);
    }
    match libtorch.cxx11_abi {
        Some(false) => format!("{} with the old C++ ABI", libtorch.summary()),
        _ => libtorch.summary(),
    }
}
