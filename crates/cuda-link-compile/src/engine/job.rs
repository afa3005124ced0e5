//! One try at a compile that has missed the cache: through the launcher if there is one, and else
//! by running the compiler.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Instant;

use cuda_link_core::base::process::{self, Finished};
use cuda_link_core::base::{Finding, Os, files};

use super::cache::{Attempt, Cache, CacheRequest, Report, Verdict};
use super::compiler::{Action, Compiler, Dialect};
use super::launcher::Launcher;
use super::outcome::{Cost, Error, Origin, Outcome};
use super::policy::{COMPILE_TIMEOUT, PathsInResults};
use super::scratch::Scratch;
use super::{depfile, long_command, quoting};

pub(super) struct Job<'a> {
    pub compiler: &'a Compiler,
    pub cache: &'a Cache,
    pub launcher: Option<&'a Launcher>,
    pub request: &'a CacheRequest,
    pub attempt: Box<Attempt<'a>>,
    pub scratch: Scratch,
    /// How many threads the compiler may use.
    pub threads: usize,
    pub log: &'a mut Vec<String>,
    pub warnings: &'a mut Vec<Finding>,
}

/// The files that a compile will read, and the key that its result will have.
struct Forecast {
    read: Vec<PathBuf>,
    key: String,
}

/// How a job ended.
pub(super) enum Ending {
    Made {
        report: Report,
        origin: Origin,
        verdict: Verdict,
    },
    Failed(Box<Outcome>),
}

impl<'a> Job<'a> {
    pub fn run(mut self) -> Result<Ending, Error> {
        let forecast = if self.usable_launcher().is_some() {
            self.forecast()?
        } else {
            None
        };
        let Some(forecast) = forecast else {
            return self.compile(None);
        };
        if let Some(report) = self.fetch_from_sccache(&forecast.key) {
            self.log.push(format!(
                "cache: {} came from sccache",
                self.request.compile.source.display()
            ));
            let verdict = self.finish(&forecast.read, &report)?;
            return Ok(Ending::Made {
                report,
                origin: Origin::Sccache,
                verdict,
            });
        }
        let ending = self.compile(Some(&forecast))?;
        if let Ending::Made {
            report,
            verdict: Verdict::Stored,
            ..
        } = &ending
            // The key was made before the output could show that it holds this checkout's path.
            && self.request.scope.roots_named_in(&self.request.output()).is_empty()
        {
            // A failure only costs another machine a compile.
            let _ = self.send_to_sccache(&forecast.key, report);
        }
        Ok(ending)
    }

    fn usable_launcher(&self) -> Option<&'a Launcher> {
        self.launcher
            .filter(|launcher| launcher.serves(self.request.compile.arguments.action))
    }

    /// Asks the compiler for the headers alone. Whatever makes that fail will show in the compile.
    fn forecast(&mut self) -> Result<Option<Forecast>, Error> {
        let mut command = self.command(None)?;
        command
            .args(["-M", "-MF"])
            .arg(self.scratch.file("d"))
            .arg(self.source()?);
        if !self
            .execute(&mut command)
            .is_ok_and(|output| output.status.success())
        {
            return Ok(None);
        }
        let Ok(read) = self.files_read() else {
            return Ok(None);
        };
        Ok(self
            .attempt
            .result_key(&read)
            .map(|key| Forecast { read, key }))
    }

    fn fetch_from_sccache(&mut self, key: &str) -> Option<Report> {
        let launcher = self.launcher?;
        let store = launcher.store.as_ref()?;
        let exchanged = store.exchange(self.compiler, &self.scratch, key);
        // Where the compiler runs through sccache next, that will show whether it works.
        if !launcher.runs_compiler {
            self.warnings.extend(launcher.check(&exchanged));
        }
        if !exchanged.ok()?.status.success() {
            return None;
        }
        store
            .unpack(&self.scratch, key, &self.scratch.file("o"))
            .ok()
    }

    fn send_to_sccache(&self, key: &str, report: &Report) -> io::Result<()> {
        if let Some(store) = self
            .usable_launcher()
            .and_then(|launcher| launcher.store.as_ref())
        {
            store.pack(&self.scratch, key, report, &self.request.output())?;
            store.exchange(self.compiler, &self.scratch, key)?;
        }
        Ok(())
    }

    fn compile(&mut self, forecast: Option<&Forecast>) -> Result<Ending, Error> {
        let started = Instant::now();
        let through_launcher = match forecast {
            Some(forecast) => self.run_through_launcher(&forecast.key)?,
            None => None,
        };
        let finished = match through_launcher {
            Some(finished) => finished,
            None => self.run_directly()?,
        };
        let cost = Cost {
            time: started.elapsed(),
            peak_memory: finished.peak,
        };
        if !finished.status.success() {
            // nvcc leaves its depfile behind once it has got through the preprocessor.
            if let Ok(read) = self.files_read() {
                let _ = write_depfile(self.request, &self.report(&finished, cost, &read));
            }
            return Ok(Ending::Failed(Box::new(Outcome::new(
                finished,
                Origin::Compiler,
                cost,
            ))));
        }
        let read = match forecast {
            Some(forecast) => forecast.read.clone(),
            None => self
                .files_read()
                .map_err(|error| Finding::unwritable(&self.request.output(), &error))?,
        };
        let report = self.report(&finished, cost, &read);
        let verdict = self.finish(&read, &report)?;
        Ok(Ending::Made {
            report,
            origin: Origin::Compiler,
            verdict,
        })
    }

    fn run_directly(&mut self) -> Result<Finished<Vec<u8>>, Error> {
        let mut command = self.command(None)?;
        command.arg(self.action_flag());
        self.ask_for_depfile(&mut command);
        command.args(self.request.compile.threading.flag(self.threads));
        command
            .arg(self.source()?)
            .arg("-o")
            .arg(self.scratch.file("o"));
        self.execute(&mut command).map_err(Error::NotRun)
    }

    /// Returns `None` if the launcher is not to run the compiler, or has failed.
    fn run_through_launcher(&mut self, key: &str) -> Result<Option<Finished<Vec<u8>>>, Error> {
        let Some(launcher) = self
            .usable_launcher()
            .filter(|launcher| launcher.runs_compiler)
        else {
            return Ok(None);
        };
        let (scope, mut source) = (&self.request.scope, self.source()?);
        let mut command = self.command(Some(&launcher.program))?;
        if launcher.store.is_some() {
            // sccache would make the path a full one itself, and follow links as well.
            source = scope.full_path(source);
            if !scope.arguments.records_paths() {
                let Some(flag) = scope.paths.working_dir_flag() else {
                    return Ok(None);
                };
                command.args(self.for_preprocessor(vec![flag])?);
            }
        }
        // The launcher's own key leaves things out, such as a header that hides another. It does
        // hash a linker's flags, which the compiler ignores here.
        let key_flag = match self.compiler.dialect {
            Dialect::Gcc => format!("-Wl,{key}"),
            Dialect::Nvcc | Dialect::Hipcc => format!("-Xlinker={key}"),
        };
        command.arg(self.action_flag()).arg(key_flag);
        command.args(self.request.compile.threading.flag(1));
        command.arg(source).arg("-o").arg(self.scratch.file("o"));

        let outcome = self.execute(&mut command);
        if let Some(warning) = launcher.check(&outcome) {
            self.warnings.push(warning);
            return Ok(None);
        }
        // The launcher may have had the result, or have done the work in its server.
        Ok(Some(Finished {
            peak: None,
            ..outcome.map_err(Error::NotRun)?
        }))
    }

    /// The compiler with every argument but the action and the names of files.
    fn command(&self, launcher: Option<&Path>) -> Result<Command, Error> {
        let (compiler, scope) = (self.compiler, &self.request.scope);
        let mut command = compiler.command(launcher.unwrap_or(&compiler.program));
        if launcher.is_some() {
            command.arg(&compiler.program);
        }
        // These come first, so that the user's own prefix maps win.
        let maps = match scope.paths_in_results {
            PathsInResults::Shortened => scope.paths.prefix_map_flags(),
            PathsInResults::Exact | PathsInResults::OfFirstCompile => Vec::new(),
        };
        let mut words = self.for_preprocessor(maps)?;
        words.extend_from_slice(&scope.arguments.words);
        command.args(long_command::shorten(&self.scratch, words)?);
        self.scratch.set_temp_dir(&mut command, launcher.is_some());
        Ok(command)
    }

    /// Spells the host compiler's flags so that they reach it.
    fn for_preprocessor(&self, flags: Vec<String>) -> Result<Vec<String>, Finding> {
        let os = self.compiler.host.os;
        match self.compiler.dialect {
            Dialect::Nvcc => Ok(flags
                .iter()
                .map(|flag| quoting::for_host(os, flag))
                .collect()),
            Dialect::Hipcc => quoting::for_hipcc(os, flags),
            Dialect::Gcc => Ok(flags),
        }
    }

    fn action_flag(&self) -> &'static str {
        self.request
            .compile
            .arguments
            .action
            .flag(self.compiler.dialect)
    }

    fn source(&self) -> Result<PathBuf, Finding> {
        self.scratch
            .safe_source(&self.request.compile.source, &self.compiler.working_dir)
    }

    fn ask_for_depfile(&self, command: &mut Command) {
        let (compile, path) = (&self.request.compile, self.scratch.file("d"));
        // For these the host compiler preprocesses just once, and nvcc's own flag would add a pass.
        let has_one_pass = matches!(compile.arguments.action, Action::Ptx | Action::Cubin)
            && !compile.arguments.is_for_msvc()
            && compile.depfile.is_none();
        match path.to_str() {
            Some(path) if has_one_pass && quoting::is_plain(path) => {
                command.arg(format!("-Xcompiler=-MD,-MF{path}"))
            }
            _ => command.args(["-MD", "-MF"]).arg(path),
        };
    }

    fn execute(&mut self, command: &mut Command) -> io::Result<Finished<Vec<u8>>> {
        let args = Vec::from_iter(command.get_args());
        self.log
            .push(format!("kernels: {:?} {args:?}", command.get_program()));
        process::run_raw(command, COMPILE_TIMEOUT)
    }

    /// The files in the compiler's depfile, as it spells them.
    fn files_read(&self) -> io::Result<Vec<PathBuf>> {
        let scope = &self.request.scope;
        let rule = files::read_in(
            scope.arguments.depfile_encoding(self.compiler),
            &self.scratch.file("d"),
        )?;
        let mut read = Vec::new();
        for path in depfile::parse(&rule) {
            // clang doubles a dollar sign, and nvcc does not.
            let is_doubled = path.contains("$$") && !scope.full_path(&path).exists();
            read.push(PathBuf::from(if is_doubled {
                path.replace("$$", "$")
            } else {
                path
            }));
        }
        if self.compiler.host.os == Os::Windows {
            // The first is the source, in nvcc's own encoding. The others have `/` and `..` in
            // them.
            read = read.iter().skip(1).map(|path| files::tidy(path)).collect();
        }
        read.retain(|path| !self.scratch.contains(path));
        Ok(read)
    }

    fn report(&self, finished: &Finished<Vec<u8>>, cost: Cost, read: &[PathBuf]) -> Report {
        let paths = &self.request.scope.paths;
        let mut files_read = String::new();
        if self.request.compile.depfile.is_some() {
            files_read.extend(read.iter().map(|path| format!("{}\n", path.display())));
        }
        Report {
            cost,
            stdout: paths.text_to_portable(&finished.stdout),
            stderr: paths.text_to_portable(&finished.stderr),
            files_read: paths.text_to_portable(files_read.as_bytes()),
        }
    }

    fn finish(&self, read: &[PathBuf], report: &Report) -> Result<Verdict, Finding> {
        let verdict =
            self.cache
                .finish(&self.attempt, &self.scratch.file("o"), read, report.clone());
        verdict.map_err(|error| Finding::unwritable(&self.request.output(), &error))
    }
}

/// The outcome of a compile whose output is in place. This also writes its depfile.
pub(super) fn succeed(
    request: &CacheRequest,
    report: &Report,
    origin: Origin,
) -> Result<Outcome, Error> {
    write_depfile(request, report)?;
    let paths = &request.scope.paths;
    let finished = Finished {
        status: ExitStatus::default(),
        stdout: paths.text_to_local(&report.stdout),
        stderr: paths.text_to_local(&report.stderr),
        peak: report.cost.peak_memory,
    };
    Ok(Outcome::new(finished, origin, report.cost))
}

fn write_depfile(request: &CacheRequest, report: &Report) -> Result<(), Finding> {
    let Some(wanted) = &request.compile.depfile else {
        return Ok(());
    };
    let files_read = request.scope.paths.text_to_local(&report.files_read);
    let rule = depfile::format(&wanted.target, String::from_utf8_lossy(&files_read).lines());
    let path = request.scope.full_path(&wanted.path);
    std::fs::write(&path, rule).map_err(|error| Finding::unwritable(&path, &error))
}
