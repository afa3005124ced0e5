//! Makes a folder that runs on another machine: the program, the libraries that it needs, and their licences.

mod build;
mod folder;
mod licences;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

pub(crate) use build::Options;
pub(crate) use folder::megabytes;

use super::doctor::{self, Examination, Report};
use super::project::{Project, Selector};
use super::script_context;
use crate::base::{Code, Finding, Os, Severity, files, text};
use crate::context::{Context, Machine, Variables};
use crate::loader::{Closure, Loader, Provider, System, provider};
use crate::{binary, check};
use folder::{Contents, Folder};

const LICENCES: &str = "licenses";

pub(crate) struct Bundle {
    pub program: PathBuf,
    pub size: u64,
    pub report: Report,
}

pub(crate) fn run(selector: &Selector, options: &Options, progress: &dyn Fn(&str, &str)) -> Result<Bundle> {
    let project = Project::require(selector)?;
    let context = script_context::require(&project, selector)?;
    let target = &context.machine.target;
    if !matches!(target.os, Os::Linux | Os::Windows) {
        bail!("bundle works for Linux and Windows targets, not for {}", target.triple);
    }
    let out = files::real(&std::path::absolute(&options.out)?);
    folder::check_replaceable(&out)?;
    let built = build::program(target.os, &project, selector, options)?;
    let system = System::new(&context.machine, target);
    let (mut contents, notes) = libraries(&context, &system, &resolve(&system, &built)?);
    let program = PathBuf::from(files::name(&built.program));
    contents.files.insert(program.clone(), built.program);

    let mut folder = Folder::begin(&out, &contents)?;
    let size = fill(&mut folder, &contents, progress)?;
    progress("Checking", "the bundle with doctor");
    let mut report = examine(&context.env, &context.machine, &folder.partial.join(&program));
    if let Some(fault) = report.findings.iter().find(|finding| finding.is_fault()) {
        return Err(fault.clone()).context("the bundle would not run, so it was not kept");
    }
    folder.finish()?;
    report.findings.extend(notes);
    Ok(Bundle { program: out.join(program), size, report })
}

/// The libraries that another machine may lack, with their licences, and notes on what is left to the user.
fn libraries(context: &Context, system: &System, closure: &Closure) -> (Contents, Vec<Finding>) {
    let os = system.target.os;
    let lib = Path::new(if os == Os::Windows { "" } else { "lib" });
    let (mut contents, mut unlicensed) = (Contents::default(), Vec::new());
    let mut finder = licences::Finder::new(&context.machine, &context.tools);
    for library in closure.loaded.iter().skip(1) {
        if matches!(library.provider, Provider::Os | Provider::Driver) {
            continue;
        }
        let name = files::name(library.name.as_ref());
        contents.files.insert(lib.join(&name), library.binary.path.clone());
        for alias in library.aliases.iter().filter(|alias| os == Os::Linux && **alias != name && !alias.contains('/')) {
            contents.aliases.insert(lib.join(alias), name.clone());
        }
        let licences = finder.for_library(&library.binary.path);
        unlicensed.extend(licences.is_empty().then_some(name));
        contents.files.extend(licences.into_iter().map(|own| (Path::new(LICENCES).join(own.name), own.source)));
    }
    let mut notes = Vec::new();
    if !unlicensed.is_empty() {
        let what = format!("no licence file was found for {}", unlicensed.join(", "));
        let finding =
            Finding::new(Severity::Note, Code::Licence, what).fix("check their terms before you ship the bundle");
        notes.push(finding);
    }
    if os == Os::Windows && !contents.files.keys().any(|name| provider::is_vc_runtime(&files::name(name))) {
        let what = "the other machine needs the Microsoft Visual C++ Redistributable";
        notes.push(Finding::new(Severity::Note, Code::VcRuntime, what));
    }
    (contents, notes)
}

/// Returns the size of all that was copied.
fn fill(folder: &mut Folder, contents: &Contents, progress: &dyn Fn(&str, &str)) -> Result<u64> {
    let (mut size, mut licence_size, mut licence_count) = (0, 0, 0);
    for (name, source) in &contents.files {
        let copied = folder.copy(source, name)?;
        size += copied;
        if name.starts_with(LICENCES) {
            (licence_size, licence_count) = (licence_size + copied, licence_count + 1);
        } else {
            progress("Copied", &format!("{:>10}  {}", megabytes(copied), name.display()));
        }
    }
    let plural = if licence_count == 1 { "" } else { "s" };
    progress("Copied", &format!("{:>10}  {LICENCES} ({licence_count} file{plural})", megabytes(licence_size)));
    contents.aliases.iter().try_for_each(|(alias, name)| folder.link(alias, name))?;
    Ok(size)
}

/// Everything that the program loads, at its start or later, from the folders that it was linked from.
fn resolve(system: &System, built: &build::Built) -> Result<Closure> {
    let mut program = binary::read(&built.program, system.target.cpu).map_err(Finding::reading(&built.program))?;
    if let Some(pinned) = program.needed.iter().find(|name| name.contains('/')) {
        bail!("the program needs {pinned} by its full path, which another machine will not have");
    }
    // Its own rpath leads into the target folder, where anything may lie.
    (program.rpath, program.runpath) = (Vec::new(), None);
    let mut loader = Loader::new(system);
    loader.search.preferred = system.usable(built.linked_from.clone());
    loader.search.last_resort = system.usable(built.search_dirs.clone());
    let closure = loader.resolve_with_parts(&[program]);
    let named = text::join_paths(&built.linked_from);
    let fix = |_: &_| format!("call cuda_link::configure() in build.rs; the build named only {named}");
    let faults = check::closure::loadable(&closure, system, Severity::Fault, &fix);
    faults.into_iter().next().map_or(Ok(closure), |fault| Err(fault.into()))
}

/// Checks the program as another machine would see it: with none of this one's variables, and whatever its GPU.
fn examine(env: &Variables, machine: &Machine, program: &Path) -> Report {
    let mut variables = env.all.clone();
    variables.retain(|name, _| ["SYSTEMROOT", "CUDA_LINK_SYSROOT"].contains(&name.as_str()));
    let (bare, _) = Context::new(Variables::new(variables, machine.host.clone(), machine.target.clone()));
    let mut report = doctor::examine_for_any_machine(Examination::new(&bare, None, false), program);
    report.findings.retain(|finding| finding.severity != Severity::Note);
    report
}
