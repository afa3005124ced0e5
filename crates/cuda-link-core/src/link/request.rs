//! Merges a package's settings from all three sources, and finds and checks the libtorch that they
//! ask for.

use super::deployment::{Build, Deployment};
use crate::base::{Code, Finding, Os, Result};
use crate::check;
use crate::context::Context;
use crate::discover::{Backend, Libtorch, torch};
use crate::package::{self, Choices, Linker, Package, Rpath, TorchSys, pyproject};

pub struct Request {
    pub package: Package,
    /// The settings from the variables, `Config` and the manifest together.
    pub choices: Choices,
    /// A fault for each key or variable that is not understood.
    pub faults: Vec<Finding>,
    /// maturin or setuptools-rust runs this build, for an extension that includes this package.
    is_for_python: bool,
    os: Os,
    linker: Linker,
}

impl Request {
    /// Reads the calling package. `stated` holds the settings of the script's `Config`.
    pub fn new(context: &Context, stated: &Choices) -> Request {
        Request::for_package(context, package::read(context), stated)
    }

    pub fn for_package(context: &Context, package: Package, stated: &Choices) -> Request {
        let mut faults = package.faults.clone();
        let from_variables = Choices::from_variables(&context.env).unwrap_or_else(|fault| {
            faults.push(fault);
            Choices::default()
        });
        Request {
            choices: from_variables.or(stated).or(&package.choices),
            package,
            faults,
            is_for_python: context.env.raw("PYO3_BUILD_EXTENSION_MODULE").is_some(),
            os: context.machine.target.os,
            linker: Linker::detect(&context.env),
        }
    }

    pub fn deployment(&self, libtorch: Option<&Libtorch>) -> Deployment {
        let build = Build {
            os: self.os,
            links_with_zig: self.linker == Linker::Zig,
            is_for_python: self.is_for_python,
            has_libtorch: libtorch.is_some(),
            is_pytorch: libtorch.is_some_and(|libtorch| !libtorch.sites.is_empty()),
        };
        Deployment::choose(&self.package, &self.choices, &build)
    }

    /// Finds the libtorch to link. Returns `None` if this build needs none, or if torch-sys has yet
    /// to download it.
    pub fn libtorch(&self, context: &Context) -> Result<Option<Libtorch>> {
        let (package, choices) = (&self.package, &self.choices);
        let is_switched_off = package.doc_only || package.torch_sys == TorchSys::SwitchedOff;
        if !choices.libtorch.unwrap_or(!is_switched_off) {
            let note = "libtorch: left out by the package's features or choices";
            context.journal.note(note.to_owned());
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

    /// Checks that `libtorch` suits this package and its settings.
    pub fn check(&self, context: &Context, libtorch: &Libtorch) -> Vec<Finding> {
        let Context { env, machine, .. } = context;
        let (package, choices) = (&self.package, &self.choices);
        let mut findings = Vec::new();
        if package.links_torch_sys() {
            findings.extend(check::tch::version(env, package, libtorch));
            findings.extend(check::tch::abi(env, &machine.host, libtorch));
        }
        findings.extend(check::tch::zig_compiler(env, package));
        if package.has_cdylib {
            findings.extend(self.check_wheel(context, libtorch));
        }
        // Apple's GPU support is inside the CPU library.
        let has_gpu = libtorch.backend != Backend::Cpu || self.os == Os::Apple;
        if choices.requires_gpu() && !has_gpu {
            let installed = torch::search::installed(context);
            findings.push(check::libtorch::cpu_build(machine, libtorch, &installed));
        }
        if choices.requires_gpu() && !choices.keeps_gpu() {
            let finding = Finding::fault(Code::BadValue, "`require_gpu` is on, but `gpu` is off")
                .fix("remove one of the two from build.rs or [package.metadata.cuda-link]");
            findings.push(finding);
        }
        findings
    }

    fn check_wheel(&self, context: &Context, libtorch: &Libtorch) -> Vec<Finding> {
        let project = pyproject::find(&context.machine.package_dir);
        let mut findings = Vec::new();
        // A user who sets another rpath means to ship libtorch in the wheel.
        if self.is_for_python && matches!(self.choices.rpath, None | Some(Rpath::Wheel)) {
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
