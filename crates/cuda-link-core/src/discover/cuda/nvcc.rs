//! Asks nvcc for its version and its folders. That finds the real toolkit behind a wrapper script,
//! and the parts of a scattered install.

use std::io;
use std::path::{Path, PathBuf};

use semver::Version;

use super::toolkit::{Need, Toolkit};
use super::{layout, temporary};
use crate::base::{files, text};
use crate::context::{Context, Tools};

/// The folders that `nvcc --dryrun` prints.
#[derive(Default)]
struct DryRun {
    /// The toolkit's root, or a folder in its `targets`.
    top: Option<PathBuf>,
    include_dirs: Vec<PathBuf>,
    lib_dirs: Vec<PathBuf>,
}

/// Adds what the toolkit's nvcc reports, which takes precedence over the layout. Fails with the
/// reason if nvcc does not tell its version.
pub(super) fn complete(
    context: &Context,
    need: Need,
    mut toolkit: Toolkit,
) -> Result<Toolkit, String> {
    let Some(nvcc) = toolkit.nvcc.clone() else {
        return Ok(toolkit);
    };
    let version =
        version(&context.tools, &nvcc).map_err(|error| format!("{}: {error}", nvcc.display()))?;
    // A real nvcc adds its folders to every compile, so a complete layout needs no dry run.
    let is_real = files::real(&nvcc).with_file_name("nvcc.profile").is_file();
    let is_complete = || toolkit.has_runtime() && toolkit.header("cuda_runtime.h").is_some();
    if need == Need::Compiler && is_real && is_complete() {
        return Ok(Toolkit { version, ..toolkit });
    }
    let reported = dry_run(context, &nvcc);
    // A wrapper script may lie far from the toolkit that it runs.
    if let Some(top) = reported.top
        && top.join("bin").is_dir()
        && !files::parent(&top).ends_with("targets")
    {
        let wrapped = layout::read(&context.machine, &top, &toolkit.found_via);
        if wrapped.has_runtime() && !files::same(&top, &toolkit.root) {
            toolkit = wrapped;
            toolkit.nvcc = Some(nvcc);
        }
    }
    // In a cross build nvcc reports the host's folders, not the target's.
    if context.machine.is_native() {
        layout::add_folders(&mut toolkit, reported.include_dirs, reported.lib_dirs);
    }
    Ok(Toolkit { version, ..toolkit })
}

fn version(tools: &Tools, nvcc: &Path) -> io::Result<Version> {
    let answer = tools.ask(nvcc, &["--version"])?;
    let after = |marker| text::version(answer.split_once(marker)?.1);
    after(", V")
        .or_else(|| after("release "))
        .ok_or_else(|| io::Error::other("its --version names no release"))
}

/// Returns no folders if the dry run fails, as it does without a host compiler.
fn dry_run(context: &Context, nvcc: &Path) -> DryRun {
    let machine = &context.machine;
    let variables = temporary::replacement(machine).into_iter();
    let env = Vec::from_iter(variables.map(|(name, dir)| (name.into(), dir.into())));
    let args = ["--dryrun", "-c", "-x", "cu", machine.host.null_device()];
    match context.tools.ask_with(&env, nvcc, &args) {
        Ok(answer) => parse_dry_run(&answer),
        Err(error) => {
            let nvcc = nvcc.display();
            let note = format!("toolkit: {nvcc} did not describe itself: {error}");
            context.journal.note(note);
            DryRun::default()
        }
    }
}

/// Parses lines such as `#$ INCLUDES="-I/usr/local/cuda/include"`. The last line for a name wins.
fn parse_dry_run(answer: &str) -> DryRun {
    let value = |name: &str| {
        let prefix = format!("#$ {name}=");
        let mut lines = answer.lines().rev();
        lines.find_map(|line| line.strip_prefix(&prefix))
    };
    let folders = |name: &str, flags: &[&str]| {
        let mut dirs = Vec::new();
        for word in text::words(value(name).unwrap_or_default()) {
            let without_flag = flags.iter().find_map(|flag| word.strip_prefix(flag));
            dirs.push(files::tidy(without_flag.unwrap_or(&word).as_ref()));
        }
        dirs.retain(|dir| dir.has_root());
        dirs
    };
    let mut include_dirs = folders("INCLUDES", &["-I"]);
    include_dirs.extend(folders("SYSTEM_INCLUDES", &["-isystem"]));
    DryRun {
        top: value("TOP").map(|top| files::tidy(top.trim().as_ref())),
        include_dirs,
        lib_dirs: folders("LIBRARIES", &["-L", "/LIBPATH:"]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_seeds, hostile, parser_input};

    #[test]
    fn no_text_panics_the_parser() {
        for_seeds(|rng| {
            let input = parser_input(rng);
            parse_dry_run(&input);
        });
    }

    #[test]
    fn a_dry_run_gives_back_its_paths() {
        for_seeds(|rng| {
            let [first, second] = [(); 2].map(|()| {
                let name = hostile(rng, &[]).replace(['\n', '\r', '\t', '\\', '"'], "");
                // On Windows a colon would turn the name into a drive.
                let name = name.replace(':', if cfg!(windows) { "" } else { ":" });
                format!("/{name}.h")
            });
            let dry_run = parse_dry_run(&format!("#$ LIBRARIES=  \"-L{first}\" \"-L{second}\"\n"));
            let expected = [first, second].map(|path| files::tidy(path.as_ref()));
            assert_eq!(dry_run.lib_dirs, expected);
        });
    }
}
