//! The layout of cargo's target folder, in both its current and its upcoming form.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::base::files;
use crate::context::Variables;

/// Whether the target links the C runtime statically.
pub fn is_static_program(env: &Variables) -> bool {
    env.cargo("CARGO_CFG_TARGET_FEATURE")
        .split(',')
        .any(|feature| feature == "crt-static")
}

/// Whether `dir` is a profile's folder, such as `target/debug`. Cargo keeps a lock file there in
/// every layout.
pub fn is_profile_dir(dir: &Path) -> bool {
    lock_files(dir).next().is_some()
}

/// Returns the files that cargo locks while it builds in a profile's folder.
pub fn lock_files(profile_dir: &Path) -> impl Iterator<Item = PathBuf> {
    let names = [".cargo-lock", ".cargo-build-lock", ".cargo-artifact-lock"];
    names
        .into_iter()
        .map(|name| profile_dir.join(name))
        .filter(|path| path.exists())
}

/// Returns the profile's folder that `path` lies in.
pub fn profile_dir(path: &Path) -> Option<&Path> {
    path.ancestors().find(|dir| is_profile_dir(dir))
}

/// Returns the profiles' folders in a target folder, for the host and for other targets.
pub fn profile_dirs(target_dir: &Path) -> Vec<PathBuf> {
    let mut dirs = files::matching_any(target_dir, &["*", "*/*"]);
    dirs.retain(|dir| is_profile_dir(dir));
    dirs
}

/// Returns every `OUT_DIR` in a profile's folder, each with its package's name. The layout is
/// `build/NAME-HASH/out` or `build/NAME/HASH/out`.
pub fn out_dirs(profile_dir: &Path) -> Vec<(String, PathBuf)> {
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|c| c.is_ascii_hexdigit());
    let mut found = Vec::new();
    for dir in files::list(&profile_dir.join("build")) {
        let name = files::name(&dir);
        if let Some((package, hash)) = name.rsplit_once('-')
            && is_hash(hash)
        {
            found.push((package.to_owned(), dir.join("out")));
        } else {
            for run in files::list(&dir) {
                found.push((name.clone(), run.join("out")));
            }
        }
    }
    found.retain(|(_, out_dir)| out_dir.is_dir());
    found
}

/// Returns when cargo last started the build script that has this `OUT_DIR`.
pub fn script_start(out_dir: &Path) -> Option<SystemTime> {
    ["invoked.timestamp", "run/invoked.timestamp"]
        .iter()
        .find_map(|name| files::modified(&out_dir.with_file_name(name)))
}

/// Returns the file that holds what that script printed in its last successful run.
pub fn script_output(out_dir: &Path) -> Option<PathBuf> {
    ["output", "run/stdout"]
        .iter()
        .map(|name| out_dir.with_file_name(name))
        .find(|path| path.is_file())
}

/// Returns the cargo flags that select the build in `profile_dir`, each after a space.
pub fn flags_for(profile_dir: &Path, triple: &str) -> String {
    let mut flags = match files::name(profile_dir).as_str() {
        "debug" => String::new(),
        "release" => " --release".to_owned(),
        profile => format!(" --profile {profile}"),
    };
    if files::parent(profile_dir).ends_with(triple) {
        flags += &format!(" --target {triple}");
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::flags_for;
    use crate::testing::LINUX;

    #[test]
    fn the_flags_select_the_build_s_profile_and_target() {
        let cross_dir = format!("/target/{LINUX}/debug");
        for (profile_dir, expected) in [
            ("/target/debug", ""),
            ("/target/release", " --release"),
            ("/target/ship", " --profile ship"),
            (&cross_dir, &format!(" --target {LINUX}")),
        ] {
            let flags = flags_for(profile_dir.as_ref(), LINUX);
            assert_eq!(flags, expected);
        }
    }
}
