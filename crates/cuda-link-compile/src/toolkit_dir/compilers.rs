//! The variables that tell other tools what to compile for, and with which host compiler.

use cuda_link_core::base::{Code, Finding, Result, Severity, files};
use cuda_link_core::context::{Context, Journal, Setting, Variables};
use cuda_link_core::discover::Toolkit;

use super::machine_check;
use super::variable::Variable;
use crate::arch::{self, Arch, ForOtherTools};
use crate::host::{self, Family, HostCompiler};

const FOR_CMAKE: &str = "CUDAARCHS";
/// ggml ignores the one above. The crates that build it hand this one to CMake.
pub const CMAKE_ARCHITECTURES: &str = "CMAKE_CUDA_ARCHITECTURES";
pub const SINGLE_ARCHITECTURE: &str = "CUDA_COMPUTE_CAP";
const FOR_TORCH: &str = "TORCH_CUDA_ARCH_LIST";
pub const ARCHITECTURE_VARIABLES: [&str; 4] = [
    FOR_CMAKE,
    CMAKE_ARCHITECTURES,
    SINGLE_ARCHITECTURE,
    FOR_TORCH,
];

/// The user's own lists, and what follows from them for the variables that they left unset.
pub(super) fn architectures(context: &Context, toolkit: &Toolkit) -> Result<Vec<Variable>> {
    let env = &context.env;
    let mut for_wrapper = None;
    let (list, single) = match (
        Variable::of_user(env, FOR_CMAKE),
        Variable::of_user(env, SINGLE_ARCHITECTURE),
    ) {
        (Some(list), Some(single)) => (list, single),
        (list, single) => {
            let stated = stated_list(env)?;
            let chosen = arch::for_other_tools(context, toolkit, stated.as_ref())?;
            for_wrapper = machine_check::variable(&chosen.gpus, &toolkit.version);
            let items = Vec::from_iter(chosen.archs.iter().map(in_cmake));
            let one = || single_number(&context.journal, &chosen).to_string();
            (
                list.unwrap_or_else(|| Variable::ours(FOR_CMAKE, items.join(";"))),
                single.unwrap_or_else(|| Variable::ours(SINGLE_ARCHITECTURE, one())),
            )
        }
    };
    let for_ggml = Variable::of_user_or(env, CMAKE_ARCHITECTURES, &list.value);
    let mut variables = vec![list, single, for_ggml];
    variables.extend(Variable::of_user(env, FOR_TORCH));
    variables.extend(for_wrapper);
    Ok(variables)
}

fn stated_list(env: &Variables) -> Result<Option<Setting>> {
    for name in ARCHITECTURE_VARIABLES {
        // CMake takes OFF for no list.
        let is_for_cmake = [FOR_CMAKE, CMAKE_ARCHITECTURES].contains(&name);
        if let Some(list) = env.user_setting(name)?
            && !(is_for_cmake && list.flag() == Ok(false))
        {
            return Ok(Some(list));
        }
    }
    Ok(None)
}

fn in_cmake(arch: &Arch) -> String {
    format!(
        "{}{}-{}",
        arch.number,
        arch.suffix,
        if arch.is_ptx { "virtual" } else { "real" }
    )
}

fn single_number(journal: &Journal, chosen: &ForOtherTools) -> u32 {
    let ForOtherTools { archs, single, .. } = chosen;
    if archs.iter().any(|arch| arch.number != archs[0].number) {
        let what = format!(
            "cudaforge and bindgen_cuda take one architecture, and get the lowest, {single}"
        );
        let fix = format!("set {SINGLE_ARCHITECTURE} to the one that you need");
        journal.warn(Finding::warning(Code::Architecture, what).fix(fix));
    }
    *single
}

/// A command may compile nothing, so a host compiler that is missing or too new is only a warning.
pub(super) fn find_host(context: &Context, toolkit: &Toolkit) -> Option<HostCompiler> {
    let warn = |fault| {
        context.journal.warn(Finding {
            severity: Severity::Warning,
            ..fault
        })
    };
    host::accepted_host(context, toolkit, &[])
        .map_err(warn)
        .ok()
}

/// The variables that name the `host` compiler. cl is found on `PATH`.
pub(super) fn host_variables(
    context: &Context,
    toolkit: &Toolkit,
    host: &HostCompiler,
) -> Vec<Variable> {
    if host.family == Family::Msvc {
        return Vec::new();
    }
    let is_called = |name| {
        context
            .tools
            .program(name)
            .is_some_and(|path| files::same(&path, &host.path))
    };
    // conda names its compiler in nvcc's own flags, and nvcc warns when it is told twice.
    let is_told = host
        .chosen_by
        .as_ref()
        .is_some_and(|setting| setting.name.starts_with("-ccbin"));
    // nvcc's own default is not named, since the variables would beat what the command itself
    // chooses.
    let mut names = if is_told || is_called("g++") {
        Vec::new()
    } else {
        vec!["NVCC_CCBIN", "CUDAHOSTCXX"]
    };
    // cc hands nvcc its own compiler, whatever those say.
    if !is_called("c++") && host::refuses_default(context, toolkit) {
        names.push("CXX");
    }
    names
        .into_iter()
        .map(|name| Variable::of_user_or(&context.env, name, &host.path))
        .collect()
}
