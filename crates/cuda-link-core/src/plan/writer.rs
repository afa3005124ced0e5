//! The only writer of `cargo:` lines and of a plan's files. It decides nothing.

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

/// Declared even after a failure, so that a fallback compiles without `unexpected_cfgs` warnings.
const CHECK_CFG: &str =
    r#"cargo::rustc-check-cfg=cfg(cuda_link, values("torch", "gpu", "cuda", "hip", "xpu"))"#;

/// What the earlier calls of this build script have warned of, and have recorded.
static WARNINGS: Mutex<Vec<Finding>> = Mutex::new(Vec::new());
static RECORDS: Mutex<Vec<Record>> = Mutex::new(Vec::new());

/// Writes the plan's files, and returns its lines. Nothing is written if one of them cannot be spelled.
pub fn carry_out(context: &Context, plan: Plan) -> Result<Vec<String>> {
    let Context {
        env,
        machine,
        journal,
        ..
    } = context;
    let lines = plan
        .directives
        .iter()
        .map(Directive::line)
        .collect::<Result<Vec<_>>>()?;
    for (path, contents) in &plan.files {
        files::write(path, contents).map_err(|error| Finding::unwritable(path, &error))?;
    }
    for (from, to) in &plan.copies {
        files::mirror(from, to).map_err(|error| Finding::unwritable(to, &error))?;
    }
    stage::dlls(journal, &plan.dlls, &plan.program_dirs)?;
    stage::data(journal, &plan.data, &plan.program_dirs)?;
    add_record(machine, plan.record)?;

    for (library, warning) in plan.expected {
        libraries::expect(library, &warning, console::prefix(env));
    }
    let mut folders = HashSet::new();
    let mut is_new = |directive: &Directive| match directive {
        Directive::Search(dir) => folders.insert(dir.clone()),
        Directive::Library(spec) => libraries::name(spec),
        _ => true,
    };
    Ok(plan
        .directives
        .iter()
        .zip(lines)
        .filter(|(directive, _)| is_new(directive))
        .map(|(_, line)| line)
        .collect())
}

/// Replaces what an earlier run of the script recorded. Outside a build script there is no record.
pub fn add_record(machine: &Machine, record: Record) -> Result<()> {
    let Ok(path) = machine.work_dir().map(|dir| dir.join("record.toml")) else {
        return Ok(());
    };
    let mut records = RECORDS.lock().unwrap_or_else(PoisonError::into_inner);
    records.push(record);
    // Its time tells which run it is from, so even the same text is written again. If that fails, none is left.
    let _ = fs::remove_file(&path);
    files::write(&path, record::document(&records).as_bytes()).map_err(|error| {
        records.pop();
        Finding::unwritable(&path, &error)
    })
}

/// The lines that the user is to see: the warnings, and on request the trail and the `directives`.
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

/// Prints the `directives`, the messages, and what cargo is to watch.
pub fn print(context: &Context, directives: &[String]) {
    let Context {
        env,
        machine,
        journal,
        ..
    } = context;
    let Ok(out_dir) = machine.out_dir() else {
        return;
    };
    package_watch::print_at_exit();
    let mut lines = directives.to_vec();
    lines.extend(
        messages(env, journal, directives)
            .iter()
            .map(|line| format!("cargo::warning={line}")),
    );
    lines.push(CHECK_CFG.to_owned());
    let prefix = console::prefix(env);
    console::write(lines.iter().map(|line| line.replacen("cargo::", prefix, 1)));

    let mut paths = journal.watched();
    // Cargo reruns a script that watches a missing file.
    paths.extend(
        journal
            .rerun_reason()
            .map(|reason| out_dir.join("cuda-link").join(reason)),
    );
    let variables = env.names_read().into_iter().collect();
    rerun::print(
        env,
        machine,
        Watched {
            variables,
            paths,
            folders: journal.watched_folders(),
        },
    );
}
