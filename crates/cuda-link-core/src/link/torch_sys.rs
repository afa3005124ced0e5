//! Keeps track of the libtorch that torch-sys was built against.
//!
//! torch-sys does not notice another active environment or an upgrade in place, and keeps what it compiled before.
//! So each run leaves a record: the libtorch, then a digest of each thing that may make cargo rebuild torch-sys.

use std::path::{Path, PathBuf};

use crate::base::{Finding, digest, files};
use crate::check;
use crate::context::{Context, Machine, Variables};
use crate::discover::torch::layout;
use crate::discover::torch::search::PROJECT_LINK;
use crate::discover::{Libtorch, Source};
use crate::package::{Package, cargo_layout};

const RECORD: &str = "cuda-link/torch-sys-libtorch";
/// torch-sys watches some of these. Which ones depends on its version and on the libtorch.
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

/// The fault, if torch-sys is stale. Otherwise the record is brought up to date, even if the build fails later.
pub fn track(context: &Context, package: &Package, libtorch: &Libtorch) -> Option<Finding> {
    let out_dir = context
        .machine
        .out_dir()
        .ok()
        .filter(|_| package.links_torch_sys())?;
    let fault = check(context, package, libtorch, out_dir);
    if fault.is_none() {
        let record = format!(
            "{}\n{}",
            identity(libtorch),
            triggers(&context.env, package).join("\n")
        );
        // Without the record the next run only loses this check.
        let _ = files::write(&out_dir.join(RECORD), record.as_bytes());
    }
    fault
}

/// The fault, if torch-sys is stale for the build script that has this `OUT_DIR`.
pub fn check(
    context: &Context,
    package: &Package,
    libtorch: &Libtorch,
    out_dir: &Path,
) -> Option<Finding> {
    let Context { env, machine, .. } = context;
    let before = other_reported(env, libtorch).or_else(|| {
        match files::read_text(&out_dir.join(RECORD)) {
            Ok(record) => other_recorded(context, package, libtorch, &record, out_dir),
            Err(_) => other_python(libtorch, &runs(out_dir)),
        }
    })?;
    let usual_root = package.whole_target_dir.as_deref();
    let flags = cargo_layout::profile_dir(out_dir)
        .map(|dir| cargo_layout::flags_for(dir, &machine.target.triple, usual_root));
    let clean = format!(
        "cargo clean -p torch-sys -p {}{}",
        env.cargo("CARGO_PKG_NAME"),
        flags.unwrap_or_default()
    );
    Some(check::tch::stale(&before, &identity(libtorch), clean))
}

/// A line for each thing that may make cargo rebuild torch-sys: its name, and a digest of its value.
fn triggers(env: &Variables, package: &Package) -> Vec<String> {
    let variables = VARIABLES
        .iter()
        .map(|name| format!("{name} {}", digest::short(&env.raw(name))));
    variables
        .chain([format!(
            "{TCH_VERSION} {}",
            digest::short(&package.tch_version)
        )])
        .collect()
}

/// The last run of one of torch-sys's build scripts.
struct Run {
    /// The file that has what it printed, and its text. Both are empty while it has never finished.
    file: PathBuf,
    output: String,
}

impl Run {
    fn watches(&self, variable: &str) -> bool {
        self.output.lines().any(|line| {
            line.split_once("rerun-if-env-changed=")
                .is_some_and(|(_, name)| name == variable)
        })
    }

    fn search_dirs(&self) -> impl Iterator<Item = &Path> {
        let dirs = self
            .output
            .lines()
            .filter_map(|line| line.split_once("rustc-link-search="));
        dirs.map(|(_, dir)| Path::new(dir.trim_start_matches("native=")))
    }

    fn links(&self, libtorch: &Libtorch) -> bool {
        self.search_dirs()
            .any(|dir| files::same(dir, &libtorch.lib_dir))
    }
}

/// Those in the same profile as `out_dir`.
fn runs(out_dir: &Path) -> Vec<Run> {
    let all = cargo_layout::profile_dir(out_dir)
        .map(cargo_layout::out_dirs)
        .unwrap_or_default();
    let files = all
        .iter()
        .filter(|(name, _)| name == "torch-sys")
        .map(|(_, dir)| cargo_layout::script_output(dir).unwrap_or_default());
    files
        .map(|file| Run {
            output: files::read_text(&file).unwrap_or_default(),
            file,
        })
        .collect()
}

/// The folder that torch-sys itself reports to a direct dependent, if it is not this libtorch's.
fn other_reported(env: &Variables, libtorch: &Libtorch) -> Option<String> {
    let dir = Path::new(env.untracked("DEP_TCH_LIBTORCH_LIB")?);
    let is_own =
        files::same(dir, &libtorch.lib_dir) || libtorch.lib_dir.starts_with(files::parent(dir));
    (!is_own).then(|| dir.display().to_string())
}

/// The libtorch in the `record`, if it is another and torch-sys is still built for it.
fn other_recorded(
    context: &Context,
    package: &Package,
    libtorch: &Libtorch,
    record: &str,
    out_dir: &Path,
) -> Option<String> {
    let before = record
        .lines()
        .next()
        .filter(|before| *before != identity(libtorch))?;
    let mut finished = runs(out_dir);
    finished.retain(|run| !run.output.is_empty());
    let is_watched =
        |name: &str| name == TCH_VERSION || finished.iter().any(|run| run.watches(name));
    let mut changed = triggers(&context.env, package);
    changed.retain(|trigger| record.lines().all(|line| line != trigger));
    let will_rebuild = changed
        .iter()
        .filter_map(|trigger| trigger.split(' ').next())
        .any(is_watched);
    let is_current = finished
        .iter()
        .all(|run| is_built_for(&context.machine, run, libtorch));
    (!will_rebuild && !is_current).then(|| before.to_owned())
}

/// Where torch-sys asked another Python before our first run. Nothing that it watches has changed since.
fn other_python(libtorch: &Libtorch, runs: &[Run]) -> Option<String> {
    let asked_other = |run: &Run| {
        run.watches("LIBTORCH_USE_PYTORCH") && !run.watches("LIBTORCH") && !run.links(libtorch)
    };
    if libtorch.source != Source::Python || !runs.iter().all(asked_other) {
        return None;
    }
    Some(runs.first()?.search_dirs().next()?.display().to_string())
}

/// Whether this run was for this libtorch as it now is, as when another member of the workspace has had it rebuilt.
fn is_built_for(machine: &Machine, run: &Run, libtorch: &Libtorch) -> bool {
    let library = files::identity(
        &libtorch
            .lib_dir
            .join(layout::marker(&machine.target, libtorch.is_static)),
    );
    let link = libtorch
        .root
        .symlink_metadata()
        .ok()
        .filter(|root| root.is_symlink())
        .and_then(|link| link.modified().ok());
    run.links(libtorch)
        && files::identity(&run.file).map(|file| file.changed)
            > library.map(|file| file.changed).max(link)
}

/// What tells this libtorch from one that torch-sys would have to be rebuilt for.
pub fn identity(libtorch: &Libtorch) -> String {
    let abi = if libtorch.cxx11_abi == Some(false) {
        " with the old C++ ABI"
    } else {
        ""
    };
    // Behind `init`'s link, another copy of the same build serves as well.
    let root = if libtorch.root.ends_with(PROJECT_LINK) {
        libtorch.root.clone()
    } else {
        files::real(&libtorch.root)
    };
    format!(
        "{}{abi}",
        Libtorch {
            root,
            ..libtorch.clone()
        }
        .summary()
    )
}
