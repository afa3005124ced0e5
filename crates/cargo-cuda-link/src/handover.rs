//! Replaces this process with another command: by `exec` on Unix, and by imitating it on Windows.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::{Command, ExitCode};

use cuda_link_core::context::Variables;

use super::show;

/// The extensions in `PATHEXT` that `Command` can start.
const STARTABLE_EXTENSIONS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

/// Returns the program that a shell would start for `name`, with `path` as its `PATH`.
///
/// Only Windows needs the search: there `Command` tries only `.exe`, and a shell also tries `.bat`.
pub(super) fn program(name: &OsStr, path: &OsStr) -> OsString {
    if !cfg!(windows) {
        return name.to_owned();
    }
    let env = Variables::current();
    let dirs = if Path::new(name).components().count() > 1 {
        vec![".".into()]
    } else {
        env.split(path)
    };
    for dir in dirs {
        for extension in env.cargo("PATHEXT").split(';') {
            let file = dir.join(OsString::from_iter([name, extension.as_ref()]));
            if STARTABLE_EXTENSIONS.contains(&&*extension.to_ascii_lowercase()) && file.is_file() {
                return file.into();
            }
        }
    }
    name.to_owned()
}

/// Returns only if `command` cannot be started, with the status that a shell gives then.
pub(super) fn run_in_place(command: &mut Command) -> ExitCode {
    let error = become_command(command);
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    let program = command.get_program();
    show::error(&anyhow::Error::new(error).context(format!("cannot run {program:?}")));
    ExitCode::from(if is_missing { 127 } else { 126 })
}

/// Ends this process as a child has ended: by the same signal, or with the same status.
#[cfg(unix)]
pub(super) fn exit_like(status: std::process::ExitStatus) -> ExitCode {
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    code.map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Replaces this process with `command`. Returns only if the command cannot be started.
#[cfg(unix)]
fn become_command(command: &mut Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(command)
}

/// Runs `command`, and exits with its status. Returns only if the command cannot be started.
///
/// Ctrl-C is left to the command, and killing this process kills the command too.
#[cfg(windows)]
fn become_command(command: &mut Command) -> io::Error {
    use cuda_link_core::base::windows::console;
    use cuda_link_core::base::windows::job::Job;

    console::outlast_interrupts();
    let job = Job::around_us();
    if let Some(job) = &job {
        job.end_with_us(true);
    }
    let status = command.status();
    // A server that the command has started, such as sccache's, must outlive this process.
    if let Some(job) = &job {
        job.end_with_us(false);
    }
    match status {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}
