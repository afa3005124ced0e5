//! Makes a folder that runs on another machine: the program, the libraries that it needs, and their licences.

mod build;
mod folder;
mod licences;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

use crate::binary::Binary;
use crate::binary::loader::{Closure, Loader, Route};
use crate::binary::system::{self, System};
use crate::check::{self, Code, Finding, Severity};
use crate::context::Context;
use crate::doctor::{Doctor, Report};
use crate::environment::Environment;
use crate::project::{Project, Selector};
use crate::target::Os;
use crate::{files, text};
use folder::Folder;

pub(crate) struct Options {
    pub out: PathBuf,
    pub bin: Option<String>,
    pub release: bool,
    pub no_gpu: bool,
    /// Passed on to cargo.
    pub color: &'static str,
}

pub(crate) struct Bundle {
    pub program: PathBuf,
    pub size: u64,
    pub report: Report,
}

pub(crate) fn megabytes(size: u64) -> String {
    format!("{:.1} MB", size as f64 / 1e6)
}

pub(crate) fn run(
    context: &Context,
    project: &Project,
    selector: &Selector,
    options: &Options,
    progress: &dyn Fn(&str, &str),
) -> Result<Bundle> {
    let target = &context.env.target;
    if !matches!(target.os, Os::Linux | Os::Windows) {
        bail!("bundle works for Linux and Windows targets, not for {}", target.triple);
    }
    let out = files::real(&std::path::absolute(&options.out)?);
    folder::check_replaceable(&out)?;
    let built = build::program(context, project, selector, options)?;
    let system = System::new(context, target);
    let closure = resolve(&system, &built)?;

    let lib = Path::new(if target.os == Os::Windows { "" } else { "lib" });
    let program = PathBuf::from(files::name(&built.program));
    let mut contents = BTreeMap::from([(program.clone(), built.program.clone())]);
    let (mut links, mut unlicensed) = (BTreeMap::new(), Vec::new());
    let mut finder = licences::Finder::new(context);
    for library in closure.loaded.iter().skip(1) {
        let comes_with_machine = system::is_os_library(target.os, &library.name) || system::is_driver(&library.name);
        if comes_with_machine || (target.os == Os::Windows && library.route == Route::System) {
            continue;
        }
        let name = files::name(library.name.as_ref());
        contents.insert(lib.join(&name), library.binary.path.clone());
        let aliases =
            library.aliases.iter().filter(|alias| target.os == Os::Linux && **alias != name && !alias.contains('/'));
        links.extend(aliases.map(|alias| (lib.join(alias), name.clone())));
        let found = finder.for_library(&library.binary.path);
        unlicensed.extend(found.is_empty().then_some(name));
        contents.extend(found.into_iter().map(|own| (Path::new("licenses").join(own.name), own.source)));
    }

    let mut folder = Folder::begin(&out, &contents, &links)?;
    let mut size = 0;
    for (name, source) in &contents {
        let copied = folder.copy(source, name)?;
        if !name.starts_with("licenses") {
            progress("Copied", &format!("{:>10}  {}", megabytes(copied), name.display()));
        }
        size += copied;
    }
    let count = contents.keys().filter(|name| name.starts_with("licenses")).count();
    progress("Copied", &format!("licenses ({count} file{})", if count == 1 { "" } else { "s" }));
    links.iter().try_for_each(|(alias, name)| folder.link(alias, name))?;
    progress("Checking", "the bundle with doctor");
    let mut report = examine(context, &folder.path().join(&program));
    if let Some(fault) = report.findings.iter().find(|finding| finding.is_fault()) {
        return Err(fault.clone()).context("the bundle would not run, so it was not kept");
    }
    folder.finish()?;
    if !unlicensed.is_empty() {
        let what = format!("no licence file was found for {}", unlicensed.join(", "));
        report.findings.push(
            Finding::new(Severity::Note, Code::Licence, what).fix("check their terms before you ship the bundle"),
        );
    }
    if target.os == Os::Windows && !contents.keys().any(|name| system::is_vc_runtime(&files::name(name))) {
        report.findings.push(Finding::new(
            Severity::Note,
            Code::VcRuntime,
            "the other machine needs the Microsoft Visual C++ Redistributable",
        ));
    }
    Ok(Bundle { program: out.join(program), size, report })
}

/// Everything that the program loads, at its start or later, from the folders that it was linked from.
fn resolve(system: &System, built: &build::Built) -> Result<Closure> {
    let mut program =
        Binary::read(&built.program, system.target.cpu).map_err(|error| Finding::unreadable(&built.program, &error))?;
    if let Some(pinned) = program.needed.iter().find(|name| name.contains('/')) {
        bail!("the program needs {pinned} by its full path, which another machine will not have");
    }
    // Its own rpath leads into the target folder, where anything may lie.
    (program.rpath, program.runpath) = (Vec::new(), None);
    let mut loader = Loader::new(system);
    loader.preferred = crate::discover::libraries::usable(system, built.linked_from.clone());
    loader.last_resort = crate::discover::libraries::usable(system, built.search_dirs.clone());
    let closure = loader.resolve_with_parts(&[program]);
    let fix = |_: &_| {
        format!(
            "call cuda_link::configure() in build.rs; the build named only {}",
            text::join_paths(&built.linked_from)
        )
    };
    check::closure::loadable(&closure, system, Severity::Fault, &fix)
        .into_iter()
        .next()
        .map_or(Ok(closure), |fault| Err(fault.into()))
}

/// Checks the program as another machine would see it: with none of this one's variables, and whatever its GPU.
fn examine(context: &Context, program: &Path) -> Report {
    let mut variables = context.env.all().clone();
    variables.retain(|name, _| ["SYSTEMROOT", "CUDA_LINK_SYSROOT"].contains(&name.as_str()));
    let bare = Context::new(Environment::new(variables, context.env.host.clone(), context.env.target.clone()));
    let mut report = Doctor::new(&bare, None, false).examine(Some(program));
    report.findings.retain(|finding| {
        finding.severity != Severity::Note && !(Code::DriverStub..=Code::NoGpu).contains(&finding.code)
    });
    report
}
