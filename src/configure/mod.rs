//! The way from a package and its choices to a link plan: discover, check, plan.

mod anchors;
mod cargo_layout;
mod fallbacks;
mod libraries;

pub(crate) use libraries::{Selection, Wanted};

use crate::binary::system::System;
use crate::check::{self, Code, Finding, Result};
use crate::choices::{Choices, Rpath};
use crate::context::Context;
use crate::discover::libtorch::{Backend, Libtorch};
use crate::discover::libtorch_search;
use crate::files;
use crate::lean::Gather;
use crate::link::{self, Directive, Inputs, Plan, Reach};
use crate::package::{Package, TorchSys};
use crate::target::Os;

/// Set once for each folder that libraries were linked from. `bundle` reads it from cargo's messages.
pub(crate) const LINKED_FROM: &str = "__CUDA_LINK_LINKED_FROM";

/// A package with all of its choices settled.
pub(crate) struct Request {
    pub package: Package,
    pub choices: Choices,
}

impl Request {
    pub fn new(context: &Context, stated: &Choices) -> Result<Request> {
        let package = Package::read(context);
        let choices = Choices::from_variables(&context.env)?.or(stated).or(&package.choices);
        Ok(Request { package, choices })
    }

    fn reach(&self) -> Reach {
        let Request { package, choices } = self;
        let for_tests =
            package.torch_sys == TorchSys::TestsOnly && choices.libtorch.is_none() && choices.cuda_libs.is_empty();
        if for_tests {
            Reach::TorchUsers
        } else if package.has_library || choices.pin == Some(true) {
            let is_absolute = choices.rpath.unwrap_or_default() == Rpath::Absolute;
            Reach::Dependents { pinned: is_absolute && choices.pin.unwrap_or(!package.has_program) }
        } else {
            Reach::OwnTargets
        }
    }

    /// The libtorch to link, if this build has one.
    pub fn libtorch(&self, context: &Context) -> Result<Option<Libtorch>> {
        let Request { package, choices } = self;
        let implied = choices.require_gpu == Some(true) || !choices.keep.is_empty();
        let unwanted = package.doc_only || package.torch_sys == TorchSys::SwitchedOff;
        if !choices.libtorch.unwrap_or(!unwanted) {
            context.note("libtorch: left out by the package's features or choices".to_owned());
            return Ok(None);
        }
        let is_certain = package.torch_sys == TorchSys::Certain || choices.libtorch == Some(true) || implied;
        if is_certain {
            check::libtorch::supported_target(&context.env.target)?;
        }
        match libtorch_search::selected(context, package)? {
            Some(libtorch) => Ok(Some(libtorch)),
            None if is_certain && !package.downloads => libtorch_search::guess(context, package).map(Some),
            None => Ok(None),
        }
    }

    /// Reports whatever is wrong between this package and a libtorch.
    pub fn check(&self, context: &Context, libtorch: &Libtorch) {
        if self.package.torch_sys.may_be_linked() {
            check::tch::version(context, &self.package, libtorch);
            check::tch::abi(context, libtorch);
        }
        // Apple's GPU support is inside the CPU library.
        if self.choices.require_gpu == Some(true)
            && libtorch.backend == Backend::Cpu
            && context.env.target.os != Os::Apple
        {
            context.report(check::libtorch::cpu_build(context, libtorch));
        }
        if self.choices.require_gpu == Some(true) && self.choices.gpu == Some(false) {
            context.report(
                Finding::fault(Code::BadValue, "`require_gpu` is on, but `gpu` is off")
                    .fix("remove one of the two from build.rs or [package.metadata.cuda-link]"),
            );
        }
    }

    /// The plan that links the selected libraries, and lets the program find them.
    pub fn plan(&self, context: &Context, system: &System, selection: Selection) -> Result<Plan> {
        let reach = self.reach();
        let run_dirs = selection.run_dirs(system);
        let mut plan = link::plan(&Inputs {
            target: context.env.target.clone(),
            libraries: selection.for_link(context, system, reach)?,
            left_out: selection.left_out.clone(),
            reach,
            rpath: self.choices.rpath.unwrap_or_default(),
            run_dirs,
            runpath: self.choices.runpath == Some(true),
            bare_linker: cargo_layout::has_bare_linker(&context.env),
            elf_flags: selection.closure.loaded.first().map_or(0, |library| library.binary.elf_flags),
            work_dir: context.work_dir()?,
        })?;
        let shipped = selection.shipped(system);
        let folders = files::unique(shipped.iter().map(|path| files::parent(path).to_owned()).gather());
        for folder in &folders {
            plan.directives.push(Directive::Env(LINKED_FROM, link::path_text(folder)?.to_owned()));
        }
        if context.env.target.os == Os::Windows && self.choices.stage_dlls != Some(false) && !shipped.is_empty() {
            plan.program_dirs = cargo_layout::program_dirs(context, &self.package)?;
            plan.dlls = shipped;
        }
        Ok(plan)
    }
}

/// All of `configure()`.
pub(crate) fn run(context: &Context, stated: &Choices) -> Result<(Option<Libtorch>, Plan)> {
    context.out_dir()?;
    if context.is_docs_build() {
        return Ok((None, facts(None, false)));
    }
    let mut request = Request::new(context, stated)?;
    if request.choices.watch_package == Some(true) {
        context.watch_sources(&context.package_dir());
    }
    let libtorch = request.libtorch(context)?;
    let mut plan = facts(libtorch.as_ref(), request.choices.gpu != Some(false));
    match &libtorch {
        Some(libtorch) => {
            request.check(context, libtorch);
            if request.package.torch_sys.may_be_linked() {
                check::tch::staleness(context, &request.package, libtorch);
            }
            if libtorch.is_static {
                plan.append(fallbacks::static_plan(context, &request.package, libtorch));
            }
        }
        None if request.package.downloads && request.package.torch_sys.may_be_linked() && !request.package.doc_only => {
            plan.append(fallbacks::download_plan(context, &request)?);
        }
        None => {}
    }
    // What is kept for libtorch's sake goes when libtorch does, unless the user took libtorch out themselves.
    if libtorch.is_none() && request.choices.libtorch != Some(false) {
        request.choices.keep.clear();
    }
    if libtorch.is_some() || !request.choices.cuda_libs.is_empty() || !request.choices.keep.is_empty() {
        check::libtorch::supported_target(&context.env.target)?;
        let system = System::new(context, &context.env.target);
        let selection = Selection::new(context, &system, &request.choices, libtorch.as_ref(), Vec::new());
        if !context.has_fault() {
            plan.append(request.plan(context, &system, selection)?);
        }
    }
    Ok((libtorch, plan))
}

/// The `cfg` and variables that tell the calling crate what was linked.
fn facts(libtorch: Option<&Libtorch>, with_gpu: bool) -> Plan {
    let backend = libtorch.filter(|_| with_gpu).map_or(Backend::Cpu, Libtorch::backend);
    let names: &[&str] = match backend {
        _ if libtorch.is_none() => &[],
        Backend::Cpu => &["torch"],
        Backend::Cuda => &["torch", "gpu", "cuda"],
        Backend::Hip => &["torch", "gpu", "hip"],
        Backend::Xpu => &["torch", "gpu", "xpu"],
    };
    let mut directives = names.iter().map(|name| Directive::Cfg(format!("cuda_link=\"{name}\""))).gather();
    let version = libtorch.and_then(Libtorch::version).map(ToString::to_string);
    let backend_version = libtorch.filter(|_| with_gpu).and_then(Libtorch::backend_version);
    directives.push(Directive::Env("CUDA_LINK_TORCH_VERSION", version.unwrap_or_default()));
    directives.push(Directive::Env("CUDA_LINK_BACKEND_VERSION", backend_version.unwrap_or_default().to_owned()));
    Plan { directives, ..Plan::default() }
}
