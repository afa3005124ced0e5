//! The project and the machine: what a build would choose, and what it would run into.

use super::Doctor;
use super::gpus::Needs;
use crate::binary::system::System;
use crate::check::{self, Code, Finding, Result, Severity};
use crate::choices::Choices;
use crate::configure::{Request, Selection};
use crate::discover::libtorch::{Backend, Libtorch};
use crate::discover::toolkit::Toolkit;
use crate::discover::toolkit_search::{self, Need};
use crate::discover::{libraries, libtorch_search, rocm};
use crate::kernels::arch::Item;
use crate::kernels::{self, host};
use crate::project::Project;
use crate::target::Os;
use crate::{files, text};

impl Doctor<'_> {
    pub(super) fn set_up(&mut self) -> Result<()> {
        let (context, target) = (self.context, &self.context.env.target);
        let request = Request::new(context, &Choices::default())?;
        if let Some(project) = self.project {
            let tch = request.package.tch_version.as_ref().filter(|_| request.package.torch_sys.may_be_linked());
            let tch = tch.map(|version| format!(", with tch {version}")).unwrap_or_default();
            self.facts.push(("package", format!("{} for {}{tch}", project.package.name, target.triple)));
            self.build_script(project, &request.package);
        }
        let mut libtorch = request.libtorch(context).unwrap_or_else(|fault| {
            context.report(fault);
            None
        });
        let installed = libtorch_search::installed(context);
        if self.project.is_none() && !context.has_fault() {
            libtorch = libtorch.or(installed.first().cloned());
        }
        let system = System::new(context, target);
        let mut needs = Needs::default();
        if let Some(libtorch) = &libtorch {
            needs = self.libtorch(&request, &system, libtorch, &installed);
        }
        for other in installed
            .iter()
            .filter(|other| libtorch.as_ref().is_none_or(|own| !files::same(&own.lib_dir, &other.lib_dir)))
        {
            self.facts.push(("not chosen", format!("{}, in {}", other.summary(), other.found_via)));
        }
        match libtorch.as_ref().map(Libtorch::backend) {
            _ if target.os == Os::Apple => return Ok(()),
            Some(Backend::Hip) => self.facts.extend(
                rocm::search(context, false, libtorch.as_ref())?
                    .map(|rocm| ("ROCm", format!("{}, through {}", rocm.root.display(), rocm.found_via))),
            ),
            Some(Backend::Xpu) => {}
            _ => self.toolkit(libtorch.as_ref(), &mut needs),
        }
        // With nothing chosen, the question is about the machine alone.
        if libtorch.is_none() && needs.backend.is_none() && !request.package.torch_sys.may_be_linked() {
            needs.backend = Some(Backend::Cuda);
        }
        self.machine(&system, &needs, &context.env.folders(target.library_path_variable()));
        Ok(())
    }

    fn libtorch(&mut self, request: &Request, system: &System, libtorch: &Libtorch, installed: &[Libtorch]) -> Needs {
        let context = self.context;
        let abi = if libtorch.cxx11_abi == Some(false) { ", old C++ ABI" } else { "" };
        self.facts.push(("libtorch", format!("{}{abi}, through {}", libtorch.summary(), libtorch.found_via)));
        request.check(context, libtorch);
        let is_reported = context.findings().iter().any(|finding| finding.code == Code::CpuBuild);
        if libtorch.backend == Backend::Cpu && system.target.os != Os::Apple && !is_reported {
            let hides_gpu_build = installed.iter().any(|other| other.backend != Backend::Cpu);
            let severity = if hides_gpu_build { Severity::Warning.min(self.without_gpu()) } else { self.without_gpu() };
            context.report(Finding { severity, ..check::libtorch::cpu_build(context, libtorch) });
        }
        check::libtorch::supported_target(&system.target).unwrap_or_else(|fault| context.report(fault));
        let closure = Selection::new(context, system, &request.choices, Some(libtorch), Vec::new()).closure;
        let variable = context.env.folders(system.target.library_path_variable());
        self.copies(&closure, system, &variable, &libraries::installed_with(context, libtorch));
        self.executable_stacks(&closure);
        self.record_tree(&closure);
        Needs::of(&closure, libtorch.cuda_version())
    }

    fn toolkit(&mut self, libtorch: Option<&Libtorch>, needs: &mut Needs) {
        let context = self.context;
        let script = self.project.map(Project::build_script_code).unwrap_or_default();
        let compiles =
            ["Kernels", "cc_build"].iter().any(|call| script.contains(call)) && !script.contains("hip(true)");
        let found = match compiles && !script.contains("try_compile") {
            true => toolkit_search::find(context, Need::Compiler, libtorch).map(Some),
            false => toolkit_search::search(context, Need::Anything, libtorch),
        };
        let severity = if compiles { Severity::Fault } else { Severity::Warning };
        let Some(toolkit) = found.map_err(|fault| context.report(Finding { severity, ..fault })).ok().flatten() else {
            return;
        };
        self.facts.push(("toolkit", format!("{}, through {}", toolkit.summary(), toolkit.found_via)));
        let others = toolkit_search::guesses(context, Need::Anything, libtorch);
        let others = others.iter().filter(|other| !files::same(&other.root, &toolkit.root));
        self.facts.extend(others.map(|other| ("not chosen", format!("{}, in {}", other.summary(), other.found_via))));
        if compiles && toolkit.nvcc.is_some() {
            self.kernels(&script, &toolkit, libtorch.filter(|_| script.contains("torch(true)")), needs);
        }
    }

    fn kernels(&mut self, script: &str, toolkit: &Toolkit, libtorch: Option<&Libtorch>, needs: &mut Needs) {
        let context = self.context;
        libtorch
            .and_then(|libtorch| check::toolkit::same_major(toolkit, libtorch).err())
            .into_iter()
            .for_each(|fault| context.report(fault));
        match host::find(context, toolkit, &[]) {
            Ok(host) => self.facts.push((
                "host compiler",
                format!(
                    "{}, version {}",
                    host.path.display(),
                    host.version.map_or("unknown".into(), |own| own.to_string())
                ),
            )),
            Err(fault) => context.report(fault),
        }
        let requested =
            kernels::requested_architectures(context, &[]).map_err(|fault| context.report(fault)).ok().flatten();
        let is_ptx =
            |(_, item): &(String, Item)| matches!(item, Item::Exact(archs) if archs.iter().all(|arch| arch.is_ptx));
        let only_ptx = script.contains("Output::Ptx") || requested.is_some_and(|(_, items)| items.iter().all(is_ptx));
        needs.backend = Some(Backend::Cuda);
        needs.cuda = needs.cuda.take().max(Some(toolkit.version.clone()));
        needs.ptx_from = only_ptx.then(|| text::release(&toolkit.version));
    }
}
