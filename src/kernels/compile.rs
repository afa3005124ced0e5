//! Brings a set of objects up to date.

use std::cmp::Reverse;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::cache::Cache;
use super::compiler::Compiler;
use super::scratch::Scratch;
use super::{hints, jobs};
use crate::check::{Code, Finding, Result};
use crate::context::Context;
use crate::lean::{self, Gather};
use crate::process::Finished;
use crate::{files, text};

/// Template-heavy kernels can take an hour for one file.
pub(super) const COMPILE_TIMEOUT: Duration = Duration::from_secs(4 * 3600);
/// One output of one source file.
pub(super) struct Unit {
    pub source: PathBuf,
    pub action: Vec<String>,
    pub object: PathBuf,
}

/// Watching what the script itself generates would rerun it on every build.
pub(super) fn watch(context: &Context, path: &Path) {
    if !path.starts_with(context.env.cargo("OUT_DIR")) {
        context.watch(path);
    }
}

pub(super) fn units(context: &Context, compiler: &Compiler, units: &[Unit], dir: &Path) -> Result<()> {
    let identity = compiler.identity(context);
    let mut cache = Cache::new(vec![context.package_dir(), context.out_dir()?]);
    let mut stale = Vec::new();
    for unit in units {
        let key = text::digest(&(&identity, &unit.source, &unit.action));
        let previous = cache.look_up(&unit.object, &key);
        if !previous.is_fresh {
            stale.push((Reverse((previous.took, fs::metadata(&unit.source).map_or(0, |file| file.len()))), unit, key));
        }
    }
    context.note(format!("kernels: {} of {} to compile", stale.len(), units.len()));
    // The slowest file goes first, so that it does not run alone at the end.
    let stale: Vec<_> =
        lean::sorted_by(stale, |(cost, ..)| *cost).into_iter().map(|(_, unit, key)| (unit, key)).gather();
    let outcome = if stale.is_empty() {
        Ok(())
    } else {
        run(context, compiler, &stale, &Scratch::new(context, dir)?, &mut cache)
    };
    cache.inputs().iter().for_each(|input| watch(context, input.as_ref()));
    outcome
}

fn run(
    context: &Context,
    compiler: &Compiler,
    stale: &[(&Unit, String)],
    scratch: &Scratch,
    cache: &mut Cache,
) -> Result<()> {
    let limit = context.env.cargo("NUM_JOBS").parse().unwrap_or(1_usize);
    // With fewer files than cores, the spare cores compile one file's architectures side by side.
    let (spare, _tokens) = jobs::spare_threads(((limit / stale.len()).min(compiler.threads).max(1) - 1) * stale.len());
    let threads = 1 + spare / stale.len();
    let mut commands = Vec::new();
    for (index, (unit, _)) in stale.iter().enumerate() {
        let mut command = compiler.command(context, unit.action[0] == "-c");
        command.args((threads > 1).then(|| format!("--threads={threads}"))).args(&unit.action).arg(scratch.source(
            context,
            index,
            &unit.source,
        )?);
        command
            .arg("-o")
            .arg(scratch.file(index, "o"))
            .args(["-MD", "-MF"])
            .arg(scratch.file(index, "d"))
            .current_dir(context.package_dir());
        context.note(format!("kernels: {:?} {:?}", command.get_program(), command.get_args().gather()));
        commands.push(command);
    }
    let mut failure = None;
    jobs::run(commands, limit, context.timeout(COMPILE_TIMEOUT), &mut |index, started, outcome| {
        let (unit, key) = &stale[index];
        let stored = judge(context, compiler, &unit.source, outcome).and_then(|()| {
            let inputs = scratch.inputs(context, index);
            let stored =
                inputs.and_then(|inputs| cache.store(&scratch.file(index, "o"), &unit.object, key, &inputs, started));
            stored.map_err(|error| Finding::unwritable(&unit.object, &error))
        });
        if let Some(earlier) = stored.err().and_then(|fault| failure.replace(fault)) {
            context.report(earlier);
        }
        failure.is_none()
    });
    failure.map_or(Ok(()), Err)
}

/// Passes the compiler's own words on, whole.
pub(super) fn judge(
    context: &Context,
    compiler: &Compiler,
    subject: &Path,
    outcome: io::Result<Finished>,
) -> Result<()> {
    let name = files::name(&compiler.program);
    let fault = Finding::fault(Code::CompileFailed, format!("{name} failed on {}", subject.display()));
    let output = outcome.map_err(|error| fault.clone().why(format!("{}: {error}", compiler.program.display())))?;
    let said = output.text();
    if !output.status.success() {
        return Err(fault
            .why(format!("{}\n{said}", output.status))
            .fix(hints::for_diagnostics(&said).unwrap_or_default()));
    }
    if said.contains("warning") {
        context.report(Finding::warning(
            Code::CompilerWarning,
            format!("{name} on {}\n{}", subject.display(), said.trim_end()),
        ));
    }
    Ok(())
}
