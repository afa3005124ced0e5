//! `cargo cuda-link bundle`: makes a folder that runs on another machine, with programs, the
//! libraries that they need, and those libraries' licences.

mod backend;
mod build;
mod checksums;
mod contents;
mod includes;
mod libraries;
mod licences;
mod options;
mod prerequisites;
mod previous;
mod programs;
mod staging;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use build::Builder;
use cuda_link_compile::toolkit_dir::{self, Variable};
use cuda_link_core::base::{Code, Finding, Os, Severity, files};
use cuda_link_core::context::{Context, Derived};
use cuda_link_core::link::{Request, torch_sys};
use cuda_link_core::loader::System;
use cuda_link_core::package::Choices;
use cuda_link_core::package::lockfile::TORCH_SYS;
use itertools::Itertools;
pub(crate) use options::Options;
use staging::Staging;

use super::cuda_crates::stale;
use super::doctor::{self, Requirements};
use super::owner::Owners;
use super::project::{DefaultPackages, NO_MANIFEST, Project, Selector};
use super::{script_context, show, torch_crates};

const PARTS_SHOWN: usize = 8;

pub(crate) struct Bundle {
    programs: Vec<PathBuf>,
    /// The bytes of each part, the largest first.
    sizes: Vec<(String, u64)>,
    /// What the other machine must have.
    prerequisites: Vec<String>,
    findings: Vec<Finding>,
}

impl Bundle {
    pub fn summary(&self) -> String {
        let mut text: String = self.findings.iter().map(show::format_finding).collect();
        if !self.prerequisites.is_empty() {
            let list = self.prerequisites.join("\n  ");
            text += &format!("The other machine needs:\n  {list}\n");
        }
        let programs = self.programs.iter().map(|path| path.display()).join("\n");
        text += "The largest parts are:\n";
        for (part, size) in self.sizes.iter().take(PARTS_SHOWN) {
            text += &format!("  {:>10}  {part}\n", show::megabytes(*size));
        }
        let size = self.sizes.iter().map(|(_, size)| size).sum();
        format!("{text}{programs} ({} in all)", show::megabytes(size))
    }
}

pub(crate) fn run(selector: &Selector, options: &Options) -> Result<Bundle> {
    let default = if options.workspace {
        DefaultPackages::All
    } else {
        DefaultPackages::Nearest
    };
    let mut projects = Project::select(selector, default)?;
    if let Some(first) = projects.first_mut() {
        first.restrictions = options.restrictions();
        first.complete_lock();
    }
    let first = projects.first().context(NO_MANIFEST)?;
    let context = script_context::require(first, selector)?;
    let target = &context.machine.target;
    if !matches!(target.os, Os::Linux | Os::Windows) {
        let triple = &target.triple;
        bail!("bundle works for Linux and Windows targets, not for {triple}");
    }
    // Refuse bad arguments before the build, which may take minutes.
    let out = files::real(&std::path::absolute(&options.out)?);
    previous::files(&out)?;
    let programs = programs::select(&projects, selector, options)?;
    let mut findings = Vec::new();
    let mut contents = includes::collect(&options.include, &out, &mut findings)?;

    let variables = for_torch_sys(&context, first)?;
    let builder = Builder::lock(first.bundle_dir(), selector, options, variables)?;
    let settings = context.env.cargo(stale::SETTINGS_VARIABLE);
    if !settings.is_empty() {
        stale::reset(first, &first.bundle_dir(), settings)?;
    }
    let projects = programs.iter().map(|program| program.project);
    for project in projects.unique_by(|project| project.name()) {
        let context = script_context::require(project, selector)?;
        let libtorch = torch_crates::find(&context, Some(project)).unwrap_or_default();
        let identity = libtorch.as_ref().map(torch_sys::identity);
        builder.clean(project, &identity.unwrap_or_default())?;
    }
    let system = System::new(&context.machine, target);
    let mut owners = Owners::new(&context.tools);
    let mut names = Vec::new();
    let mut unlicensed = Vec::new();
    for program in &programs {
        let built = builder.build(program, target.os)?;
        let context = script_context::require(program.project, selector)?;
        let closure = libraries::resolve(&context, &system, &built, &mut findings)?;
        let package = program.project.describe(&context);
        let choices = Request::for_package(&context, package, &Choices::default()).choices;
        if !options.no_gpu {
            findings.extend(backend::check(&context, &choices, &built, &closure));
        }
        let severity = backend::severity(&choices);
        findings.extend(doctor::first_use::check(&closure, &mut owners, severity));
        findings.extend(libraries::advise_on_headers(&context, &closure, &contents));
        fail_on_fault(&findings).context("the bundle could not use a GPU, so it was not made")?;
        let machine = &context.machine;
        unlicensed.extend(libraries::add(
            &mut contents,
            &closure,
            machine,
            &mut owners,
        )?);
        let name = PathBuf::from(files::name(&built.program));
        contents.add(name.clone(), &built.program)?;
        names.push(name);
    }

    let staging = Staging::begin(&out, &contents)?;
    staging.fill()?;
    show::progress("Checking", "the bundle with doctor");
    let mut requirements = Vec::new();
    for name in &names {
        requirements.extend(examine(&context, &staging.dir.join(name), &mut findings));
    }
    fail_on_fault(&findings).context("the bundle would not run, so it was not kept")?;
    staging.commit(&names)?;

    if !unlicensed.is_empty() {
        let libraries = unlicensed.iter().unique().join(", ");
        let what = format!("no licence file was found for {libraries}");
        let note = Finding::new(Severity::Note, Code::Licence, what);
        findings.push(note.fix("check their terms before you ship the bundle"));
    }
    Ok(Bundle {
        programs: names.iter().map(|name| out.join(name)).collect(),
        sizes: contents.sizes(),
        prerequisites: prerequisites::describe(target.os, &contents, &requirements),
        findings: files::unique(findings),
    })
}

/// What `exec` would give to a build that has torch-sys, unless `init` or `exec` has done so.
fn for_torch_sys(context: &Context, project: &Project) -> Result<Vec<Variable>> {
    let mut variables = Vec::new();
    if !project.lockfile.has(TORCH_SYS) || context.env.raw(torch_sys::BUILD_VARIABLE).is_some() {
        return Ok(variables);
    }
    let libtorch = torch_crates::find(context, Some(project))?;
    torch_crates::add_for_command(context, libtorch.as_ref(), &mut variables)?;
    // The list of an earlier `exec` for a toolkit has to stay.
    if context.env.raw(Derived::VARIABLE).is_some() {
        return Ok(variables);
    }
    Ok(toolkit_dir::with_derived(variables))
}

fn fail_on_fault(findings: &[Finding]) -> Result<(), Finding> {
    match findings.iter().find(|finding| finding.is_fault()) {
        Some(fault) => Err(fault.clone()),
        None => Ok(()),
    }
}

/// Runs doctor on a bundled program as another machine would see it: without this machine's
/// variables, and whatever its GPU.
fn examine(context: &Context, program: &Path, findings: &mut Vec<Finding>) -> Option<Requirements> {
    let is_needed = |name: &str| matches!(name, "SYSTEMROOT" | "CUDA_LINK_SYSROOT");
    let context = script_context::filtered(context, is_needed);
    let (mut new, requirements) = doctor::examine_for_any_machine(&context, program);
    new.retain(|finding| finding.severity != Severity::Note);
    // Skip what has been reported of the original files already.
    new.retain(|finding| findings.iter().all(|old| old.what != finding.what));
    findings.extend(new);
    requirements
}
