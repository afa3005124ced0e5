//! What is particular to Microsoft's compiler: its toolsets, its variables and its flags.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{files, text};
use cuda_link_core::context::Context;

pub(super) type Environment = Vec<(OsString, OsString)>;

/// CCCL refuses the traditional preprocessor, CUTLASS needs a true `__cplusplus`, and templates
/// overflow a plain object.
pub const FLAGS: [&str; 4] = ["-EHsc", "-Zc:preprocessor", "-Zc:__cplusplus", "-bigobj"];
/// The warnings that libtorch's headers raise, and that its own builds turn off.
pub const TORCH_FLAGS: [&str; 5] = ["-wd4067", "-wd4068", "-wd4190", "-wd4624", "-wd4819"];
/// gcc and clang default to this. With MSVC nvcc would take C++14, which CUB and Thrust refuse.
pub const STANDARD: &str = "c++17";

/// The folder `MSVC/14.44.35207` that a path lies in.
fn toolset_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|dir| {
        files::name(dir).starts_with("14.")
            && files::name(files::parent(dir)).eq_ignore_ascii_case("msvc")
    })
}

/// `_MSC_VER`
pub(super) fn version(cl: &Path) -> Option<u64> {
    let toolset = cl
        .iter()
        .filter_map(|part| part.to_str())
        .rfind(|part| part.starts_with("14."));
    toolset
        .and_then(text::version)
        .map(|toolset| 1900 + toolset.minor)
}

/// The same compiler of each toolset that is installed beside its own, the newest first.
pub(super) fn other_versions(cl: &Path) -> Vec<PathBuf> {
    let Some(toolset) = toolset_of(cl) else {
        return Vec::new();
    };
    let within = cl.strip_prefix(toolset).unwrap_or(cl);
    let compilers = files::matching(files::parent(toolset), "14.*")
        .into_iter()
        .map(|other| other.join(within));
    compilers.filter(|other| other.is_file()).collect()
}

/// The cl.exe of the Visual Studio that `cc` would use, with its variables.
pub(super) fn installed(context: &Context) -> Option<(PathBuf, Environment)> {
    let triple = context.machine.target.triple.clone();
    let find = move || cc::windows_registry::find_tool(&triple, "cl.exe").ok_or("there is none");
    let tool = context
        .tools
        .probe_with("the search for Visual Studio", find)
        .ok()?;
    Some((
        tool.path().to_owned(),
        tool.get_envs()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect(),
    ))
}

/// What `cl` needs to run, in or outside a developer prompt. `cc` gives variables only for a
/// compiler that it found itself, and a prompt's may be those of another toolset.
pub(super) fn environment(context: &Context, cl: &Path, mut variables: Environment) -> Environment {
    let include_dirs = context.env.folders("INCLUDE");
    let is_in_prompt = include_dirs.iter().any(|dir| toolset_of(dir).is_some());
    let has_include = variables.iter().any(|(name, _)| name == "INCLUDE");
    if !has_include
        && !is_in_prompt
        && let Some((_, of_studio)) = installed(context)
    {
        variables.extend(of_studio);
    }
    let toolset = toolset_of(cl);
    let cpu = files::name(files::parent(cl));
    let needed_dirs = [
        ("PATH", Some(files::parent(cl).to_owned())),
        ("INCLUDE", toolset.map(|dir| dir.join("include"))),
        ("LIB", toolset.map(|dir| dir.join("lib").join(&cpu))),
    ];
    for (name, needed) in needed_dirs {
        let given = variables
            .iter()
            .rfind(|(other, _)| other == name)
            .map(|(_, list)| list.as_os_str());
        let listed = split_paths(given.or(context.env.untracked(name)).unwrap_or_default());
        let mut dirs = Vec::from_iter(
            listed
                .filter(|dir| dir != Path::new(""))
                .map(|dir| in_toolset(dir, toolset)),
        );
        // nvcc insists that the first cl.exe on PATH is the one that it is told.
        if let Some(needed) = needed
            && (name == "PATH" || !dirs.contains(&needed))
        {
            dirs.insert(0, needed);
        }
        variables.retain(|(other, _)| other != name);
        if !dirs.is_empty()
            && let Ok(list) = join_paths(files::unique(dirs))
        {
            variables.push((name.into(), list));
        }
    }
    variables
}

/// A folder of any toolset becomes that of `toolset`.
fn in_toolset(dir: PathBuf, toolset: Option<&Path>) -> PathBuf {
    match (
        toolset,
        toolset_of(&dir).and_then(|other| dir.strip_prefix(other).ok()),
    ) {
        (Some(toolset), Some(within)) => toolset.join(within),
        _ => dir,
    }
}
