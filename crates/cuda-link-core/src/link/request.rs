//! A package with all of its choices settled, and the libtorch that they lead to.

use super::deployment::Deployment;
use crate::base::{Code, Finding, Os, Result};
use crate::check;
use crate::context::Context;
use crate::discover::{Backend, Libtorch, torch};
use crate::package::{self, Choices, Linker, Package, Rpath, TorchSys, cargo_layout, pyproject};

pub struct Request {
    pub package: Package,
    pub choices: Choices,
    /// The keys and variables that are not understood.
    pub faults: Vec<Finding>,
    /// maturin or setuptools-rust runs this build, for an extension that this package is or is part of.
    is_for_python: bool,
    linker: Linker,
}

impl Request {
    /// `stated` are the choices of a `Config`.
    pub fn new(context: &Context, stated: &Choices) -> Request {
        Request::for_package(context, package::read(context), stated)
    }

    pub fn for_package(context: &Context, package: Package, stated: &Choices) -> Request {
        let from_variables = Choices::from_variables(&context.env);
        let faults = package
            .faults
            .iter()
            .chain(from_variables.as_ref().err())
            .cloned()
            .collect();
        let choices = from_variables
            .unwrap_or_default()
            .or(stated)
            .or(&package.choices);
        let is_for_python = context.env.raw("PYO3_BUILD_EXTENSION_MODULE").is_some();
        Request {
            choices,
            package,
            faults,
            is_for_python,
            linker: cargo_layout::linker(&context.env),
        }
    }

    pub fn deployment(&self, libtorch: Option<&Libtorch>) -> Deployment {
        let Request { package, .. } = self;
        let mut choices = self.choices.clone();
        // Python will load its own torch, unless the libtorch is one that the wheel may be meant to bring along.
        let uses_python_s = self.is_for_python && libtorch.is_some_and(|own| !own.sites.is_empty());
        if uses_python_s && (package.has_cdylib || package.has_library) && choices.pin != Some(true)
        {
            choices.rpath.get_or_insert(Rpath::Wheel);
        }
        // zig records every library in a script, so its pins cannot leave a shared library out.
        let makes_shared =
            package.has_cdylib || self.is_for_python || choices.rpath == Some(Rpath::Wheel);
        if self.linker == Linker::Zig && libtorch.is_some() && makes_shared {
            choices.pin.get_or_insert(false);
        }
        Deployment::choose(package, &choices)
    }

    /// The libtorch to link, if this build has one and it is there yet.
    pub fn libtorch(&self, context: &Context) -> Result<Option<Libtorch>> {
        let Request {
            package, choices, ..
        } = self;
        let is_switched_off = package.doc_only || package.torch_sys == TorchSys::SwitchedOff;
        if !choices.libtorch.unwrap_or(!is_switched_off) {
            context
                .journal
                .note("libtorch: left out by the package's features or choices".to_owned());
            return Ok(None);
        }
        let is_asked_for =
            choices.libtorch == Some(true) || choices.requires_gpu() || !choices.keep.is_empty();
        let is_needed = is_asked_for || package.torch_sys == TorchSys::Certain;
        if is_needed {
            check::libtorch::supported_target(&context.machine.target)?;
        }
        match torch::search::selected(context, package.torch_sys)? {
            None if is_needed && !package.downloads => {
                torch::search::guess(context, package.torch_sys).map(Some)
            }
            selected => Ok(selected),
        }
    }

    /// Whatever is wrong between this package and a libtorch.
    pub fn check(&self, context: &Context, libtorch: &Libtorch) -> Vec<Finding> {
        let Request {
            package, choices, ..
        } = self;
        let mut findings = Vec::new();
        if package.links_torch_sys() {
            findings.extend(check::tch::version(&context.env, package, libtorch));
            findings.extend(check::tch::abi(
                &context.env,
                &context.machine.host,
                libtorch,
            ));
        }
        findings.extend(check::tch::zig_compiler(&context.env, package));
        if package.has_cdylib {
            findings.extend(self.check_wheel(context, libtorch));
        }
        // Apple's GPU support is inside the CPU library.
        if choices.requires_gpu()
            && libtorch.backend == Backend::Cpu
            && context.machine.target.os != Os::Apple
        {
            findings.push(check::libtorch::cpu_build(
                &context.machine,
                libtorch,
                &torch::search::installed(context),
            ));
        }
        if choices.requires_gpu() && !choices.keeps_gpu() {
            let finding = Finding::fault(Code::BadValue, "`require_gpu` is on, but `gpu` is off")
                .fix("remove one of the two from build.rs or [package.metadata.cuda-link]");
            findings.push(finding);
        }
        findings
    }

    fn check_wheel(&self, context: &Context, libtorch: &Libtorch) -> Vec<Finding> {
        let (project, mut findings) = (pyproject::find(&context.machine.package_dir), Vec::new());
        // Whoever asks for another rpath means to bring libtorch along.
        if self.is_for_python && self.choices.rpath.is_none_or(|rpath| rpath == Rpath::Wheel) {
            findings.extend(check::wheel::vendoring(project.as_ref(), libtorch));
        }
        if let Some(project) = &project {
            context.journal.watch(&project.path);
            if self.deployment(Some(libtorch)).is_wheel() {
                findings.extend(check::wheel::requirement(&context.env, project, libtorch));
            }
        }
        findings
    }
}
