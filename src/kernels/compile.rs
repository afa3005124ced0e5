//! Brings a set of objects up to date.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use super::cache::{self, Cache};
use super::{Kernels, hints, jobs};
use crate::check::{Code, Finding, Result};
use crate::context::Context;
use crate::discover::libtorch::Libtorch;
use crate::link::path_text;
use crate::process::Finished;
use crate::target::Os;
use crate::{files, text};

/// Template-heavy kernels can take an hour for one file.
pub(super) const COMPILE_TIMEOUT: Duration = Duration::from_secs(4 * 3600);
/// Variables that the compilers read themselves, and that change what they make.
const COMPILER_VARIABLES: [&str; 5] =
    ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND", "CPATH", "CPLUS_INCLUDE_PATH"];

/// What the sources need from any compiler.
pub(super) struct Options {
    pub includes: Vec<PathBuf>,
    pub defines: Vec<String>,
    pub standard: Option<String>,
    pub debug_info: bool,
}

impl Options {
    pub fn new(context: &Context, kernels: &Kernels, libtorch: Option<&Libtorch>) -> Result<Options> {
        let mut options = Options {
            includes: kernels.includes.iter().map(|dir| context.path(dir)).collect(),
            defines: kernels.defines.clone(),
            standard: kernels.standard.clone(),
            debug_info: !["", "false", "0", "none"].contains(&context.env.cargo("DEBUG")),
        };
        if let Some(define) = options
            .defines
            .iter()
            .find(|define| define.contains(['\n', '\r']) || define.starts_with('=') || define.is_empty())
        {
            return Err(Finding::fault(Code::BadValue, format!("{define:?} was given to Kernels::define"))
                .fix("give it a name, and a value on one line"));
        }
        let Some(libtorch) = libtorch else { return Ok(options) };
        if libtorch.include_dirs.is_empty() {
            return Err(Finding::fault(Code::LibtorchNotFound, format!("{} has no headers", libtorch.summary()))
                .fix("install its development files, or set LIBTORCH_INCLUDE to the folder above `include`"));
        }
        options
            .includes
            .extend(libtorch.include_dirs.iter().filter(|dir| **dir != context.system_path("/usr/include")).cloned());
        options.defines.extend(libtorch.cxx11_abi.map(|is_new| format!("_GLIBCXX_USE_CXX11_ABI={}", u8::from(is_new))));
        // conda's headers include glog, which asks for this.
        options.defines.push("GLOG_USE_GLOG_EXPORT".to_owned());
        let takes_cxx17 = libtorch.version().is_some_and(|version| (version.major, version.minor) < (2, 14));
        options.standard.get_or_insert(if takes_cxx17 { "c++17" } else { "c++20" }.to_owned());
        Ok(options)
    }
}

/// A compiler with the arguments that every source shares.
pub(super) struct Compiler {
    pub program: PathBuf,
    pub launcher: Option<PathBuf>,
    pub args: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    /// The programs whose files, with `version`, tell this compiler from another.
    pub tools: Vec<PathBuf>,
    pub version: String,
    /// How many threads one run can use.
    pub threads: usize,
}

impl Compiler {
    pub fn command(&self, context: &Context, through_launcher: bool) -> Command {
        let launcher = self.launcher.as_ref().filter(|_| through_launcher);
        let mut command = context.command(launcher.unwrap_or(&self.program));
        command.args(launcher.map(|_| &self.program)).args(&self.args).envs(self.env.iter().cloned());
        command
    }

    pub fn identity(&self, context: &Context) -> String {
        self.tools.iter().for_each(|tool| context.watch(tool));
        let tools: Vec<_> = self.tools.iter().map(|tool| (files::real(tool), files::stamp(tool))).collect();
        text::digest(&(tools, &self.version, &self.args, COMPILER_VARIABLES.map(|name| context.env.raw(name))))
    }
}

/// One output of one source file.
pub(super) struct Unit {
    pub source: PathBuf,
    pub action: Vec<String>,
    pub object: PathBuf,
}

/// Watching what the script itself generates would rerun it on every build.
pub(super) fn watch(context: &Context, path: &Path) {
    if !path.starts_with(context.env.cargo("OUT_DIR")) {
        context.watch(path);
    }
}

/// nvcc and hipcc put file names in a shell command inside double quotes.
fn is_shell_safe(context: &Context, path: &Path) -> bool {
    context.env.host.os == Os::Windows || !path.to_string_lossy().contains(['$', '`', '"', '\\'])
}

/// A folder for files in the making, which is removed whatever happens.
struct Scratch(PathBuf);

impl Scratch {
    fn new(context: &Context, dir: &Path) -> Result<Scratch> {
        // An interrupted run leaves its own behind, and its compilers may still be writing there.
        files::matching(dir, "scratch-*").iter().for_each(|old| drop(fs::remove_dir_all(old)));
        let name = format!("scratch-{}", text::digest(&(dir, std::process::id(), SystemTime::now())));
        let scratch = if is_shell_safe(context, dir) { dir.join(name) } else { std::env::temp_dir().join(name) };
        fs::create_dir_all(dir)
            .and_then(|()| fs::create_dir(&scratch))
            .map_err(|error| Finding::unwritable(&scratch, &error))?;
        Ok(Scratch(scratch))
    }

    fn file(&self, index: usize, extension: &str) -> PathBuf {
        self.0.join(format!("{index}.{extension}"))
    }

    /// The source under a name that the shell leaves alone: its path within the package, or a file that includes it.
    fn source(&self, context: &Context, index: usize, source: &Path) -> Result<PathBuf> {
        let within = Path::new(".").join(source.strip_prefix(context.package_dir()).unwrap_or(source));
        if let Some(safe) = [source, &within].into_iter().find(|path| is_shell_safe(context, path)) {
            return Ok(safe.to_owned());
        }
        let path = path_text(source)?;
        if path.contains('"') {
            return Err(Finding::fault(
                Code::BadPath,
                format!("{path:?} has a double quote in it, which nvcc cannot take"),
            )
            .fix("rename it"));
        }
        let wrapper = self.file(index, &source.extension().unwrap_or_default().to_string_lossy());
        fs::write(&wrapper, format!("#include \"{path}\"\n")).map_err(|error| Finding::unwritable(&wrapper, &error))?;
        Ok(wrapper)
    }

    /// What the compiler says that it read.
    fn inputs(&self, context: &Context, index: usize) -> io::Result<Vec<String>> {
        let package = context.package_dir();
        let mut listed = cache::parse_depfile(&files::read_text(&self.file(index, "d"))?);
        for path in &mut listed {
            if !Path::new(path).has_root() {
                *path = package.join(&path).to_string_lossy().into_owned();
            }
            // clang doubles a dollar sign, and nvcc does not.
            if path.contains("$$") && !Path::new(path).exists() {
                *path = path.replace("$$", "$");
            }
        }
        let own = self.0.to_string_lossy();
        listed.retain(|path| !path.starts_with(&*own));
        Ok(listed)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub(super) fn units(context: &Context, compiler: &Compiler, units: &[Unit], dir: &Path) -> Result<()> {
    let identity = compiler.identity(context);
    let mut cache = Cache::new(vec![context.package_dir(), context.out_dir()?]);
    let mut stale = Vec::new();
    for unit in units {
        let key = text::digest(&(&identity, &unit.source, &unit.action));
        let previous = cache.look_up(&unit.object, &key);
        if !previous.is_fresh {
            stale.push((Reverse((previous.took, fs::metadata(&unit.source).map_or(0, |file| file.len()))), unit, key));
        }
    }
    context.note(format!("kernels: {} of {} to compile", stale.len(), units.len()));
    // The slowest file goes first, so that it does not run alone at the end.
    stale.sort_by_key(|(cost, ..)| *cost);
    let stale: Vec<_> = stale.into_iter().map(|(_, unit, key)| (unit, key)).collect();
    let outcome = if stale.is_empty() {
        Ok(())
    } else {
        run(context, compiler, &stale, &Scratch::new(context, dir)?, &mut cache)
    };
    cache.inputs().into_iter().for_each(|input| watch(context, input));
    outcome
}

fn run(
    context: &Context,
    compiler: &Compiler,
    stale: &[(&Unit, String)],
    scratch: &Scratch,
    cache: &mut Cache,
) -> Result<()> {
    let limit = context.env.cargo("NUM_JOBS").parse().unwrap_or(1_usize);
    // With fewer files than cores, the spare cores compile one file's architectures side by side.
    let spare = jobs::spare_tokens(((limit / stale.len()).min(compiler.threads).max(1) - 1) * stale.len());
    let threads = 1 + spare.len() / stale.len();
    let mut commands = Vec::new();
    for (index, (unit, _)) in stale.iter().enumerate() {
        let mut command = compiler.command(context, unit.action[0] == "-c");
        command.args((threads > 1).then(|| format!("--threads={threads}"))).args(&unit.action).arg(scratch.source(
            context,
            index,
            &unit.source,
        )?);
        command
            .arg("-o")
            .arg(scratch.file(index, "o"))
            .args(["-MD", "-MF"])
            .arg(scratch.file(index, "d"))
            .current_dir(context.package_dir());
        context.note(format!("kernels: {:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>()));
        commands.push(command);
    }
    let mut failure = None;
    jobs::run(commands, limit, context.timeout(COMPILE_TIMEOUT), &mut |index, started, outcome| {
        let (unit, key) = &stale[index];
        let stored = judge(context, compiler, &unit.source, outcome).and_then(|()| {
            let inputs = scratch.inputs(context, index);
            let stored =
                inputs.and_then(|inputs| cache.store(&scratch.file(index, "o"), &unit.object, key, &inputs, started));
            stored.map_err(|error| Finding::unwritable(&unit.object, &error))
        });
        if let Some(earlier) = stored.err().and_then(|fault| failure.replace(fault)) {
            context.report(earlier);
        }
        failure.is_none()
    });
    failure.map_or(Ok(()), Err)
}

/// Passes the compiler's own words on, whole.
pub(super) fn judge(
    context: &Context,
    compiler: &Compiler,
    subject: &Path,
    outcome: io::Result<Finished>,
) -> Result<()> {
    let name = files::name(&compiler.program);
    let fault = Finding::fault(Code::CompileFailed, format!("{name} failed on {}", subject.display()));
    let output = outcome.map_err(|error| fault.clone().why(format!("{}: {error}", compiler.program.display())))?;
    let said = output.text();
    if !output.status.success() {
        return Err(fault
            .why(format!("{}\n{said}", output.status))
            .fix(hints::for_diagnostics(&said).unwrap_or_default()));
    }
    if said.contains("warning") {
        context.report(Finding::warning(
            Code::CompilerWarning,
            format!("{name} on {}\n{}", subject.display(), said.trim_end()),
        ));
    }
    Ok(())
}
