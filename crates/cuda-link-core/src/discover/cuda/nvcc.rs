//! Lets nvcc describe itself, which sees through wrappers and scattered installs.

use std::io;
use std::path::{Path, PathBuf};

use semver::Version;

use super::toolkit::{Need, Toolkit};
use super::{layout, temporary};
use crate::base::{files, text};
use crate::context::{Context, Tools};

#[derive(Debug, Default, PartialEq)]
pub struct Description {
    pub top: Option<PathBuf>,
    pub include_dirs: Vec<PathBuf>,
    pub lib_dirs: Vec<PathBuf>,
}

/// Adds what nvcc says about itself, which outranks what the layout suggests.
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
    // A real nvcc adds its own folders when it compiles, so where the layout has the rest it need not be asked.
    let is_real = files::real(&nvcc).with_file_name("nvcc.profile").is_file();
    if need == Need::Compiler
        && is_real
        && toolkit.has_runtime()
        && toolkit.header("cuda_runtime.h").is_some()
    {
        return Ok(Toolkit { version, ..toolkit });
    }
    let description = describe(context, &nvcc);
    // A wrapper script can stand far from the toolkit that it runs.
    let is_root =
        |top: &PathBuf| top.join("bin").is_dir() && !files::parent(top).ends_with("targets");
    if let Some(top) = description.top.filter(is_root) {
        let own = layout::read(&context.machine, &top, &toolkit.found_via);
        if own.has_runtime() && !files::same(&top, &toolkit.root) {
            toolkit = Toolkit {
                nvcc: toolkit.nvcc,
                ..own
            };
        }
    }
    // In a cross build nvcc describes the host's folders, not the target's.
    if context.machine.is_native() {
        layout::add_folders(&mut toolkit, description.include_dirs, description.lib_dirs);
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

/// A dry run compiles nothing, but it fails without a host compiler. Then the layout has to do.
fn describe(context: &Context, nvcc: &Path) -> Description {
    let host = &context.machine.host;
    let env = Vec::from_iter(
        temporary::replacement(&context.machine)
            .into_iter()
            .map(|(name, dir)| (name.into(), dir.into())),
    );
    match context.tools.ask_with(
        &env,
        nvcc,
        &["--dryrun", "-c", "-x", "cu", host.null_device()],
    ) {
        Ok(answer) => parse_dry_run(&answer),
        Err(error) => {
            context.journal.note(format!(
                "toolkit: {} did not describe itself: {error}",
                nvcc.display()
            ));
            Description::default()
        }
    }
}

pub fn parse_dry_run(answer: &str) -> Description {
    let value = |name: &str| {
        answer
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix(&format!("#$ {name}=")))
    };
    let folders = |name: &str, flags: &[&str]| {
        let words = text::words(value(name).unwrap_or_default());
        let bare = words.iter().map(|word| {
            flags
                .iter()
                .find_map(|flag| word.strip_prefix(flag))
                .unwrap_or(word)
        });
        bare.map(|path| files::tidy(path.as_ref()))
            .filter(|path| path.has_root())
            .collect()
    };
    Description {
        top: value("TOP").map(|top| files::tidy(top.trim().as_ref())),
        include_dirs: [
            folders("INCLUDES", &["-I"]),
            folders("SYSTEM_INCLUDES", &["-isystem"]),
        ]
        .concat(),
        lib_dirs: folders("LIBRARIES", &["-L", "/LIBPATH:"]),
    }
}
