//! Finds the folders that cargo writes programs to, where a Windows build has to put its DLLs.
//!
//! Cargo does not tell a build script these folders. They are usually above `OUT_DIR`, but with
//! `build.build-dir` the final programs go to a separate target folder.

use std::path::{Path, PathBuf};

use super::cargo_layout::{is_profile_dir, profile_dir};
use super::info::Package;
use crate::base::{Code, Finding, Os, Result, files};
use crate::context::{Context, Machine, Variables};

/// Returns the folders of the programs, tests and examples. Warns and returns none if `OUT_DIR` is
/// not in a cargo layout.
pub fn find(context: &Context, package: &Package) -> Result<Vec<PathBuf>> {
    let out_dir = context.machine.out_dir()?;
    let Some(build_dir) = profile_dir(out_dir) else {
        let out_dir = out_dir.display();
        let finding = Finding::warning(Code::NoRpath, "the DLLs were not put beside the program")
            .why(format!(
                "{out_dir} is not inside one of cargo's target folders"
            ))
            .fix("put libtorch's DLLs on PATH, and set CUDA_LINK_STAGE_DLLS=0");
        context.journal.warn(finding);
        return Ok(Vec::new());
    };
    let final_dir = final_dir(context, package, build_dir)?;
    if !files::same(&final_dir, build_dir) {
        // Target folders can share a `build-dir`, and cargo would then reuse this run for all.
        context.env.track("CARGO_TARGET_DIR");
        context.env.track("CARGO_BUILD_TARGET_DIR");
    }
    let mut dirs = vec![final_dir.clone(), final_dir.join("examples")];
    let intermediate = ["deps", "examples"].map(|name| build_dir.join(name));
    dirs.extend(intermediate.into_iter().filter(|dir| dir.is_dir()));
    Ok(files::unique(dirs))
}

/// Returns the profile folder that gets the final programs. `build_dir` is the profile folder above
/// `OUT_DIR`.
fn final_dir(context: &Context, package: &Package, build_dir: &Path) -> Result<PathBuf> {
    let (machine, journal) = (&context.machine, &context.journal);
    // `cargo build` reveals the folder and `cargo check` does not, so it is saved for later runs.
    let saved = machine.work_dir()?.join("program-folder");
    if let Some(dir) = from_library_path(&context.env, machine, build_dir) {
        let dir = files::tidy(&dir);
        // A failure here only costs a rerun after `cargo check`.
        let _ = files::write(&saved, dir.to_string_lossy().as_bytes());
        return Ok(dir);
    }
    if let Ok(dir) = files::read_text(&saved).map(PathBuf::from)
        && dir.is_dir()
    {
        return Ok(dir);
    }
    // A later `cargo build` would reuse this run of `cargo check`, unless it is told to rerun.
    if !is_in_target_dir(machine, package, build_dir) {
        let note = "staging: the programs' folder is not known yet, \
                    so the next build runs this script again";
        journal.note(note.to_owned());
        journal.rerun_next_build("program-folder.awaited");
    }
    Ok(build_dir.to_owned())
}

/// Whether `build_dir` is known to be in the target folder, and not in a separate `build-dir`.
fn is_in_target_dir(machine: &Machine, package: &Package, build_dir: &Path) -> bool {
    let is_root =
        |dir: &&Path| !dir.ends_with(&machine.target.triple) && !dir.ends_with("rust-analyzer");
    let mut above = build_dir.ancestors().skip(1);
    let root = above.find(is_root).unwrap_or(build_dir);
    let is_default = root.ends_with("target") && root.with_file_name("Cargo.toml").exists();
    is_default || matches!(&package.whole_target_dir, Some(dir) if files::same(dir, root))
}

/// Cargo puts the host's profile folder on a build script's library path, even for a package from a
/// registry.
fn from_library_path(env: &Variables, machine: &Machine, build_dir: &Path) -> Option<PathBuf> {
    let variable = match machine.host.os {
        Os::Apple => "DYLD_FALLBACK_LIBRARY_PATH",
        _ => machine.host.library_path_variable(),
    };
    let profile = files::name(build_dir);
    let mut listed = env.split(env.untracked(variable)?).into_iter();
    let for_host = listed.find(|dir| dir.ends_with(&profile) && is_profile_dir(dir))?;
    let triple = &machine.target.triple;
    if files::parent(build_dir).ends_with(triple) {
        Some(files::parent(&for_host).join(triple).join(profile))
    } else {
        Some(for_host)
    }
}
