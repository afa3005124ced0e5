//! Carries out a plan: writes its files, and prints its `cargo:` lines. Nothing is decided here.

use std::collections::HashSet;
use std::fs;
use std::sync::{Mutex, PoisonError};

use super::contents::Plan;
use super::directive::Directive;
use super::record::{self, Record};
use super::rerun::{self, Watched};
use super::{console, libraries, package_watch, stage};
use crate::base::{Finding, Result, files};
use crate::context::{Context, Journal, Machine, Variables};

/// Printed even after a failure, so that a fallback compiles without `unexpected_cfgs` warnings.
const CHECK_CFG: &str =
    r#"cargo:rustc-check-cfg=cfg(cuda_link, values("torch", "gpu", "cuda", "hip", "xpu"))"#;

/// The warnings that earlier calls of this build script have shown.
static WARNINGS: Mutex<Vec<Finding>> = Mutex::new(Vec::new());
/// The records of the earlier calls.
static RECORDS: Mutex<Vec<Record>> = Mutex::new(Vec::new());

/// Writes the plan's files, and returns its `cargo:` lines for [`print()`]. Writes nothing if a
/// directive does not fit in a line.
pub fn carry_out(context: &Context, plan: Plan) -> Result<Vec<String>> {
    let lines = plan.directives.iter().map(Directive::line);
    let lines = lines.collect::<Result<Vec<_>>>()?;
    for (path, contents) in &plan.files {
        files::write(path, contents).map_err(Finding::writing(path))?;
    }
    for (from, to) in &plan.copies {
        files::copy_if_changed(from, to).map_err(Finding::writing(to))?;
    }
    stage::dlls(&context.journal, &plan.dlls, &plan.program_dirs)?;
    stage::data(&context.journal, &plan.data, &plan.program_dirs)?;
    add_record(&context.machine, plan.record)?;

    for (library, warning) in plan.expected {
        libraries::expect(library, &warning);
    }
    let mut search_dirs = HashSet::new();
    let mut without_repeats = Vec::new();
    for (directive, line) in plan.directives.iter().zip(lines) {
        let is_new = match directive {
            Directive::Search(dir) => search_dirs.insert(dir),
            Directive::Library(spec) => libraries::add(spec),
            _ => true,
        };
        if is_new {
            without_repeats.push(line);
        }
    }
    Ok(without_repeats)
}

/// Adds one call to the record file. The first call of a run starts the file anew. Does nothing
/// outside a build script.
pub fn add_record(machine: &Machine, record: Record) -> Result<()> {
    let Ok(path) = machine.work_dir().map(|dir| dir.join("record.toml")) else {
        return Ok(());
    };
    let mut records = RECORDS.lock().unwrap_or_else(PoisonError::into_inner);
    records.push(record);
    // Readers compare the file's time with the script's start, so it is rewritten even if its text
    // is the same. Removing it first also leaves no stale record if the write fails.
    let _ = fs::remove_file(&path);
    files::write(&path, record::document(&records).as_bytes()).map_err(|error| {
        records.pop();
        Finding::unwritable(&path, &error)
    })
}

/// Returns the lines for the user: new warnings, and under `CUDA_LINK_DEBUG` the trail and the
/// `directives`.
pub fn messages(env: &Variables, journal: &Journal, directives: &[String]) -> Vec<String> {
    let mut shown = WARNINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut new = journal.warnings();
    new.retain(|warning| !shown.contains(warning));
    let mut messages: Vec<_> = new.iter().map(Finding::to_string).collect();
    shown.append(&mut new);
    if env.shows_trail() {
        messages.extend(journal.trail());
        messages.extend(directives.iter().map(|line| format!("directive: {line}")));
    }
    messages
        .iter()
        .flat_map(|message| console::labelled(message))
        .collect()
}

/// Prints the `directives`, the messages, and the `rerun-if` lines. Does nothing outside a build
/// script.
pub fn print(context: &Context, directives: &[String]) {
    let (env, journal) = (&context.env, &context.journal);
    let Ok(work_dir) = context.machine.work_dir() else {
        return;
    };
    package_watch::print_at_exit();
    let mut lines = directives.to_vec();
    for message in messages(env, journal, directives) {
        lines.push(format!("cargo:warning={message}"));
    }
    lines.push(CHECK_CFG.to_owned());
    console::write(lines);

    let mut watched = Watched {
        variables: env.names_read(),
        paths: journal.watched(),
        folders: journal.watched_folders(),
    };
    if let Some(reason) = journal.rerun_reason() {
        // Cargo reruns a script that watches a missing file.
        watched.paths.push(work_dir.join(reason));
    }
    rerun::print(&context.machine, watched);
}
