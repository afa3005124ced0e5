//! The toolkit that a variable names. A wrong value is an error, and nothing else is tried.

use std::path::Path;

use super::toolkit::{Need, Toolkit};
use super::{candidates, layout, nvcc, view_mark};
use crate::base::{Code, Finding, Os, Result, files, text};
use crate::context::{Context, Setting};
use crate::discover::python;

pub const COMPILER_VARIABLES: &[&str] = &["NVCC", "CUDACXX"];
/// Those that other tools read as well.
pub const ROOT_VARIABLES: &[&str] = &[
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_ROOT",
    "CUDA_TOOLKIT_ROOT_DIR",
    "CUDAToolkit_ROOT",
];
/// Only we read this one, so it can name an environment that other tools could make nothing of.
pub const OWN_VARIABLE: &str = "CUDA_LINK_TOOLKIT";
/// Tells `init` in another checkout which release to install.
pub const RELEASE_VARIABLE: &str = "CUDA_LINK_INSTALL_CUDA";

pub(super) fn find(context: &Context, need: Need) -> Result<Option<Toolkit>> {
    for name in COMPILER_VARIABLES {
        let Some(setting) = context.env.setting(name)? else {
            continue;
        };
        require_view(&setting)?;
        let fault = |state: &str| {
            Finding::fault(Code::ToolkitNotFound, format!("{setting}, which {state}")).fix(format!(
                "set {} to the full path of nvcc, or unset it",
                setting.name
            ))
        };
        let words = text::words(&setting.value);
        let mut spellings = [&setting.value]
            .into_iter()
            .chain(words.iter().find(|word| word.contains("nvcc")));
        let nvcc = spellings.find_map(|own| context.tools.program(own));
        // `ccache nvcc` names a cache, and leaves the toolkit open.
        if nvcc.is_none() && words.get(1).is_some_and(|word| word == "nvcc") {
            continue;
        }
        let nvcc = nvcc.ok_or_else(|| fault("is not a program").why("expected nvcc"))?;
        let toolkit = nvcc::complete(
            context,
            need,
            layout::around_nvcc(&context.machine, &nvcc, &setting.name),
        );
        return toolkit
            .map(Some)
            .map_err(|reason| fault("is not a working nvcc").why(reason));
    }
    for name in ROOT_VARIABLES.iter().chain([&OWN_VARIABLE]) {
        if let Some(setting) = context
            .env
            .setting(name)?
            .filter(|own| !is_installer_default(context, own))
        {
            require_view(&setting)?;
            return named_root(context, &setting, need).map(Some);
        }
    }
    Ok(None)
}

fn require_view(setting: &Setting) -> Result<()> {
    if !view_mark::is_gone(setting.value.as_ref()) {
        return Ok(());
    }
    Err(Finding::fault(
        Code::ToolkitNotFound,
        format!("{setting}, which leads to no toolkit any more"),
    )
    .why("`cargo cuda-link exec` made that view, and it or its toolkit has been deleted")
    .fix("run `cargo cuda-link exec --print` again, and use the values that it gives"))
}

/// NVIDIA's Windows installer sets `CUDA_PATH` for the whole machine, which says little about this build.
pub fn is_installer_default(Context { env, machine, .. }: &Context, setting: &Setting) -> bool {
    let same = |other: &Path| files::same(other, &machine.path(&setting.value));
    let versioned = env
        .all
        .iter()
        .filter(|(name, _)| name.starts_with("CUDA_PATH_V"));
    machine.target.os == Os::Windows
        && setting.name == "CUDA_PATH"
        && (versioned.map(|(_, root)| Path::new(root)).any(same)
            || candidates::windows_installs(env, machine)
                .iter()
                .any(|root| same(root)))
}

fn named_root(context: &Context, setting: &Setting, need: Need) -> Result<Toolkit> {
    let named = context.machine.path(&setting.value);
    let is_part = |path: &&Path| {
        ["nvcc", "nvcc.exe", "bin", "lib", "lib64", "include"]
            .iter()
            .any(|part| path.ends_with(part))
    };
    let root = named
        .ancestors()
        .find(|path| !is_part(path))
        .unwrap_or(&named);
    let roots = [root.to_owned(), root.join("Library")].into_iter();
    let roots = roots.chain(
        python::site_packages(root)
            .into_iter()
            .flat_map(|site| layout::wheel_roots(&site)),
    );
    let found = roots
        .map(|root| layout::read(&context.machine, &root, &setting.name))
        .find(|toolkit| toolkit.serves(need));
    let fault = |state: &str, why: String| {
        let name = &setting.name;
        let install = match name.as_str() {
            OWN_VARIABLE if context.env.raw(RELEASE_VARIABLE).is_some() => {
                "run `cargo cuda-link init --install`, "
            }
            OWN_VARIABLE => {
                "run `cargo cuda-link init` with `--venv DIR` or `--install --cuda 13.2`, "
            }
            _ => "",
        };
        let fix = format!(
            "{install}set {name} to the folder that has the toolkit's `bin` and `include` in it, or unset it"
        );
        Finding::fault(Code::ToolkitNotFound, format!("{setting}, which {state}"))
            .why(why)
            .fix(fix)
    };
    if let Some(toolkit) = found.filter(|_| named.exists()) {
        return nvcc::complete(context, need, toolkit)
            .map_err(|reason| fault("is not a working toolkit", reason));
    }
    context.journal.watch(&named);
    let nvcc = named.join("bin").join(context.machine.host.program("nvcc"));
    let or_runtime = if need == Need::Compiler {
        ""
    } else {
        ", or the cudart library"
    };

    let state = if named.exists() {
        "holds no CUDA toolkit that can do this"
    } else {
        "does not exist"
    };
    Err(fault(
        state,
        setting.expected(format!("{}{or_runtime}", nvcc.display())),
    ))
}
