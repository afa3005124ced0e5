//! The only writer of `cargo:` lines and of a plan's files. It decides nothing.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use super::contents::Plan;
use super::directive::{Directive, path_text};
use super::record::{self, Record};
use super::stage;
use crate::base::{Finding, Result, files};
use crate::context::{Context, Journal, Machine, Variables};

/// Declared even after a failure, so that a fallback compiles without `unexpected_cfgs` warnings.
const CHECK_CFG: &str = r#"cargo::rustc-check-cfg=cfg(cuda_link, values("torch", "gpu", "cuda", "hip", "xpu"))"#;

/// What the earlier calls of this build script have named, and have recorded.
static LIBRARIES: Mutex<Vec<String>> = Mutex::new(Vec::new());
static RECORDS: Mutex<Vec<Record>> = Mutex::new(Vec::new());

/// Writes the plan's files, and returns its lines. Nothing is written if one of them cannot be spelled.
pub(crate) fn carry_out(machine: &Machine, journal: &Journal, plan: Plan) -> Result<Vec<String>> {
    let lines = plan.directives.iter().map(Directive::line).collect::<Result<Vec<_>>>()?;
    for (path, contents) in &plan.files {
        files::write(path, contents).map_err(|error| Finding::unwritable(path, &error))?;
    }
    stage::dlls(journal, &plan.dlls, &plan.program_dirs)?;
    add_record(machine, plan.record)?;

    let (mut named, mut folders) = (LIBRARIES.lock().unwrap_or_else(PoisonError::into_inner), HashSet::new());
    let mut is_new = |directive: &Directive| match directive {
        Directive::Search(dir) => folders.insert(dir.clone()),
        // rustc rejects a second mention of a library that has modifiers.
        Directive::Library(spec) if spec.contains(':') && named.contains(spec) => false,
        Directive::Library(spec) => {
            named.push(spec.clone());
            true
        }
        _ => true,
    };
    Ok(plan.directives.iter().zip(lines).filter(|(directive, _)| is_new(directive)).map(|(_, line)| line).collect())
}

fn record_file(machine: &Machine) -> Option<PathBuf> {
    Some(machine.work_dir().ok()?.join("record.toml"))
}

/// Replaces what an earlier run of the script recorded. Outside a build script there is no record.
pub(crate) fn add_record(machine: &Machine, record: Record) -> Result<()> {
    let Some(path) = record_file(machine) else { return Ok(()) };
    let mut records = RECORDS.lock().unwrap_or_else(PoisonError::into_inner);
    records.push(record);
    files::write(&path, record::document(&records).as_bytes()).map_err(|error| {
        records.pop();
        Finding::unwritable(&path, &error)
    })
}

/// A record that no longer describes the build is worse than none.
pub(crate) fn remove_record(machine: &Machine) {
    let _ = record_file(machine).map(fs::remove_file);
}

/// The lines that the user is to see: the warnings, and on request the trail and the `directives`.
pub(crate) fn messages(env: &Variables, journal: &Journal, directives: &[String]) -> Vec<String> {
    let mut messages: Vec<_> = journal.warnings().iter().map(Finding::to_string).collect();
    if env.shows_trail() {
        messages.extend(journal.trail());
        messages.extend(directives.iter().map(|line| format!("directive: {line}")));
    }
    messages.iter().flat_map(|message| message.split(['\n', '\r'])).map(|line| format!("cuda-link: {line}")).collect()
}

/// Prints the `directives`, the messages, and what cargo is to watch.
pub(crate) fn print(context: &Context, directives: &[String]) {
    let Context { env, machine, journal, .. } = context;
    let mut lines = directives.to_vec();
    lines.extend(messages(env, journal, directives).iter().map(|line| format!("cargo::warning={line}")));
    lines.push(CHECK_CFG.to_owned());
    for name in env.names_read().iter().filter(|name| !name.contains(['\n', '\r'])) {
        lines.push(format!("cargo::rerun-if-env-changed={name}"));
    }
    for path in journal.watched() {
        // The nearest folder with a name that a line can hold stands in for a path that has none.
        let spelled = path.ancestors().take(2).find_map(|path| path_text(path).ok());
        lines.extend(spelled.map(|path| format!("cargo::rerun-if-changed={path}")));
    }
    if machine.out_dir().is_ok() {
        // If cargo has stopped reading, there is nobody left to tell.
        let _ = std::io::stdout().lock().write_all((lines.join("\n") + "\n").as_bytes());
    }
}
