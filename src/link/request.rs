//! A package with all of its choices settled, and the libtorch that they lead to.

use super::deployment::Deployment;
use crate::base::{Code, Finding, Os, Result};
use crate::check;
use crate::context::Context;
use crate::discover::{Backend, Libtorch, torch};
use crate::package::{self, Choices, Package, TorchSys};

pub(crate) struct Request {
    pub package: Package,
    pub choices: Choices,
    /// The keys and variables that are not understood.
    pub faults: Vec<Finding>,
}

impl Request {
    /// `stated` are the choices of a `Config`.
    pub fn new(context: &Context, stated: &Choices) -> Request {
        let (package, from_variables) = (package::read(context), Choices::from_variables(&context.env));
        let faults = package.faults.iter().chain(from_variables.as_ref().err()).cloned().collect();
        Request { choices: from_variables.unwrap_or_default().or(stated).or(&package.choices), package, faults }
    }

    pub fn deployment(&self) -> Deployment {
        Deployment::choose(&self.package, &self.choices)
    }

    /// The libtorch to link, if this build has one and it is there yet.
    pub fn libtorch(&self, context: &Context) -> Result<Option<Libtorch>> {
        let Request { package, choices, .. } = self;
        let is_switched_off = package.doc_only || package.torch_sys == TorchSys::SwitchedOff;
        if !choices.libtorch.unwrap_or(!is_switched_off) {
            context.journal.note("libtorch: left out by the package's features or choices".to_owned());
            return Ok(None);
        }
        let is_asked_for = choices.libtorch == Some(true) || choices.requires_gpu() || !choices.keep.is_empty();
        let is_needed = is_asked_for || package.torch_sys == TorchSys::Certain;
        if is_needed {
            check::libtorch::supported_target(&context.machine.target)?;
        }
        match torch::search::selected(context, package.torch_sys)? {
            None if is_needed && !package.downloads => torch::search::guess(context, package.torch_sys).map(Some),
            selected => Ok(selected),
        }
    }

    /// Whatever is wrong between this package and a libtorch.
    pub fn check(&self, context: &Context, libtorch: &Libtorch) -> Vec<Finding> {
        let Request { package, choices, .. } = self;
        let mut findings = Vec::new();
        if package.links_torch_sys() {
            findings.extend(check::tch::version(&context.env, package, libtorch));
            findings.extend(check::tch::abi(&context.env, &context.machine.host, libtorch));
        }
        // Apple's GPU support is inside the CPU library.
        if choices.requires_gpu() && libtorch.backend == Backend::Cpu && context.machine.target.os != Os::Apple {
            findings.push(check::libtorch::cpu_build(&context.machine, libtorch, &torch::search::installed(context)));
        }
        if choices.requires_gpu() && !choices.keeps_gpu() {
            let finding = Finding::fault(Code::BadValue, "`require_gpu` is on, but `gpu` is off")
                .fix("remove one of the two from build.rs or [package.metadata.cuda-link]");
            findings.push(finding);
        }
        findings
    }
}
