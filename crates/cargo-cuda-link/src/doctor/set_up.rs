//! The libtorch and the toolkit that a build would choose, and what it would run into.

use cuda_link_compile::{arch, host};
use cuda_link_core::base::{Code, Finding, Os, Result, Severity, files};
use cuda_link_core::check;
use cuda_link_core::discover::{Backend, Libtorch, Need, Toolkit, cuda, rocm, torch};
use cuda_link_core::link::{Request, Selection, locate, selection};
use cuda_link_core::loader::System;
use cuda_link_core::package::Choices;

use super::examination::Examination;
use super::needs::Needs;
use super::{copies, parts, program, repair};

/// What is known of a package's kernels.
#[derive(Clone, Copy, Default)]
pub(super) struct Kernels {
    pub compiles: bool,
    pub uses_libtorch: bool,
}

/// Outside a project, the question is about whatever is installed.
pub(super) fn of_machine(exam: &mut Examination<'_>) -> Result<Needs> {
    let request = Request::new(exam.context, &Choices::default());
    exam.report_all(request.faults.clone());
    let selected = exam.keep_fault(request.libtorch(exam.context)).flatten();
    let first = || {
        torch::search::installed(exam.context)
            .into_iter()
            .next()
            .filter(|_| exam.so_far.is_healthy())
    };
    let libtorch = selected.or_else(first);
    with_choice(exam, &request, libtorch.as_ref(), Kernels::default())
}

pub(super) fn of_package(
    exam: &mut Examination<'_>,
    request: &Request,
    kernels: Kernels,
) -> Result<Needs> {
    let (context, package) = (exam.context, &request.package);
    exam.report_all(request.faults.clone());
    let libtorch = exam.keep_fault(request.libtorch(context)).flatten();
    let downloads = libtorch.is_none() && package.downloads && package.links_torch_sys();
    if downloads
        && context.env.raw("TORCH_CUDA_VERSION").is_none()
        && context.machine.target.os != Os::Apple
    {
        exam.report(Finding {
            severity: exam.without_gpu(),
            ..check::tch::cpu_download(&context.machine.host, package)
        });
    }
    with_choice(exam, request, libtorch.as_ref(), kernels)
}

fn with_choice(
    exam: &mut Examination<'_>,
    request: &Request,
    libtorch: Option<&Libtorch>,
    kernels: Kernels,
) -> Result<Needs> {
    let (context, target) = (exam.context, &exam.context.machine.target);
    let installed = torch::search::installed(context);
    let mut needs = libtorch.map_or(Needs::new(target), |own| {
        with_libtorch(exam, request, own, &installed)
    });
    needs.ahead = context.env.folders(target.library_path_variable());
    for other in installed
        .iter()
        .filter(|other| libtorch.is_none_or(|own| !files::same(&own.lib_dir, &other.lib_dir)))
    {
        exam.fact(
            "not chosen",
            format!("{}, in {}", other.summary(), other.source.name()),
        );
    }
    match libtorch.map(|libtorch| libtorch.backend) {
        _ if target.os == Os::Apple => return Ok(needs),
        Some(Backend::Hip) => {
            if let Some(rocm) = rocm::search(context, false, libtorch)? {
                exam.fact(
                    "ROCm",
                    format!("{}, through {}", rocm.root.display(), rocm.found_via),
                );
            }
        }
        Some(Backend::Xpu) => {}
        _ => toolkit(exam, libtorch, kernels),
    }
    // With nothing chosen, the question is about the machine alone.
    if libtorch.is_none() && !request.package.torch_sys.may_be_linked() {
        needs.backend = Some(Backend::Cuda);
    }
    Ok(needs)
}

fn with_libtorch(
    exam: &mut Examination<'_>,
    request: &Request,
    libtorch: &Libtorch,
    installed: &[Libtorch],
) -> Needs {
    let (context, system) = (
        exam.context,
        &System::new(&exam.context.machine, &exam.context.machine.target),
    );
    let abi = if libtorch.cxx11_abi == Some(false) {
        ", old C++ ABI"
    } else {
        ""
    };
    exam.fact(
        "libtorch",
        format!(
            "{}{abi}, through {}",
            libtorch.summary(),
            libtorch.source.name()
        ),
    );
    exam.report_all(request.check(context, libtorch));
    let is_reported = exam
        .so_far
        .findings
        .iter()
        .any(|finding| finding.code == Code::CpuBuild);
    if libtorch.backend == Backend::Cpu && system.target.os != Os::Apple && !is_reported {
        let hides_gpu_build = installed.iter().any(|other| other.backend != Backend::Cpu);
        let severity = if hides_gpu_build {
            Severity::Warning.min(exam.without_gpu())
        } else {
            exam.without_gpu()
        };
        exam.report(Finding {
            severity,
            ..check::libtorch::cpu_build(&context.machine, libtorch, installed)
        });
    }
    exam.keep_fault(check::libtorch::supported_target(&system.target));
    let (wanted, deployment) = (
        selection::Wishes::of(&request.choices, Some(libtorch)),
        request.deployment(Some(libtorch)),
    );
    // Most members of a workspace ask for the same libraries.
    let kept = Vec::from_iter(wanted.keep.iter().map(|name| context.machine.path(name)));
    if !exam.is_first_check(&(
        &libtorch.lib_dir,
        wanted.keeps_gpu,
        wanted.cuda_libs,
        kept,
        deployment.is_in_place(),
    )) {
        return Needs::new(&system.target);
    }
    let Selection {
        closure, findings, ..
    } = selection::resolve(context, system, wanted, deployment);
    exam.report_all(findings);
    let (in_doubt, severity) = (
        exam.in_doubt(),
        selection::severity_of_absence(system, deployment),
    );
    let lacking_parts = parts::check(&closure, &mut exam.owners, in_doubt);
    exam.report_all(lacking_parts);
    repair::check_files(exam, &closure, system, severity, &|missing| {
        selection::advice_for_absent(&closure, system, missing)
    });
    repair::check_symbols(exam, &closure, system);
    let variable = context.env.folders(system.target.library_path_variable());
    exam.report_all(copies::check(
        &closure,
        system,
        &variable,
        &locate::installed_with(&context.machine, libtorch),
    ));
    exam.report_all(program::executable_stacks(&closure));
    exam.record_tree(&closure);
    let mut needs = Needs::of_libraries(&closure, &system.target);
    needs.require_runtime(
        libtorch.cuda_version().map(|version| version.major),
        "libtorch",
    );
    needs
}

fn toolkit(exam: &mut Examination<'_>, libtorch: Option<&Libtorch>, kernels: Kernels) {
    let context = exam.context;
    let found = match kernels.compiles {
        true => cuda::search::find(context, Need::Compiler, libtorch).map(Some),
        false => cuda::search::search(context, Need::Anything, libtorch),
    };
    let is_recorded = context.env.folder(cuda::named::OWN_VARIABLE).is_some();
    let severity = if kernels.compiles || is_recorded {
        Severity::Fault
    } else {
        Severity::Warning
    };
    let Some(toolkit) = exam
        .keep_fault(found.map_err(|fault| Finding { severity, ..fault }))
        .flatten()
    else {
        return;
    };
    exam.fact(
        "toolkit",
        format!("{}, through {}", toolkit.summary(), toolkit.found_via),
    );
    for other in cuda::search::guesses(context, Need::Anything, libtorch) {
        if !files::same(&other.root, &toolkit.root) {
            exam.fact(
                "not chosen",
                format!("{}, in {}", other.summary(), other.found_via),
            );
        }
    }
    if kernels.compiles {
        let libtorch = libtorch.filter(|_| kernels.uses_libtorch);
        exam.report_all(
            libtorch.and_then(|libtorch| check::toolkit::same_major(&toolkit, libtorch).err()),
        );
        compiler(exam, &toolkit);
    }
}

fn compiler(exam: &mut Examination<'_>, toolkit: &Toolkit) {
    let context = exam.context;
    if let Some(host) = exam.keep_fault(host::accepted_host(context, toolkit, &[])) {
        let version = host.version.map_or("unknown".into(), |own| own.to_string());
        exam.fact(
            "host compiler",
            format!("{}, version {version}", host.path.display()),
        );
    }
    exam.keep_fault(arch::Stated::with_variables(&context.env, Vec::new()));
}
