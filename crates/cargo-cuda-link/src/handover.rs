//! Lets another command take this process's place.

use std::ffi::{OsStr, OsString};
use std::io;
use std::process::Command;

use cuda_link_core::context::Variables;

/// What a shell with this `path` would start for `name`. On Windows std tries only `.exe`, and a shell also `.bat`.
pub(super) fn program(name: &OsStr, path: &OsStr) -> OsString {
    let env = Variables::current();
    let extensions = env
        .cargo("PATHEXT")
        .split(';')
        .filter(|own| cfg!(windows) && is_startable(own));
    let file_names =
        Vec::from_iter(extensions.map(|extension| OsString::from_iter([name, extension.as_ref()])));
    let is_path = std::path::Path::new(name).components().count() > 1;
    let folders = if is_path {
        vec![".".into()]
    } else {
        env.split(path)
    };
    let mut candidates = folders
        .iter()
        .flat_map(|dir| file_names.iter().map(|own| dir.join(own)));
    candidates
        .find(|own| own.is_file())
        .map_or(name.to_owned(), OsString::from)
}

fn is_startable(extension: &str) -> bool {
    [".com", ".exe", ".bat", ".cmd"]
        .iter()
        .any(|own| own.eq_ignore_ascii_case(extension))
}

/// Returns only if it cannot be started. Its signals, input and status need no passing on.
#[cfg(unix)]
pub(super) fn become_command(command: &mut Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(command)
}

/// Returns only if it cannot be started. Ctrl-C is the command's to handle, and whoever ends this process ends it too.
#[cfg(windows)]
pub(super) fn become_command(command: &mut Command) -> io::Error {
    use cuda_link_core::base::windows::console;
    use cuda_link_core::base::windows::job::Job;

    console::outlast_interrupts();
    let job = Job::around_us();
    job.iter().for_each(|job| job.end_with_us(true));
    let ended = command.status();
    // A server that it has started, such as sccache's, is meant to stay.
    job.iter().for_each(|job| job.end_with_us(false));
    match ended {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}
