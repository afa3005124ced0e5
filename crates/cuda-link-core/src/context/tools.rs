//! Finds and runs other programs.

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

/// How long a tool may take to describe itself.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Tools {
    env: Rc<Variables>,
    machine: Rc<Machine>,
    timeout: Duration,
    /// The probes that hung or crashed.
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
        let seconds = setting
            .value
            .trim_end_matches(['s', ' '])
            .parse()
            .ok()
            .filter(|&seconds| seconds > 0);
        self.timeout =
            Duration::from_secs(seconds.ok_or_else(|| setting.invalid("a number of seconds"))?);
        Ok(())
    }

    pub fn probe_timeout(&self) -> Duration {
        self.timeout
    }

    /// Fails if a probe has hung or crashed. Whatever its caller made of the error, the result would rest on a guess.
    pub fn require_answers(&self) -> Result<()> {
        self.unanswered
            .borrow()
            .first()
            .cloned()
            .map_or(Ok(()), Err)
    }

    /// Records that a probe has hung or crashed, and returns the fault.
    pub fn note_unanswered(&self, tool: &str, error: &io::Error) -> Finding {
        let fix = if error.kind() == io::ErrorKind::TimedOut {
            let longer = self.machine.host.set_command(
                "CUDA_LINK_TIMEOUT",
                self.timeout.as_secs().saturating_mul(10),
            );
            format!(
                "if it is only slow, give it longer: {longer}\nif it hangs, repair it or take it off PATH"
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

    /// Runs a tool that is to answer a question. An exit status, even a failing one, is an answer.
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

    /// [`Tools::run_probe`], where only success is of use.
    pub fn probe(&self, command: &mut Command) -> io::Result<Finished> {
        self.run_probe(command)?.require_success()
    }

    /// Makes a probe of a library call that runs `tool` itself.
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

    /// Every program of this name on `PATH`, in order.
    pub fn on_path(&self, name: &str) -> Vec<PathBuf> {
        let name = self.machine.host.program(name);
        let candidates = self
            .env
            .folders("PATH")
            .into_iter()
            .map(|dir| self.machine.path(dir.join(&name)));
        candidates.filter(|path| files::is_program(path)).collect()
    }

    /// The program that a user's value names, by its path or by its name on `PATH`.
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

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env.all);
        command
    }

    /// What a probe prints on stderr, whether or not it succeeds.
    pub fn stderr_of(&self, probe: &mut Command) -> io::Result<String> {
        let key = format!(
            "{probe:?} {:?}",
            files::identity(probe.get_program().as_ref())
        );
        once_per_process(key, || Ok(self.run_probe(probe)?.stderr))
    }

    /// What a compiler says about itself. The answer is kept in `OUT_DIR` until the compiler's file changes.
    /// A script is asked in every run, since what it runs may have changed behind it.
    pub fn ask(&self, program: &Path, args: &[&str]) -> io::Result<String> {
        self.ask_with(&[], program, args)
    }

    /// Like [`Tools::ask`], with further variables.
    pub fn ask_with(
        &self,
        env: &[(OsString, OsString)],
        program: &Path,
        args: &[&str],
    ) -> io::Result<String> {
        let mut magic = [0; 2];
        files::open(program)?.read_exact(&mut magic)?;
        let key = digest::short(&(
            program,
            files::real(program),
            files::identity(program),
            args,
            env,
        ));
        let kept = self
            .machine
            .work_dir()
            .ok()
            .filter(|_| &magic != b"#!")
            .map(|dir| dir.join("answers").join(&key));
        if let Some(answer) = kept.as_ref().and_then(|kept| files::read_text(kept).ok()) {
            return Ok(answer);
        }
        let mut command = self.command(program);
        let answer = once_per_process(key, || {
            Ok(self
                .probe(command.args(args).envs(env.iter().cloned()))?
                .text())
        })?;
        if let Some(kept) = kept {
            // Failing to keep it only costs the next run some time.
            let _ = files::write(&kept, answer.as_bytes());
        }
        Ok(answer)
    }
}

/// A failure is not remembered.
fn once_per_process(key: String, ask: impl FnOnce() -> io::Result<String>) -> io::Result<String> {
    static ANSWERS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    match ANSWERS
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .entry(key)
    {
        Entry::Occupied(known) => Ok(known.get().clone()),
        Entry::Vacant(new) => Ok(new.insert(ask()?).clone()),
    }
}
