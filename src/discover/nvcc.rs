//! Lets nvcc describe itself, which sees through wrappers and scattered installs.

use std::io;
use std::path::{Path, PathBuf};

use semver::Version;

use crate::context::Context;
use crate::lean::Gather;
use crate::target::Os;
use crate::{files, text};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Description {
    pub top: Option<PathBuf>,
    pub include_dirs: Vec<PathBuf>,
    pub lib_dirs: Vec<PathBuf>,
}

pub(crate) fn version(context: &Context, nvcc: &Path) -> io::Result<Version> {
    let answer = context.ask(nvcc, &["--version"])?;
    let after = |marker| text::version(answer.split_once(marker)?.1);
    after(", V").or_else(|| after("release ")).ok_or_else(|| io::Error::other("its --version names no release"))
}

/// A dry run compiles nothing, but it fails without a host compiler. Then the layout has to do.
pub(super) fn describe(context: &Context, nvcc: &Path) -> Description {
    let nothing = if context.env.host.os == Os::Windows { "NUL" } else { "/dev/null" };
    match context.ask(nvcc, &["--dryrun", "-c", "-x", "cu", nothing]) {
        Ok(answer) => parse_dry_run(&answer),
        Err(error) => {
            context.note(format!("toolkit: {} did not describe itself: {error}", nvcc.display()));
            Description::default()
        }
    }
}

pub(crate) fn parse_dry_run(answer: &str) -> Description {
    let value = |name: &str| {
        answer.lines().rev().find_map(|line| line.strip_prefix("#$ ")?.strip_prefix(name)?.strip_prefix('='))
    };
    let folders = |name: &str, flags: &[&str]| {
        let words = text::words(value(name).unwrap_or_default());
        let bare = words.iter().map(|word| flags.iter().find_map(|flag| word.strip_prefix(flag)).unwrap_or(word));
        bare.map(|path| files::tidy(path.as_ref())).filter(|path| path.has_root()).gather()
    };
    Description {
        top: value("TOP").map(|top| files::tidy(top.trim().as_ref())),
        include_dirs: [folders("INCLUDES", &["-I"]), folders("SYSTEM_INCLUDES", &["-isystem"])].concat(),
        lib_dirs: folders("LIBRARIES", &["-L", "/LIBPATH:"]),
    }
}
