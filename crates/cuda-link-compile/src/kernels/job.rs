//! One unit's way through the compiler, and through a compiler cache if there is one.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{fs, io};

use cuda_link_core::base::process::Finished;
use cuda_link_core::base::{Code, Finding, Os, Result, files};
use cuda_link_core::context::{Context, Journal, Tools};

use super::cache::{Attempt, Cache, Cost, Kept, Notes, Slot};
use super::courier::Courier;
use super::long_command;
use super::scratch::Scratch;
use super::toolchain::{Compiler, Unit, is_sccache};

/// What all the jobs of one call share.
pub(super) struct Workshop<'a> {
    pub tools: &'a Tools,
    pub journal: &'a Journal,
    pub compiler: &'a Compiler,
    pub package: &'a Path,
    pub scratch: Scratch,
    /// A compiler cache that has failed is not tried again.
    pub launcher_works: bool,
    pub courier: Option<Courier>,
    /// If the compiler runs through sccache, the arguments that let it get a source by its full path.
    pub package_map: Option<Vec<String>>,
}

impl<'a> Workshop<'a> {
    /// `dir` is the output's folder.
    pub fn new(
        context: &'a Context,
        compiler: &'a Compiler,
        cache: &Cache,
        work: &[(Unit, Slot)],
        dir: &Path,
    ) -> Result<Workshop<'a>> {
        let Context {
            machine,
            tools,
            journal,
            ..
        } = context;
        let (package, scratch) = (&machine.package_dir, Scratch::new(machine, dir)?);
        let sccache = work
            .iter()
            .find_map(|(unit, _)| unit.launcher.as_deref())
            .filter(|own| is_sccache(own));
        let courier = sccache.and_then(|sccache| Courier::new(sccache, dir));
        // Run through sccache, nvcc takes almost twice as long. That pays only where sccache has other machines to use.
        let runs_compiler = courier
            .as_ref()
            .is_some_and(|courier| compiler.asks_for_launcher || courier.has_workers(tools));
        let package_map = if runs_compiler {
            cache.places().package_map()
        } else {
            None
        };
        Ok(Workshop {
            tools,
            journal,
            compiler,
            package,
            scratch,
            launcher_works: true,
            courier,
            package_map,
        })
    }

    fn drop_launcher(&mut self, warning: Finding) -> Stage {
        if std::mem::take(&mut self.launcher_works) {
            self.journal.warn(warning);
        }
        Stage::Direct(None)
    }

    fn stage_for_miss(&self, forecast: Forecast) -> Stage {
        let is_usable =
            self.launcher_works && (self.courier.is_none() || self.package_map.is_some());
        if is_usable {
            Stage::ThroughLauncher(forecast)
        } else {
            Stage::Direct(Some(forecast))
        }
    }
}

/// The files that a compile will read, and the key that it will then have.
struct Forecast {
    key: String,
    read: Vec<PathBuf>,
}

enum Stage {
    /// Asks for the headers, so that our own key can go to the compiler cache.
    List,
    /// Asks sccache for the whole result.
    Fetch(Forecast),
    ThroughLauncher(Forecast),
    /// It has a forecast if the result is to be sent to sccache.
    Direct(Option<Forecast>),
}

pub(super) struct Job<'a> {
    /// Its position among the call's units, which names its files in the scratch folder.
    pub index: usize,
    pub unit: &'a Unit,
    pub slot: &'a Slot,
    pub attempt: Attempt,
    stage: Stage,
    /// How many it may use.
    threads: usize,
    pub started: Instant,
}

pub(super) enum Step<'a> {
    /// It has another command to run.
    Continue(Box<Job<'a>>),
    Compiled(Kept, Notes),
    /// It ran out of memory, and had this many bytes by then.
    Killed(Finding, Option<u64>),
}

impl<'a> Job<'a> {
    pub fn new(
        shop: &Workshop<'_>,
        index: usize,
        (unit, slot): &'a (Unit, Slot),
        attempt: Attempt,
        threads: usize,
    ) -> Job<'a> {
        let stage = if unit.launcher.is_some() && shop.launcher_works {
            Stage::List
        } else {
            Stage::Direct(None)
        };
        Job {
            index,
            unit,
            slot,
            attempt,
            stage,
            threads,
            started: Instant::now(),
        }
    }

    pub fn command(&self, shop: &Workshop<'_>) -> Result<Command> {
        if let (Stage::Fetch(forecast), Some(courier)) = (&self.stage, &shop.courier) {
            return Ok(courier.command(shop.tools, &shop.scratch, self.index, &forecast.key));
        }
        let launcher = self
            .unit
            .launcher
            .as_ref()
            .filter(|_| matches!(self.stage, Stage::ThroughLauncher(_)));
        let mut command = shop.compiler.command(shop.tools, launcher);
        let (object, depfile) = (
            shop.scratch.file(self.index, "o"),
            shop.scratch.file(self.index, "d"),
        );
        let mut source = shop
            .scratch
            .source(self.index, &self.slot.source, shop.package)?;
        if let Some(package_map) = shop.package_map.as_ref().filter(|_| launcher.is_some()) {
            // sccache would make the path a full one itself, and follow links as well.
            source = shop.package.join(source);
            command.args(package_map);
        }
        command
            .current_dir(shop.package)
            .args(long_command::shortened(
                &shop.scratch,
                self.index,
                &self.unit.args,
            )?);
        shop.scratch.lend_to(&mut command, launcher.is_some());
        match &self.stage {
            Stage::List => command.args(["-M", "-MF"]).arg(depfile),
            // A compiler cache's own key leaves things out, such as a header that hides another. It does hash a
            // linker's options, which nvcc ignores here.
            Stage::ThroughLauncher(Forecast { key, .. }) => {
                command.args([self.unit.action, &format!("-Xlinker={key}")])
            }
            Stage::Fetch(_) | Stage::Direct(_) => command
                .arg(self.unit.action)
                .args(self.unit.listing(&depfile)),
        };
        if self.unit.options.keeps_intermediates {
            let kept = self.slot.object.with_extension("");
            fs::create_dir_all(&kept).map_err(|error| Finding::unwritable(&kept, &error))?;
            command.arg("--keep-dir").arg(kept);
        }
        command
            .args(
                self.unit
                    .threading
                    .flag(if launcher.is_some() { 1 } else { self.threads }),
            )
            .arg(source);
        if !matches!(self.stage, Stage::List) {
            command.arg("-o").arg(object);
        }
        shop.journal.note(format!(
            "kernels: {:?} {:?}",
            command.get_program(),
            Vec::from_iter(command.get_args())
        ));
        Ok(command)
    }

    /// Takes in the `outcome` of its command.
    pub fn advance(
        mut self,
        shop: &mut Workshop<'_>,
        cache: &mut Cache,
        outcome: io::Result<Finished>,
    ) -> Result<Step<'a>> {
        let succeeded = outcome.as_ref().is_ok_and(|output| output.status.success());
        self.stage = match std::mem::replace(&mut self.stage, Stage::Direct(None)) {
            // Whatever made this fail will show in the compile.
            Stage::List => match succeeded.then(|| self.forecast(shop, cache)).flatten() {
                Some(forecast) if shop.courier.is_some() => Stage::Fetch(forecast),
                Some(forecast) => shop.stage_for_miss(forecast),
                None => Stage::Direct(None),
            },
            Stage::Fetch(forecast) => {
                let made = shop.scratch.file(self.index, "o");
                match succeeded
                    .then(|| Courier::unpack(&shop.scratch, self.index, &forecast.key, &made))
                    .flatten()
                {
                    Some(notes) => {
                        shop.journal.note(format!(
                            "cache: {} came from sccache",
                            self.slot.source.display()
                        ));
                        return Ok(Step::Compiled(
                            self.keep(shop, cache, Ok(forecast.read), &notes)?,
                            notes,
                        ));
                    }
                    // Where nvcc runs through sccache next, that shows whether it works.
                    None => match self
                        .launcher_failure(&outcome)
                        .filter(|_| shop.package_map.is_none())
                    {
                        Some(warning) => shop.drop_launcher(warning),
                        None => shop.stage_for_miss(forecast),
                    },
                }
            }
            Stage::ThroughLauncher(forecast) => match self.launcher_failure(&outcome) {
                Some(warning) => shop.drop_launcher(warning),
                None => {
                    // The cache may have had the result, or have done the work in its server.
                    let outcome = outcome.map(|output| Finished {
                        peak: None,
                        ..output
                    });
                    return self.conclude(shop, cache, outcome, Some(forecast));
                }
            },
            Stage::Direct(forecast) => return self.conclude(shop, cache, outcome, forecast),
        };
        Ok(Step::Continue(self.into()))
    }

    fn forecast(&mut self, shop: &Workshop<'_>, cache: &Cache) -> Option<Forecast> {
        let read = shop
            .scratch
            .files_read(self.index, self.unit, shop.package)
            .ok()?;
        Some(Forecast {
            key: cache.key_ahead(&mut self.attempt, self.slot, &read)?,
            read,
        })
    }

    /// Takes in the `outcome` of the compile itself.
    fn conclude(
        self,
        shop: &Workshop<'_>,
        cache: &mut Cache,
        outcome: io::Result<Finished>,
        forecast: Option<Forecast>,
    ) -> Result<Step<'a>> {
        let failed = outcome.as_ref().ok().filter(|own| !own.status.success());
        // The header may turn up among the toolkit's, whose folders are watched only on Linux.
        if failed.is_some_and(Compiler::lacks_header) && shop.scratch.host != Os::Linux {
            shop.journal.rerun_next_build("header-awaited");
        }
        let is_killed = failed.is_some_and(Compiler::ran_out_of_memory);
        let peak = outcome.as_ref().ok().and_then(|output| output.peak);
        let said = match shop
            .compiler
            .judge(&self.unit.source, &self.unit.options, outcome)
        {
            Err(fault) if is_killed => return Ok(Step::Killed(fault, peak)),
            judged => judged?,
        };
        let notes = Notes {
            cost: Cost {
                took: self.started.elapsed(),
                peak,
            },
            said: cache.places().hide(&said),
        };
        let (index, object) = (self.index, &self.slot.object);
        let (key, read) = forecast.map(|own| (own.key, own.read)).unzip();
        let read = read.map_or_else(
            || shop.scratch.files_read(index, self.unit, shop.package),
            Ok,
        );
        let kept = self.keep(shop, cache, read, &notes)?;
        if let (Kept::ForGood, Some(courier), Some(key)) = (&kept, &shop.courier, key) {
            courier.send(shop.tools, &shop.scratch, index, &key, object, &notes);
        }
        Ok(Step::Compiled(kept, notes))
    }

    fn keep(
        self,
        shop: &Workshop<'_>,
        cache: &mut Cache,
        read: io::Result<Vec<PathBuf>>,
        notes: &Notes,
    ) -> Result<Kept> {
        let made = shop.scratch.file(self.index, "o");
        let kept =
            read.and_then(|read| cache.finish(self.attempt, self.slot, &made, read, notes.clone()));
        kept.map_err(|error| Finding::unwritable(&self.slot.object, &error))
    }

    /// The warning, if the compiler cache itself failed and not the compiler behind it.
    fn launcher_failure(&self, outcome: &io::Result<Finished>) -> Option<Finding> {
        let name = files::name(&self.unit.launcher.as_ref()?.with_extension(""));
        let why = match outcome {
            Ok(output)
                if output.status.success() || !output.stderr.contains(&format!("{name}: ")) =>
            {
                return None;
            }
            Ok(output) => output.stderr.clone(),
            Err(error)
                if matches!(error.kind(), io::ErrorKind::Other | io::ErrorKind::TimedOut) =>
            {
                return None;
            }
            Err(error) => error.to_string(),
        };
        let warning = Finding::warning(
            Code::CompilerWarning,
            format!("{name} failed, so kernels are compiled without it"),
        );
        Some(
            warning
                .why(why)
                .fix("check its settings, and that its server can be reached"),
        )
    }
}
