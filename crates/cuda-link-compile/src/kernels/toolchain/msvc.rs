//! What is particular to Microsoft's compiler: its toolsets, its variables and its flags.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Encoding, files, text};
use cuda_link_core::context::Context;

pub(super) type Environment = Vec<(OsString, OsString)>;

/// CCCL refuses the traditional preprocessor, CUTLASS needs a true `__cplusplus`, and templates overflow a plain object.
pub(super) const FLAGS: [&str; 4] = ["-EHsc", "-Zc:preprocessor", "-Zc:__cplusplus", "-bigobj"];
/// The warnings that libtorch's headers raise, and that its own builds turn off.
pub(super) const TORCH_FLAGS: [&str; 5] = ["-wd4067", "-wd4068", "-wd4190", "-wd4624", "-wd4819"];
/// gcc and clang default to this. With MSVC nvcc would take C++14, which CUB and Thrust refuse.
pub(super) const STANDARD: &str = "c++17";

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
    let Some((toolset, within)) =
        toolset_of(cl).and_then(|own| Some((own, cl.strip_prefix(own).ok()?)))
    else {
        return Vec::new();
    };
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

/// What `cl` needs to run, in or outside a developer prompt. `cc` gives variables only for a compiler that it found
/// itself, and a prompt's may be those of another toolset.
pub(super) fn environment(context: &Context, cl: &Path, mut variables: Environment) -> Environment {
    let is_in_prompt = context
        .env
        .folders("INCLUDE")
        .iter()
        .any(|dir| toolset_of(dir).is_some());
    if variables.iter().all(|(name, _)| name != "INCLUDE") && !is_in_prompt {
        variables.extend(installed(context).map(|(_, own)| own).unwrap_or_default());
    }
    let toolset = toolset_of(cl);
    let processor = files::name(files::parent(cl));
    // nvcc insists that the first cl.exe on PATH is the one that it is told.
    let firsts = [
        ("PATH", Some(files::parent(cl).to_owned())),
        ("INCLUDE", toolset.map(|own| own.join("include"))),
        ("LIB", toolset.map(|own| own.join("lib").join(&processor))),
    ];
    for (name, first) in firsts {
        let known = variables
            .iter()
            .rfind(|(own, _)| own == name)
            .map(|(_, list)| list.as_os_str());
        let listed = known
            .or(context.env.untracked(name))
            .into_iter()
            .flat_map(split_paths);
        let mut folders = Vec::from_iter(
            listed
                .filter(|dir| dir != Path::new(""))
                .map(|dir| moved(dir, toolset)),
        );
        if let Some(first) = first.filter(|dir| name == "PATH" || !folders.contains(dir)) {
            folders.insert(0, first);
        }
        variables.retain(|(own, _)| own != name);
        variables.extend(
            join_paths(files::unique(folders))
                .ok()
                .filter(|list| !list.is_empty())
                .map(|list| (name.into(), list)),
        );
    }
    variables
}

/// A folder of any toolset becomes that of `toolset`.
fn moved(dir: PathBuf, toolset: Option<&Path>) -> PathBuf {
    match (
        toolset,
        toolset_of(&dir).and_then(|other| dir.strip_prefix(other).ok()),
    ) {
        (Some(toolset), Some(within)) => toolset.join(within),
        _ => dir,
    }
}

/// How cl spells the names of headers, which nvcc copies into its list of them.
pub(super) fn encoding_of_names<'a>(flags: impl Iterator<Item = &'a String>) -> Encoding {
    const UTF8: [&str; 3] = [
        "utf-8",
        "execution-charset:utf-8",
        "execution-charset:.65001",
    ];
    for flag in flags {
        let for_cl = ["-Xcompiler=", "--compiler-options="]
            .iter()
            .find_map(|start| flag.strip_prefix(start));
        let mut options = for_cl
            .unwrap_or(flag)
            .split([' ', ',', '"'])
            .filter_map(|word| word.strip_prefix(['/', '-']));
        if options.any(|option| UTF8.iter().any(|own| own.eq_ignore_ascii_case(option))) {
            return Encoding::Utf8;
        }
    }
    Encoding::Local
}
