//! The variables that tell other tools what to compile for, and with which host compiler.

use std::ffi::OsString;

use crate::base::{Code, Finding, Result, Severity, files};
use crate::context::Context;
use crate::discover::Toolkit;
use crate::kernels::toolchain::arch::Arch;
use crate::kernels::toolchain::arch_list::{self, DERIVED};
use crate::kernels::toolchain::host::Family;
use crate::kernels::toolchain::{arch_choice, host_limit};

/// A variable's name and value.
pub(crate) type Variable = (&'static str, OsString);

const LIST: &str = "CUDAARCHS";
const SINGLE: &str = "CUDA_COMPUTE_CAP";

/// The user's own lists, and what follows from them for the variables that they left unset.
pub(super) fn architectures(context: &Context, toolkit: &Toolkit) -> Result<Vec<Variable>> {
    let Context { env, journal, .. } = context;
    let mut variables = Vec::new();
    for name in arch_list::VARIABLES {
        let own = env.setting(name)?.filter(|list| !arch_list::is_derived(env, list));
        variables.extend(own.map(|list| (name, list.value.into())));
    }
    let archs = files::unique(arch_choice::for_other_tools(context, toolkit)?);
    let mut numbers = files::unique(archs.iter().map(|arch| arch.number).collect());
    numbers.sort();
    let in_cmake =
        |arch: &Arch| format!("{}{}-{}", arch.number, arch.suffix, if arch.is_ptx { "virtual" } else { "real" });
    let list = Vec::from_iter(archs.iter().map(in_cmake)).join(";");
    let lowest = numbers.first().map(u32::to_string).unwrap_or_default();

    let mut derived = Vec::new();
    for (name, value) in [(LIST, list), (SINGLE, lowest)] {
        if variables.iter().any(|(own, _)| *own == name) {
            continue;
        }
        if name == SINGLE && numbers.len() > 1 {
            let what = format!("cudaforge and bindgen_cuda take one architecture, and get the lowest, {value}");
            journal
                .warn(Finding::warning(Code::Architecture, what).fix(format!("set {SINGLE} to the one that you need")));
        }
        derived.push(format!("{name}={value}"));
        variables.push((name, value.into()));
    }
    variables.push((DERIVED, derived.join(" ").into()));
    Ok(variables)
}

/// A command may compile nothing, so a host compiler that is missing or too new is only a warning.
pub(super) fn host(context: &Context, toolkit: &Toolkit) -> Vec<Variable> {
    let host = match host_limit::accepted_host(context, toolkit, &[]) {
        Ok(host) if host.family != Family::Msvc => host,
        Ok(_) => return Vec::new(),
        Err(fault) => {
            context.journal.warn(Finding { severity: Severity::Warning, ..fault });
            return Vec::new();
        }
    };
    // conda names its compiler in nvcc's own flags, and nvcc warns when it is told twice.
    let is_told = host.chosen_by.as_ref().is_some_and(|setting| setting.name.starts_with("-ccbin"));
    let mut names = if is_told { Vec::new() } else { vec!["NVCC_CCBIN", "CUDAHOSTCXX"] };
    // cc hands nvcc its own compiler, whatever those say.
    let is_default = context.tools.program("c++").is_some_and(|default| default == host.path);
    if !is_default && host_limit::refuses_default(context, toolkit) {
        names.push("CXX");
    }
    names.into_iter().map(|name| (name, host.path.clone().into())).collect()
}
