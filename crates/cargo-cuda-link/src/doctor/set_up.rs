//! Chooses a libtorch and a toolkit as a build script would, and makes the script's checks on them.

use cuda_link_compile::{arch, host};
use cuda_link_core::base::{Code, Os, Result, Severity, files};
use cuda_link_core::check;
use cuda_link_core::discover::{Backend, Libtorch, Need, Toolkit, cuda, rocm, torch};
use cuda_link_core::link::{Request, locate, selection};
use cuda_link_core::loader::{Missing, System};
use cuda_link_core::package::{Choices, Package};
use itertools::Itertools;

use super::examination::Examination;
use super::program;
use super::requirements::Requirements;
use super::{copies, exec_stack, first_use, missing, symbols};

/// What is known of a package's kernels.
#[derive(Clone, Copy, Default)]
pub(super) struct Kernels {
    pub needs_nvcc: bool,
    pub uses_libtorch: bool,
}

/// Outside a project, checks the libtorch that the variables select, or else any that is installed.
pub(super) fn check_machine(exam: &mut Examination<'_>) -> Result<Requirements> {
    let context = exam.context;
    let request = Request::for_package(context, Package::default(), &Choices::default());
    exam.report_all(request.faults.clone());
    let mut libtorch = exam.ok_or_report(request.libtorch(context)).flatten();
    if libtorch.is_none() && exam.fault_count() == 0 {
        libtorch = torch::search::installed(context).into_iter().next();
    }
    check_choice(exam, &request, libtorch.as_ref(), Kernels::default())
}

pub(super) fn check_package(
    exam: &mut Examination<'_>,
    request: &Request,
    kernels: Kernels,
) -> Result<Requirements> {
    let context = exam.context;
    let package = &request.package;
    exam.report_all(request.faults.clone());
    let libtorch = exam.ok_or_report(request.libtorch(context)).flatten();
    let will_download = libtorch.is_none() && package.downloads && package.links_torch_sys();
    if will_download
        && context.env.raw("TORCH_CUDA_VERSION").is_none()
        && context.machine.target.os != Os::Apple
    {
        let mut finding = check::tch::cpu_download(&context.machine.host, package);
        finding.severity = exam.note_or_fault();
        exam.report(finding);
    }
    check_choice(exam, request, libtorch.as_ref(), kernels)
}

/// Checks the chosen libtorch, if there is one, and the toolkit that goes with it.
fn check_choice(
    exam: &mut Examination<'_>,
    request: &Request,
    libtorch: Option<&Libtorch>,
    kernels: Kernels,
) -> Result<Requirements> {
    let context = exam.context;
    let target = &context.machine.target;
    let installed = torch::search::installed(context);
    let mut requirements = Requirements::new(target);
    if let Some(libtorch) = libtorch {
        check_libtorch(exam, request, libtorch, &installed);
        requirements = check_libraries(exam, request, libtorch);
    }
    requirements.driver_dirs = program::library_path(context, target);
    for other in &installed {
        if libtorch.is_none_or(|chosen| !files::same(&chosen.lib_dir, &other.lib_dir)) {
            let source = other.source.name();
            exam.fact("not chosen", format!("{}, in {source}", other.summary()));
        }
    }
    if target.os == Os::Apple {
        return Ok(requirements);
    }
    match libtorch.map(|libtorch| libtorch.backend) {
        Some(Backend::Hip) => {
            if let Some(rocm) = rocm::search(context, false, libtorch)? {
                let root = rocm.root.display();
                exam.fact("ROCm", format!("{root}, through {}", rocm.found_via));
            }
        }
        Some(Backend::Xpu) => {}
        _ => check_toolkit(exam, libtorch, kernels, &mut requirements),
    }
    // With no libtorch to name a backend, look for an NVIDIA GPU.
    if libtorch.is_none() && !request.package.torch_sys.may_be_linked() {
        requirements.backend = Some(Backend::Cuda);
    }
    Ok(requirements)
}

/// Checks that the libtorch suits the package, and has a GPU backend.
fn check_libtorch(
    exam: &mut Examination<'_>,
    request: &Request,
    libtorch: &Libtorch,
    installed: &[Libtorch],
) {
    let machine = &exam.context.machine;
    let mut summary = libtorch.summary();
    if libtorch.cxx11_abi == Some(false) {
        summary += ", old C++ ABI";
    }
    let source = libtorch.source.name();
    exam.fact("libtorch", format!("{summary}, through {source}"));
    exam.report_all(request.check(exam.context, libtorch));
    if libtorch.backend == Backend::Cpu
        && machine.target.os != Os::Apple
        && !exam.has_reported(|finding| finding.code == Code::CpuBuild)
    {
        let mut finding = check::libtorch::cpu_build(machine, libtorch, installed);
        let hides_gpu_build = installed.iter().any(|other| other.backend != Backend::Cpu);
        finding.severity = if hides_gpu_build {
            exam.warning_or_fault()
        } else {
            exam.note_or_fault()
        };
        exam.report(finding);
    }
    exam.ok_or_report(check::libtorch::supported_target(&machine.target));
}

/// Resolves the shared libraries that the package would link, and checks that they can be loaded.
fn check_libraries(
    exam: &mut Examination<'_>,
    request: &Request,
    libtorch: &Libtorch,
) -> Requirements {
    let context = exam.context;
    let machine = &context.machine;
    let wanted = selection::Requested::of(&request.choices, Some(libtorch));
    let deployment = request.deployment(Some(libtorch));
    // Most members of a workspace link the same libraries, so check each set only once.
    let keep = wanted.keep.iter().map(|name| machine.path(name));
    let libraries = (wanted.keeps_gpu, wanted.cuda_libs, keep.collect_vec());
    if !exam.is_first_check(&(&libtorch.lib_dir, libraries, deployment.is_in_place())) {
        return Requirements::new(&machine.target);
    }

    let system = &System::new(machine, &machine.target);
    let selected = selection::resolve(context, system, wanted, deployment);
    let closure = &selected.closure;
    exam.report_all(selected.findings);
    first_use::report(exam, closure);
    let severity = selection::severity_of_absence(system, deployment);
    let advice = |missing: &Missing| selection::advice_for_absent(closure, system, missing);
    missing::check(exam, closure, system, severity, &advice);
    symbols::check(exam, closure, system);
    let path_dirs = context.env.folders(machine.target.library_path_variable());
    let libtorch_dirs = locate::installed_with(machine, libtorch);
    exam.report_all(copies::check(closure, system, &path_dirs, &libtorch_dirs));
    exam.report_all(exec_stack::check(closure));
    exam.add_tree(closure);

    let mut requirements = Requirements::of_libraries(closure, &machine.target);
    if let Some(cuda) = libtorch.cuda_version() {
        requirements.require_runtime(cuda.major, "libtorch");
    }
    requirements
}

fn check_toolkit(
    exam: &mut Examination<'_>,
    libtorch: Option<&Libtorch>,
    kernels: Kernels,
    requirements: &mut Requirements,
) {
    let context = exam.context;
    let is_recorded = context.env.folder(cuda::named::TOOLKIT_VARIABLE).is_some();
    let is_used = kernels.needs_nvcc || is_recorded;
    let found = if kernels.needs_nvcc {
        cuda::search::find(context, Need::Compiler, libtorch).map(Some)
    } else {
        cuda::search::search(context, Need::Anything, libtorch)
    };
    let toolkit = match found {
        Ok(Some(toolkit)) => toolkit,
        Ok(None) => return,
        Err(mut finding) => {
            finding.severity = if is_used {
                Severity::Fault
            } else {
                Severity::Warning
            };
            return exam.report(finding);
        }
    };
    if is_used && libtorch.is_none() {
        requirements.require_runtime(toolkit.version.major, "the toolkit");
    }
    let source = &toolkit.found_via;
    exam.fact(
        "toolkit",
        format!("{}, through {source}", toolkit.summary()),
    );
    for other in cuda::search::guesses(context, Need::Anything, libtorch) {
        if !files::same(&other.root, &toolkit.root) {
            let source = &other.found_via;
            exam.fact("not chosen", format!("{}, in {source}", other.summary()));
        }
    }
    if kernels.needs_nvcc {
        if let Some(libtorch) = libtorch
            && kernels.uses_libtorch
        {
            exam.ok_or_report(check::toolkit::same_major(&toolkit, libtorch));
        }
        check_compiler(exam, &toolkit);
    }
}

/// Checks that nvcc accepts the host compiler, and that the architecture variables are valid.
fn check_compiler(exam: &mut Examination<'_>, toolkit: &Toolkit) {
    let context = exam.context;
    if let Some(host) = exam.ok_or_report(host::accepted_host(context, toolkit, &[])) {
        let path = host.path.display();
        let version = host.version.map(|version| version.to_string());
        let version = version.as_deref().unwrap_or("unknown");
        exam.fact("host compiler", format!("{path}, version {version}"));
    }
    exam.ok_or_report(arch::Stated::with_variables(&context.env, Vec::new()));
}
