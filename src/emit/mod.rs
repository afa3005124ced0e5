//! The only writer of `cargo:` lines and of a plan's files. It decides nothing.

pub(crate) mod stage;

use std::io::Write;
use std::sync::Mutex;

use crate::check::{Finding, Result};
use crate::context::Context;
use crate::environment::Environment;
use crate::lean::Gather;
use crate::link::{Directive, Plan, path_text};
use crate::{Error, files};

/// Declared even after a failure, so that a fallback compiles without `unexpected_cfgs` warnings.
const CHECKED_CFG: &str = r#"cfg(cuda_link, values("torch", "gpu", "cuda", "hip", "xpu"))"#;

/// The libraries that this process has named. rustc rejects a second mention of one that has modifiers.
static NAMED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Runs one public call. Link directives are printed only if all of it succeeded.
pub(crate) fn run<T>(call: impl FnOnce(&Context) -> Result<(T, Plan)>) -> std::result::Result<T, Error> {
    let context = Context::new(Environment::current());
    let outcome = call(&context).and_then(|(value, plan)| Ok((value, carry_out(&context, &plan)?)));
    let outcome = outcome.map_err(|fault| context.report(fault)).ok().filter(|_| !context.has_fault());
    let mut lines = outcome.as_ref().map(|(_, lines)| lines.clone()).unwrap_or_default();
    let mut messages: Vec<_> =
        context.findings().iter().filter(|finding| !finding.is_fault()).map(Finding::to_string).gather();
    if context.env.flag("CUDA_LINK_DEBUG") == Ok(Some(true)) {
        messages.extend(context.trail().into_iter().chain(lines.iter().map(|line| format!("directive: {line}"))));
    }
    let message_lines = messages.iter().flat_map(|message| message.split(['\n', '\r']));
    lines.extend(message_lines.map(|line| format!("cargo::warning=cuda-link: {line}")));
    lines.extend(Directive::CheckCfg(CHECKED_CFG.to_owned()).line());
    lines.extend(rerun_lines(&context));
    match outcome {
        Some((value, _)) => {
            print(&context, &lines);
            Ok(value)
        }
        None => Err(Error::new(context.findings(), context.trail(), lines)),
    }
}

/// The end of a `try_` call. The caller may fall back, so cargo still has to learn what to watch.
pub(crate) fn recoverable<T>(outcome: std::result::Result<T, Error>) -> std::result::Result<T, Error> {
    outcome.inspect_err(|error| print(&Context::new(Environment::current()), error.cargo_lines()))
}

/// Runs a public call that only looks.
pub(crate) fn discovery<T>(call: impl FnOnce(&Context) -> Result<T>) -> std::result::Result<T, Error> {
    recoverable(run(|context| Ok((call(context)?, Plan::default()))))
}

/// Writes the plan's files, and returns its lines.
fn carry_out(context: &Context, plan: &Plan) -> Result<Vec<String>> {
    let mut lines = plan.directives.iter().map(Directive::line).collect::<Result<Vec<_>>>()?;
    if context.has_fault() {
        return Ok(Vec::new());
    }
    for (path, contents) in &plan.files {
        files::write(path, contents).map_err(|error| Finding::unwritable(path, &error))?;
    }
    stage::dlls(context, &plan.dlls, &plan.program_dirs)?;
    let mut named = NAMED.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let mut directives = plan.directives.iter();
    let mut folders = std::collections::HashSet::new();
    lines.retain(|_| match directives.next() {
        Some(Directive::Search(dir)) => folders.insert(dir.clone()),
        Some(Directive::Library(spec)) if spec.contains(':') && named.contains(spec) => false,
        Some(Directive::Library(spec)) => {
            named.push(spec.clone());
            true
        }
        _ => true,
    });
    Ok(lines)
}

fn rerun_lines(context: &Context) -> Vec<String> {
    let variables = context.env.names_read().into_iter().filter(|name| !name.contains(['\n', '\r']));
    let watched = context.watched();
    // The nearest folder with a name that a line can hold stands in for a path that has none.
    let paths = watched.iter().filter_map(|path| path.ancestors().take(2).find_map(|path| path_text(path).ok()));
    let variables = variables.map(|name| format!("cargo::rerun-if-env-changed={name}"));
    variables.chain(paths.map(|path| format!("cargo::rerun-if-changed={path}"))).gather()
}

fn print(context: &Context, lines: &[String]) {
    if context.out_dir().is_ok() {
        // If cargo has stopped reading, there is nobody left to tell.
        let _ = std::io::stdout().lock().write_all((lines.join("\n") + "\n").as_bytes());
    }
}
