//! Restores cargo's default of rerunning a build script when any file of the package changes.
//!
//! Cargo drops that default once a script prints a `rerun-if` line, as cuda-link does. The rest of
//! the script may rely on the default, so the package's files are watched unless it clearly does
//! not.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use super::console;
use super::rerun::{self, Watched};
use crate::base::{digest, exit, files};
use crate::context::{Context, Machine, Variables};
use crate::package::manifest::Manifest;
use crate::package::script::Script;
use crate::package::{cargo_layout, contents};

/// The last value that any call of this script gave `Config::watch_package`.
fn stated() -> MutexGuard<'static, Option<bool>> {
    static STATED: Mutex<Option<bool>> = Mutex::new(None);
    STATED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records one call's `Config::watch_package`. `None` leaves an earlier value in place.
pub fn state_choice(watch: Option<bool>) {
    let mut stated = stated();
    *stated = watch.or(*stated);
}

/// Prints the lines when the script ends, since a later call may still set `watch_package`.
pub(super) fn print_at_exit() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| exit::on_success(|| print(&Context::new(Variables::current()).0)));
}

fn print(context: &Context) {
    let Context { env, machine, .. } = context;
    let is_vendored = machine.package_dir.join(".cargo-checksum.json").exists();
    if is_vendored || machine.is_downloaded_by_cargo(&machine.package_dir) {
        return;
    }
    let manifest = Manifest::read(&machine.package_dir);
    let chosen = stated().or(manifest.choices.watch_package);
    if !chosen.unwrap_or_else(|| may_rely_on_default(&manifest)) {
        return;
    }
    let watched = if chosen.is_none()
        && let Some(watched) = unchanged_since_last_run(env, machine)
    {
        watched
    } else {
        console::say("rerun: the whole package is watched, since the script may read its files");
        let contents = contents::list(context, &manifest);
        Watched {
            paths: contents.files,
            folders: contents.folders,
            ..Watched::default()
        }
    };
    console::write([environment_line(env)]);
    rerun::print(machine, watched);
}

/// Whether the script may read files without printing `rerun-if` lines for them.
fn may_rely_on_default(manifest: &Manifest) -> bool {
    let script = Script::read(&manifest.build_script);
    !script.is_some_and(|script| script.has_only_our_calls() || script.always_prints_rerun_line())
}

/// Returns what the script itself watched in its last run. Returns `None` if it watched nothing, or
/// if any of that has changed.
///
/// Without cuda-link, cargo would not have rerun the script in that case, and would go on watching
/// only those things. This catches the `rerun-if` lines that the script's source does not show,
/// such as those from a loop or a library.
fn unchanged_since_last_run(env: &Variables, machine: &Machine) -> Option<Watched> {
    let output_file = cargo_layout::script_output(machine.out_dir().ok()?)?;
    let output = files::read_text(&output_file).ok()?;
    let last_run = files::modified(&output_file)?;
    let watched = rerun::watched_by_script(&output);
    if watched.paths.is_empty() && watched.variables.is_empty() {
        return None;
    }
    let script = std::env::current_exe().ok()?;
    for path in watched.paths.iter().chain([&script]) {
        if files::newest_time(&machine.package_dir.join(path))? > last_run {
            return None;
        }
    }
    if !watched.variables.is_empty() && !output.contains(&environment_line(env)) {
        return None;
    }
    Some(watched)
}

/// Returns a line with a digest of all variables. Only the next run can see which of them the
/// script watches.
fn environment_line(env: &Variables) -> String {
    let mut stable = BTreeMap::from_iter(&env.all);
    // These name the jobserver, which is new in every build.
    stable.retain(|name, _| !name.ends_with("MAKEFLAGS"));
    format!("cuda-link environment: {}", digest::short(&stable))
}
