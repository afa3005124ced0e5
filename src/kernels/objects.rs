//! Brings each source's objects up to date, through the compile engine.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuda_link_compile::engine::cache::Location;
use cuda_link_compile::engine::{Arguments, Compile, Engine, PathsInResults, Policy, scratch};
use cuda_link_compile::host;
use cuda_link_core::base::{Code, Faults, Finding, Result, digest, files};
use cuda_link_core::context::{Context, Machine};
use cuda_link_core::discover::cuda::temporary;
use cuda_link_core::package::contents::is_foreign_folder;

use super::batch::{self, Limits, Unit};
use super::groups::Groups;
use super::toolchain::{CommandLine, Options, Toolchain};
use super::watch;

/// Compiles every source into `dir`, which belongs to this call alone.
pub(super) fn make<'a>(
    context: &Context,
    toolchain: &Toolchain,
    groups: &'a Groups,
    limits: Limits,
    dir: &Path,
) -> Result<Vec<Unit<'a>>, Faults> {
    fs::create_dir_all(dir).map_err(|error| Finding::unwritable(dir, &error))?;
    // An interrupted run leaves these behind.
    for stale in files::matching(dir, &format!("{}*", scratch::PREFIX)) {
        let _ = fs::remove_dir_all(stale);
    }
    // Reading a variable has cargo watch it.
    for name in Arguments::variables() {
        context.env.raw(name);
    }
    let (units, compiles) = plan(&context.machine, toolchain, groups, dir)?;
    let engine = Engine::new(
        toolchain.compiler().clone(),
        policy(context, toolchain, groups, limits, dir)?,
    );
    let outcome = batch::run(context, toolchain, &engine, &units, compiles, limits, dir);
    // This is needed after a failure too, since the script may fall back until something changes.
    watch::inputs(context, &engine.close(), dir);
    outcome.map(|()| units)
}

fn policy(
    context: &Context,
    toolchain: &Toolchain,
    groups: &Groups,
    limits: Limits,
    dir: &Path,
) -> Result<Policy> {
    Ok(Policy {
        cache: shared_cache(context)?,
        work_dir: dir.to_owned(),
        fallback_temp_dir: temporary::of_windows(&context.machine),
        writes_stamps: true,
        installed_dirs: groups.union.installed.clone(),
        paths_in_results: PathsInResults::Shortened,
        launcher: toolchain.launcher(),
        forces_launcher: host::launcher_in_nvcc(&context.env)?.is_some(),
        memory: limits.memory,
        // The number of threads and the jobserver are the limit.
        max_running: usize::MAX,
        uses_jobserver: limits.jobs > 1,
        probe_timeout: context.tools.probe_timeout(),
    })
}

/// Returns `None` if the cache is off or cannot be used.
fn shared_cache(
    Context {
        env,
        machine,
        journal,
        ..
    }: &Context,
) -> Result<Option<Location>> {
    let Some(location) = Location::find(env, machine)? else {
        journal.note("cache: off".to_owned());
        return Ok(None);
    };
    let dir = location.dir.display();
    let Err(error) = location.prepare() else {
        journal.note(format!("cache: {dir}"));
        return Ok(Some(location));
    };
    journal.note(format!("cache: {dir} is not used: {error}"));
    if !location.is_default {
        let warning = Finding::warning(Code::Io, format!("the cache in {dir} is not used"));
        journal.warn(
            warning
                .why(error.to_string())
                .fix("set CUDA_LINK_CACHE to a folder of your own, or to off"),
        );
    }
    Ok(None)
}

/// A command line that the sources of one group and extension share.
struct Template {
    line: CommandLine,
    arguments: Arc<Arguments>,
}

/// One unit and one compile for each output of each source.
fn plan<'a>(
    machine: &Machine,
    toolchain: &Toolchain,
    groups: &'a Groups,
    dir: &Path,
) -> Result<(Vec<Unit<'a>>, Vec<Compile>)> {
    let mut known_templates = BTreeMap::new();
    let mut names = ObjectNames::default();
    let (mut units, mut compiles) = (Vec::new(), Vec::new());
    for (source, group) in &groups.sources {
        let options = &groups.options[*group];
        let templates = match known_templates.entry((group, source.extension())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(templates(machine, toolchain, source, options)?),
        };
        for Template { line, arguments } in templates {
            let object = dir.join(names.next(machine, source, options, line));
            let mut arguments = arguments.clone();
            if options.keeps_intermediates {
                arguments = with_keep_dir(toolchain, &arguments, &object.with_extension(""))?;
            }
            compiles.push(Compile {
                source: if arguments.records_paths() {
                    source.clone()
                } else {
                    shortest_path(machine, source)
                },
                output: object.clone(),
                depfile: None,
                threading: line.threading,
                arguments,
            });
            units.push(Unit {
                source,
                options,
                architecture: line.architecture.clone(),
                object,
            });
        }
    }
    Ok((units, compiles))
}

fn templates(
    machine: &Machine,
    toolchain: &Toolchain,
    source: &Path,
    options: &Options,
) -> Result<Vec<Template>> {
    let build = |options: &Options| -> Result<Vec<Template>> {
        let template = |line: CommandLine| Template {
            arguments: Arguments::new(
                toolchain.compiler(),
                options.output.action(),
                line.words.clone(),
            )
            .into(),
            line,
        };
        Ok(toolchain
            .command_lines(source, options)?
            .into_iter()
            .map(template)
            .collect())
    };
    let includes = options
        .includes
        .iter()
        .map(|dir| shortest_path(machine, dir))
        .collect();
    let relative = build(&Options {
        includes,
        ..options.clone()
    })?;
    // A result with debug information serves only this checkout anyway, and a debugger needs full
    // paths.
    if relative
        .iter()
        .any(|template| template.arguments.records_paths())
    {
        return build(options);
    }
    Ok(relative)
}

fn with_keep_dir(
    toolchain: &Toolchain,
    arguments: &Arguments,
    dir: &Path,
) -> Result<Arc<Arguments>> {
    fs::create_dir_all(dir).map_err(|error| Finding::unwritable(dir, &error))?;
    let mut words = arguments.words.clone();
    words.extend(["--keep-dir".to_owned(), dir.display().to_string()]);
    Ok(Arguments::new(toolchain.compiler(), arguments.action, words).into())
}

/// The compiler runs in the package's folder, and gets relative paths for what belongs to the
/// package. Those are the same in every checkout.
fn shortest_path(machine: &Machine, path: &Path) -> PathBuf {
    let package = &machine.package_dir;
    let Ok(relative) = path.strip_prefix(package) else {
        return path.to_owned();
    };
    if machine.is_generated(path)
        || path
            .ancestors()
            .take_while(|dir| dir != package)
            .any(is_foreign_folder)
    {
        return path.to_owned();
    }
    // It must not be empty, or read as a flag.
    if relative
        .to_string_lossy()
        .starts_with(char::is_alphanumeric)
    {
        relative.to_owned()
    } else {
        Path::new(".").join(relative)
    }
}

/// Names objects. A name goes into the library, so it holds nothing of this checkout's place.
#[derive(Default)]
struct ObjectNames {
    /// How often each name has been asked for. Sources outside the package may share one.
    counts: BTreeMap<String, usize>,
}

impl ObjectNames {
    fn next(
        &mut self,
        machine: &Machine,
        source: &Path,
        options: &Options,
        line: &CommandLine,
    ) -> String {
        let path = shortest_path(machine, source);
        let known_as = if path.has_root() {
            files::name(source).into()
        } else {
            path
        };
        let identity = digest::short(&(known_as, options.output, &line.architecture));
        let count = self.counts.entry(identity.clone()).or_default();
        *count += 1;
        let stem = files::name(&source.with_extension(""))
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        format!("{stem:.40}-{}.o", digest::short(&(identity, count)))
    }
}
