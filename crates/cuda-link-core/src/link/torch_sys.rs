//! Detects a torch-sys that was compiled against another libtorch than the one now selected.
//!
//! Without the command's C++ wrapper, torch-sys does not notice another active environment or an
//! upgrade in place. So each run leaves a stamp in `OUT_DIR`. Its first line names the libtorch, and
//! each other line has a digest of one thing that may make cargo rebuild torch-sys.

use std::path::{Path, PathBuf};

use crate::base::{Finding, digest, files};
use crate::check;
use crate::context::{Context, Machine, Variables};
use crate::discover::torch::layout;
use crate::discover::{Libtorch, Source};
use crate::package::{Package, cargo_layout};

const STAMP: &str = "cuda-link/torch-sys-libtorch";
/// `cargo cuda-link` keeps the libtorch's [`version_and_backend`] in this variable, and its C++ wrapper has cargo
/// watch it. An archive that was unpacked over another may leave no newer file.
pub const BUILD_VARIABLE: &str = "__CUDA_LINK_TORCH_BUILD";
/// torch-sys watches some of these variables. Which ones depends on its version and on the
/// libtorch.
const VARIABLES: [&str; 9] = [
    "LIBTORCH_USE_PYTORCH",
    "LIBTORCH_STATIC",
    check::tch::BYPASS,
    "LIBTORCH",
    "LIBTORCH_LIB",
    "LIBTORCH_INCLUDE",
    "LIBTORCH_CXX11_ABI",
    "CXX",
    BUILD_VARIABLE,
];
const TCH_VERSION: &str = "tch";

/// If torch-sys is stale, has the next build redo it, and returns a fault that ends this one.
/// Otherwise updates the stamp, even if the build fails later.
pub fn track(context: &Context, package: &Package, libtorch: &Libtorch) -> Option<Finding> {
    if !package.links_torch_sys() {
        return None;
    }
    let out_dir = context.machine.out_dir().ok()?;
    let fault = check(context, package, libtorch, out_dir);
    if fault.is_some() {
        if let Some(dir) = cargo_layout::profile_dir(out_dir) {
            mark_for_rebuild(dir);
        }
    } else {
        let triggers = triggers(&context.env, package).join("\n");
        let stamp = format!("{}\n{triggers}", identity(libtorch));
        // Without the stamp, the next run only loses this check.
        let _ = files::write(&out_dir.join(STAMP), stamp.as_bytes());
    }
    fault
}

/// Has the next build in this profile's folder compile torch-sys again.
pub fn mark_for_rebuild(profile_dir: &Path) {
    for run in runs_in(profile_dir) {
        // Cargo reruns a script whose output is missing.
        let _ = std::fs::remove_file(run.file);
    }
}

/// Returns a fault if torch-sys is stale for the build script that has this `OUT_DIR`.
pub fn check(
    context: &Context,
    package: &Package,
    libtorch: &Libtorch,
    out_dir: &Path,
) -> Option<Finding> {
    let before = if let Some(reported) = stale_by_report(&context.env, libtorch) {
        reported
    } else if let Ok(stamp) = files::read_text(&out_dir.join(STAMP)) {
        stale_by_stamp(context, package, libtorch, &stamp, out_dir)?
    } else {
        stale_by_python(libtorch, &runs(out_dir))?
    };
    Some(check::tch::stale(&before, &identity(libtorch)))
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

    /// Whether a path that this run has cargo watch has changed since.
    fn is_due(&self) -> bool {
        let mut paths = self.values("rerun-if-changed=").map(Path::new);
        paths.any(|path| path.has_root() && files::modified(path) > files::modified(&self.file))
    }

    fn search_dirs(&self) -> impl Iterator<Item = &Path> {
        let dirs = self.values("rustc-link-search=");
        dirs.map(|dir| Path::new(dir.trim_start_matches("native=")))
    }

    /// Whether it links the libtorch whose root is named in `description`.
    fn links_within(&self, description: &str) -> bool {
        let mut roots = self
            .search_dirs()
            .map(|dir| files::real(files::parent(dir)));
        roots.any(|root| description.contains(&*root.to_string_lossy()))
    }

    fn links(&self, libtorch: &Libtorch) -> bool {
        self.search_dirs()
            .any(|dir| files::same(dir, &libtorch.lib_dir))
    }
}

/// Returns torch-sys's runs in the same profile as `out_dir`.
fn runs(out_dir: &Path) -> Vec<Run> {
    cargo_layout::profile_dir(out_dir)
        .map(runs_in)
        .unwrap_or_default()
}

fn runs_in(profile_dir: &Path) -> Vec<Run> {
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
    // A target folder may also hold the runs of other projects, and of an earlier tch.
    finished.retain(|run| run.links(libtorch) || run.links_within(before));
    for trigger in triggers(&context.env, package) {
        let name = trigger.split(' ').next()?;
        let has_changed = stamp.lines().all(|line| line != trigger);
        if has_changed && (name == TCH_VERSION || finished.iter().any(|run| run.watches(name))) {
            // Cargo rebuilds torch-sys by itself.
            return None;
        }
    }
    let is_current = |run: &Run| run.is_due() || is_built_for(&context.machine, run, libtorch);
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

pub fn version_and_backend(libtorch: &Libtorch) -> String {
    match &libtorch.version {
        Some(version) => format!("{version} {}", libtorch.backend),
        None => libtorch.backend.to_string(),
    }
}

/// Returns a description of `libtorch` that changes whenever torch-sys would have to be rebuilt.
pub fn identity(libtorch: &Libtorch) -> String {
    let mut libtorch = libtorch.clone();
    libtorch.root = files::real(&libtorch.root);
    match libtorch.cxx11_abi {
        Some(false) => format!("{} with the old C++ ABI", libtorch.summary()),
        _ => libtorch.summary(),
    }
}
