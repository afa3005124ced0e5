//! Keeps cargo's default of rerunning a script when any file of the package changes, which our `rerun-if` lines end.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use super::console;
use super::rerun::{self, Watched};
use crate::base::{digest, exit, files};
use crate::context::{Context, Variables};
use crate::package::manifest::Manifest;
use crate::package::script::Script;
use crate::package::{cargo_layout, contents};

/// What `Config::watch_package` said in any call of this script.
fn stated() -> MutexGuard<'static, Option<bool>> {
    static STATED: Mutex<Option<bool>> = Mutex::new(None);
    STATED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn state_choice(watch: Option<bool>) {
    let mut stated = stated();
    *stated = watch.or(*stated);
}

/// The decision waits for the script's end, since a later call may state a choice.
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
    let last_watched = if chosen.is_none() {
        unchanged_since_last_run(context)
    } else {
        None
    };
    let watched = last_watched.unwrap_or_else(|| {
        console::say("rerun: the whole package is watched, since the script may read its files");
        let contents = contents::list(context, &manifest);
        Watched {
            paths: contents.files,
            folders: contents.folders,
            ..Watched::default()
        }
    });
    console::write([environment_line(env)].into_iter());
    rerun::print(env, machine, watched);
}

/// Whether the script may read files, and may leave it to cargo's default to notice their changes.
fn may_rely_on_default(manifest: &Manifest) -> bool {
    let script = Script::read(&manifest.build_script);
    !script.is_some_and(|script| script.has_only_our_calls() || script.always_prints_rerun_line())
}

/// What the script itself watched in its last run, if that is something and none of it has changed.
///
/// Without us, cargo would then not have rerun the script, and would go on watching just that. This is how we learn of
/// the lines that come from a loop or a library.
fn unchanged_since_last_run(Context { env, machine, .. }: &Context) -> Option<Watched> {
    let output_file = cargo_layout::script_output(machine.out_dir().ok()?)?;
    let (output, last_run) = (
        files::read_text(&output_file).ok()?,
        files::modified(&output_file)?,
    );
    let watched = rerun::watched_by_script(&output);
    let program = std::env::current_exe().ok()?;

    let mut paths = watched
        .paths
        .iter()
        .map(|path| machine.package_dir.join(path))
        .chain([program]);
    let has_same_paths =
        paths.all(|path| files::newest_time(&path).is_some_and(|time| time <= last_run));
    let has_same_variables =
        watched.variables.is_empty() || output.contains(&environment_line(env));
    let is_empty = watched.paths.is_empty() && watched.variables.is_empty();
    (has_same_paths && has_same_variables && !is_empty).then_some(watched)
}

/// One digest of all variables, since only the next run learns which of them the script watches.
fn environment_line(env: &Variables) -> String {
    let stable = BTreeMap::from_iter(
        env.all
            .iter()
            .filter(|(name, _)| !name.ends_with("MAKEFLAGS")),
    );
    format!("cuda-link environment: {}", digest::short(&stable))
}
