//! Keeps cargo's default of rerunning a script when any file of the package changes, which our `rerun-if` lines end.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::rerun::{self, Watched};
use crate::base::files;
use crate::context::{Context, Variables};
use crate::package::cargo_layout;
use crate::package::contents::{self, Contents};
use crate::package::manifest::Manifest;
use crate::package::script::Script;

struct State {
    /// What `Config::watch_package` said in any call of this script.
    stated: Option<bool>,
    /// What to watch when the script ends.
    contents: Option<Contents>,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State { stated: None, contents: None });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn state_choice(watch: Option<bool>) {
    let mut state = state();
    state.stated = watch.or(state.stated);
}

/// Decides whether to watch the package. The lines wait for the script's end, when its own writes can be seen.
#[allow(unsafe_code)]
pub(super) fn prepare(context: &Context) {
    let (mut state, machine) = (state(), &context.machine);
    let is_vendored = machine.package_dir.join(".cargo-checksum.json").exists();
    if machine.out_dir().is_err() || is_vendored || machine.is_downloaded_by_cargo(&machine.package_dir) {
        return;
    }
    let manifest = Manifest::read(&machine.package_dir);
    let chosen = state.stated.or(manifest.choices.watch_package);
    if !chosen.unwrap_or_else(|| relies_on_default(context, &manifest)) {
        state.contents = None;
    } else if state.contents.is_none() {
        context.journal.note("rerun: the whole package is watched, since the script may read its files".to_owned());
        state.contents = Some(contents::list(context, &manifest));
        // SAFETY: the function takes nothing, does not unwind, and lives as long as the process.
        unsafe { libc::atexit(print_at_exit) };
    }
}

/// Whether the script may read files, and may leave it to cargo's default to notice their changes.
fn relies_on_default(context: &Context, manifest: &Manifest) -> bool {
    let source = Script::read(&manifest.build_script);
    if source.is_some_and(|script| script.has_only_our_calls() || script.always_prints_rerun_line()) {
        return false;
    }
    // The last run shows the lines that come from a loop or a library, if this very program made it.
    let program_time = std::env::current_exe().ok().and_then(|program| files::modified(&program));
    let output = context.machine.out_dir().ok().and_then(cargo_layout::script_output);
    let current = output.filter(|output| program_time.is_some() && files::modified(output) >= program_time);
    !current.and_then(|output| files::read_text(&output).ok()).is_some_and(|text| rerun::has_foreign_lines(&text))
}

extern "C" fn print_at_exit() {
    let Some(Contents { files, folders }) = state().contents.take() else { return };
    let (context, _) = Context::new(Variables::current());
    let mut watched = Watched { paths: files, folders: folders.into_iter().collect(), ..Watched::default() };
    // What the script has removed meanwhile would count as changed for ever.
    watched.paths.retain(|path| path.exists());
    watched.folders.retain(|path| path.exists());
    rerun::print(&context.env, &context.machine, watched);
}
