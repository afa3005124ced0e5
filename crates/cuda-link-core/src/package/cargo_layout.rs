//! What cargo and rustc will do with a plan: which linker runs, and where the programs end up.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::description::Package;
use crate::base::{Code, Finding, Os, Result, files, text};
use crate::context::{Context, Machine, Variables};

/// What rustc runs to link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linker {
    /// A C compiler, which passes on what follows `-Xlinker`.
    Driver,
    /// The linker itself, which would reject `-Xlinker`.
    Bare,
    /// `zig cc`, which reads the linker's flags and scripts itself, and knows only some.
    Zig,
}

pub fn linker(env: &Variables) -> Linker {
    let flags = env
        .cargo("CARGO_ENCODED_RUSTFLAGS")
        .split('\x1f')
        .map(|flag| flag.trim_start_matches("-C"));
    let from_flags = flags
        .filter_map(|flag| flag.strip_prefix("linker="))
        .next_back();
    let name = files::name(Path::new(from_flags.unwrap_or(env.cargo("RUSTC_LINKER"))))
        .to_ascii_lowercase();
    match name
        .split('.')
        .next()
        .and_then(|stem| stem.rsplit('-').next())
    {
        Some("ld" | "lld" | "ld64" | "mold") => Linker::Bare,
        _ if is_zig(&name) => Linker::Zig,
        _ => Linker::Driver,
    }
}

/// By a wrapper's file name, such as cargo-zigbuild's `zigcc-x86_64-unknown-linux-gnu.sh`.
pub fn is_zig(name: &str) -> bool {
    name.split(['-', '_', '.', ' '])
        .any(|word| ["zig", "zigcc", "zigcxx"].contains(&word))
}

pub fn is_static_program(env: &Variables) -> bool {
    env.cargo("CARGO_CFG_TARGET_FEATURE")
        .split(',')
        .any(|feature| feature == "crt-static")
}

/// Cargo locks each profile's folder with a file. That marks the folder in every layout that it has had.
pub fn is_profile_dir(dir: &Path) -> bool {
    [".cargo-lock", ".cargo-build-lock", ".cargo-artifact-lock"]
        .iter()
        .any(|lock| dir.join(lock).exists())
}

/// The profile's folder that `path` lies in.
pub fn profile_dir(path: &Path) -> Option<&Path> {
    path.ancestors().find(|dir| is_profile_dir(dir))
}

/// Every `OUT_DIR` in one profile's folder, with its package's name. Cargo has had `NAME-HASH/out` and `NAME/HASH/out`.
pub fn out_dirs(profile_dir: &Path) -> Vec<(String, PathBuf)> {
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|c| c.is_ascii_hexdigit());
    let mut found = Vec::new();
    for dir in files::list(&profile_dir.join("build")) {
        let name = files::name(&dir);
        match name.rsplit_once('-') {
            Some((package, hash)) if is_hash(hash) => {
                found.push((package.to_owned(), dir.join("out")))
            }
            _ => found.extend(
                files::list(&dir)
                    .iter()
                    .map(|run| (name.clone(), run.join("out"))),
            ),
        }
    }
    found.retain(|(_, out_dir)| out_dir.is_dir());
    found
}

/// When cargo last started the script that has this `OUT_DIR`.
pub fn script_start(out_dir: &Path) -> Option<SystemTime> {
    ["invoked.timestamp", "run/invoked.timestamp"]
        .iter()
        .find_map(|name| files::modified(&out_dir.with_file_name(name)))
}

/// Where cargo keeps what the script printed in its last successful run.
pub fn script_output(out_dir: &Path) -> Option<PathBuf> {
    ["output", "run/stdout"]
        .iter()
        .map(|name| out_dir.with_file_name(name))
        .find(|path| path.is_file())
}

/// The flags that lead cargo to the build in `profile_dir`. `usual_root` is the folder that it uses without them.
pub fn flags_for(profile_dir: &Path, triple: &str, usual_root: Option<&Path>) -> String {
    let mut flags = match files::name(profile_dir).as_str() {
        "debug" => String::new(),
        "release" => " --release".to_owned(),
        profile => format!(" --profile {profile}"),
    };
    let mut root = files::parent(profile_dir);
    if root.ends_with(triple) {
        flags += &format!(" --target {triple}");
        root = files::parent(root);
    }
    if usual_root.is_some_and(|usual| !files::same(usual, root)) {
        flags += &format!(
            " --target-dir {}",
            text::shell_quote(&root.to_string_lossy())
        );
    }
    flags
}

/// The folders that programs, tests and examples are written to.
pub fn program_dirs(context: &Context, package: &Package) -> Result<Vec<PathBuf>> {
    let Context {
        machine, journal, ..
    } = context;
    let out_dir = machine.out_dir()?;
    let Some(built_in) = profile_dir(out_dir) else {
        let finding = Finding::warning(Code::NoRpath, "the DLLs were not put beside the program")
            .why(format!(
                "{} is not inside one of cargo's target folders",
                out_dir.display()
            ))
            .fix("put libtorch's DLLs on PATH, and set CUDA_LINK_STAGE_DLLS=0");
        journal.warn(finding);
        return Ok(Vec::new());
    };
    let shipped_in = shipping_dir(context, package, built_in)?;
    if !files::same(&shipped_in, built_in) {
        // With one `build-dir`, cargo would keep this run for another target folder.
        context.env.raw("CARGO_TARGET_DIR");
        context.env.raw("CARGO_BUILD_TARGET_DIR");
    }
    let mut dirs = vec![shipped_in.clone(), shipped_in.join("examples")];
    dirs.extend(
        ["deps", "examples"]
            .map(|name| built_in.join(name))
            .into_iter()
            .filter(|dir| dir.is_dir()),
    );
    Ok(files::unique(dirs))
}

/// The profile's folder of programs, which `build.build-dir` parts from the one that the script is `built_in`.
fn shipping_dir(
    Context {
        env,
        machine,
        journal,
        ..
    }: &Context,
    package: &Package,
    built_in: &Path,
) -> Result<PathBuf> {
    let note = machine.work_dir()?.join("program-folder");
    if let Some(dir) = from_library_path(env, machine, built_in).map(|dir| files::tidy(&dir)) {
        // Without the note, a run under `cargo check` is only repeated.
        let _ = files::write(&note, dir.to_string_lossy().as_bytes());
        return Ok(dir);
    }
    if let Some(dir) = files::read_text(&note)
        .ok()
        .map(PathBuf::from)
        .filter(|dir| dir.is_dir())
    {
        return Ok(dir);
    }
    // `cargo check` does not name the folder, and a later `cargo build` would take this run for its own.
    if !is_in_whole_target_dir(machine, package, built_in) {
        journal.note(
            "staging: the programs' folder is not known yet, so the next build runs this script again".to_owned(),
        );
        journal.rerun_next_build("program-folder.awaited");
    }
    Ok(built_in.to_owned())
}

fn is_in_whole_target_dir(machine: &Machine, package: &Package, profile: &Path) -> bool {
    let is_named_below =
        |dir: &Path| dir.ends_with(&machine.target.triple) || dir.ends_with("rust-analyzer");
    let root = profile
        .ancestors()
        .skip(1)
        .find(|dir| !is_named_below(dir))
        .unwrap_or(profile);
    let is_default = root.ends_with("target") && root.with_file_name("Cargo.toml").exists();
    is_default
        || package
            .whole_target_dir
            .as_ref()
            .is_some_and(|dir| files::same(dir, root))
}

/// Cargo puts the host's program folder on this script's library path, also for a package from a registry.
fn from_library_path(env: &Variables, machine: &Machine, built_in: &Path) -> Option<PathBuf> {
    let Machine { host, target, .. } = machine;
    let variable = if host.os == Os::Apple {
        "DYLD_FALLBACK_LIBRARY_PATH"
    } else {
        host.library_path_variable()
    };
    let (listed, profile) = (env.split(env.untracked(variable)?), files::name(built_in));
    let for_host = listed
        .into_iter()
        .find(|dir| dir.ends_with(&profile) && is_profile_dir(dir))?;
    let has_triple_folder = files::parent(built_in).ends_with(&target.triple);
    Some(if has_triple_folder {
        files::parent(&for_host).join(&target.triple).join(profile)
    } else {
        for_host
    })
}
