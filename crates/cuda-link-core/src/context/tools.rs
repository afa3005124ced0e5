//! Finds other programs on `PATH`, and runs probes: short commands, such as `nvcc --version`, whose
//! output answers a question.

use std::cell::RefCell;
use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::machine::Machine;
use super::variables::Variables;
use crate::base::process::{self, Finished};
use crate::base::{Code, Finding, Result, digest, files};

/// The default time-out of a probe. `CUDA_LINK_TIMEOUT` overrides it.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Tools {
    env: Rc<Variables>,
    machine: Rc<Machine>,
    timeout: Duration,
    /// A fault for each probe that hung or crashed.
    unanswered: RefCell<Vec<Finding>>,
}

impl Tools {
    pub(super) fn new(env: Rc<Variables>, machine: Rc<Machine>) -> Tools {
        Tools {
            env,
            machine,
            timeout: PROBE_TIMEOUT,
            unanswered: RefCell::default(),
        }
    }

    pub(super) fn read_timeout(&mut self) -> Result<()> {
        let Some(setting) = self.env.setting("CUDA_LINK_TIMEOUT")? else {
            return Ok(());
        };
        let Ok(seconds @ 1..) = setting.value.trim_end_matches(['s', ' ']).parse() else {
            return Err(setting.invalid("a number of seconds"));
        };
        self.timeout = Duration::from_secs(seconds);
        Ok(())
    }

    pub fn probe_timeout(&self) -> Duration {
        self.timeout
    }

    /// Fails if any probe has hung or crashed. The probe's caller may have fallen back to another
    /// tool, but then the build's result would depend on chance.
    pub fn require_answers(&self) -> Result<()> {
        match self.unanswered.borrow().first() {
            Some(fault) => Err(fault.clone()),
            None => Ok(()),
        }
    }

    /// Records that a probe has hung or crashed, and returns the fault.
    pub fn note_unanswered(&self, tool: &str, error: &io::Error) -> Finding {
        let fix = if error.kind() == io::ErrorKind::TimedOut {
            let seconds = self.timeout.as_secs().saturating_mul(10);
            let longer = self.machine.host.set_command("CUDA_LINK_TIMEOUT", seconds);
            format!(
                "if it is only slow, give it longer: {longer}\n\
                 if it hangs, repair it or take it off PATH"
            )
        } else {
            "build again, and repair it if it keeps crashing".to_owned()
        };
        let fault = Finding::fault(Code::NoAnswer, format!("{tool} gave no answer"))
            .why(error.to_string())
            .fix(fix);
        self.unanswered.borrow_mut().push(fault.clone());
        fault
    }

    /// Runs a probe. A failing exit status is not an error, but a time-out or a crash is.
    pub fn run_probe(&self, command: &mut Command) -> io::Result<Finished> {
        let tool = command.get_program().to_string_lossy().into_owned();
        let error = match process::run(command, self.timeout) {
            Ok(output) if output.status.code().is_some() => return Ok(output),
            Ok(output) => io::Error::other(format!("it crashed ({})", output.status)),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => error,
            Err(error) => return Err(error),
        };
        self.note_unanswered(&tool, &error);
        Err(error)
    }

    /// Like [`Tools::run_probe`], but a failing exit status is an error too.
    pub fn probe(&self, command: &mut Command) -> io::Result<Finished> {
        self.run_probe(command)?.require_success()
    }

    /// Runs a library `call` that starts `tool` itself, with the time-out of a probe.
    pub fn probe_with<T: Send + 'static, E: ToString>(
        &self,
        tool: &str,
        call: impl FnOnce() -> Result<T, E> + Send + 'static,
    ) -> io::Result<T> {
        process::within(self.timeout, call).inspect_err(|error| {
            if error.kind() == io::ErrorKind::TimedOut {
                self.note_unanswered(tool, error);
            }
        })
    }

    /// Returns every program of this name on `PATH`, in order.
    pub fn on_path(&self, name: &str) -> Vec<PathBuf> {
        let name = self.machine.host.program(name);
        let dirs = self.env.folders("PATH");
        let candidates = dirs.iter().map(|dir| self.machine.path(dir.join(&name)));
        candidates.filter(|path| files::is_program(path)).collect()
    }

    /// Finds the program that a user names, by its path or by its name on `PATH`.
    pub fn program(&self, value: &str) -> Option<PathBuf> {
        if !value.contains(['/', '\\']) {
            return self.on_path(value).into_iter().next();
        }
        let spellings = [
            self.machine.path(value),
            self.machine.path(self.machine.host.program(value)),
        ];
        spellings.into_iter().find(|path| path.is_file())
    }

    /// Returns a command that gets this context's variables, and not those of the process.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env.all);
        command
    }

    /// Returns what a probe prints on stderr, whatever its exit status. Runs it once per process.
    pub fn stderr_of(&self, probe: &mut Command) -> io::Result<String> {
        let identity = files::identity(probe.get_program().as_ref());
        let key = format!("{probe:?} {identity:?}");
        once_per_process(key, || Ok(self.run_probe(probe)?.stderr))
    }

    /// Runs `program` as a probe, and returns stdout and stderr. The output is cached in `OUT_DIR`
    /// until the program's file changes. A script's output is not, since the program that the
    /// script runs may have changed.
    pub fn ask(&self, program: &Path, args: &[&str]) -> io::Result<String> {
        self.ask_with(&[], program, args)
    }

    /// Like [`Tools::ask`], with additional variables.
    pub fn ask_with(
        &self,
        env: &[(OsString, OsString)],
        program: &Path,
        args: &[&str],
    ) -> io::Result<String> {
        let mut magic = [0; 2];
        files::open(program)?.read_exact(&mut magic)?;
        let is_script = &magic == b"#!";
        let identity = files::identity(program);
        let key = digest::short(&(program, files::real(program), identity, args, env));
        let cache_file = match self.machine.work_dir() {
            Ok(dir) if !is_script => Some(dir.join("answers").join(&key)),
            _ => None,
        };
        if let Some(file) = &cache_file
            && let Ok(answer) = files::read_text(file)
        {
            return Ok(answer);
        }
        let mut command = self.command(program);
        command.args(args).envs(env.iter().cloned());
        let answer = once_per_process(key, || Ok(self.probe(&mut command)?.text()))?;
        if let Some(file) = cache_file {
            // If this fails, the next run asks again.
            let _ = files::write(&file, answer.as_bytes());
        }
        Ok(answer)
    }
}

/// Returns the answer that is stored for `key`, or else calls `ask`. An error is not stored.
fn once_per_process(key: String, ask: impl FnOnce() -> io::Result<String>) -> io::Result<String> {
    static ANSWERS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    match answers.entry(key) {
        Entry::Occupied(known) => Ok(known.get().clone()),
        Entry::Vacant(new) => Ok(new.insert(ask()?).clone()),
    }
}
