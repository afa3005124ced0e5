//! What cargo's folders hold of earlier builds: the build scripts' runs, with our record, and the programs.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuda_link_core::base::files::{self, modified};
use cuda_link_core::base::{Os, Target, text};
use cuda_link_core::context::Machine;
use cuda_link_core::package::{Choices, Rpath, cargo_layout, parse_rpath};
use semver::Version;
use toml_edit::{DocumentMut, Item, Table};

use super::project::{Project, Selector};

/// One `[[call]]` of a record.
pub(crate) struct Call(Table);

impl Call {
    fn get(&self, key: &str) -> Option<&Item> {
        let (first, rest) = key
            .split_once('.')
            .map_or((key, None), |(first, rest)| (first, Some(rest)));
        rest.map_or(self.0.get(first), |rest| self.0.get(first)?.get(rest))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.as_bool()
    }

    pub fn version(&self, key: &str) -> Option<Version> {
        text::version(self.text(key)?)
    }

    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key)
            .and_then(Item::as_array)
            .into_iter()
            .flatten()
            .filter_map(|item| item.as_str())
            .collect()
    }

    pub fn is(&self, name: &str) -> bool {
        self.text("call") == Some(name)
    }

    /// How the program was meant to find its libraries.
    pub fn rpath(&self) -> Option<Rpath> {
        match self.text("deployment.place")? {
            "bundle" => Some(Rpath::Origin),
            "system" => Some(Rpath::None),
            other => parse_rpath(other),
        }
    }

    /// The manifest's choices are left out, since it may have changed.
    fn stated(&self) -> Choices {
        Choices {
            libtorch: self.flag("stated.libtorch"),
            gpu: self.flag("stated.gpu"),
            require_gpu: self.flag("stated.require-gpu"),
            keep: self
                .list("stated.keep")
                .into_iter()
                .map(PathBuf::from)
                .collect(),
            cuda_libs: self
                .list("stated.cuda-libs")
                .into_iter()
                .map(String::from)
                .collect(),
            rpath: self.rpath(),
            ..Choices::default()
        }
    }
}

/// The last run of a build script in one `OUT_DIR`.
pub(crate) struct ScriptRun {
    pub package: String,
    pub out_dir: PathBuf,
    pub started: SystemTime,
    /// What it told cargo. A run that failed has nothing.
    pub output: Option<String>,
    pub calls: Vec<Call>,
}

impl ScriptRun {
    pub fn read(package: &str, out_dir: &Path) -> Option<ScriptRun> {
        let started = cargo_layout::script_start(out_dir)?;
        // Whatever is older than the run was left by an earlier one.
        let read = |path: PathBuf| {
            files::read_text(&path)
                .ok()
                .filter(|_| modified(&path) >= Some(started))
        };
        let record = read(out_dir.join("cuda-link/record.toml"))
            .and_then(|text| text.parse::<DocumentMut>().ok());
        let known = record.filter(|own| own.get("version").and_then(Item::as_integer) == Some(1));
        let calls = known
            .iter()
            .filter_map(|own| own.get("call")?.as_array_of_tables())
            .flatten();
        let output = cargo_layout::script_output(out_dir).and_then(read);
        Some(ScriptRun {
            package: package.to_owned(),
            out_dir: out_dir.to_owned(),
            started,
            output,
            calls: calls.cloned().map(Call).collect(),
        })
    }

    /// The calls that gave their result.
    pub fn successes(&self) -> impl Iterator<Item = &Call> {
        self.calls
            .iter()
            .filter(|call| call.text("error").is_none())
    }

    /// What the script's own code chose.
    pub fn stated(&self) -> Choices {
        let stated = self
            .successes()
            .filter(|call| call.is("configure"))
            .map(Call::stated);
        stated.reduce(|all, next| all.or(&next)).unwrap_or_default()
    }

    /// For each call of `configure()` that linked a libtorch, whether it was to keep the GPU backend.
    pub fn gpu_choices(&self) -> impl Iterator<Item = bool> {
        self.successes()
            .filter(|call| call.text("libtorch.root").is_some())
            .filter_map(|call| call.flag("choices.gpu"))
    }

    pub fn has_printed(&self, text: &str) -> bool {
        self.output
            .as_ref()
            .is_some_and(|output| output.contains(text))
    }

    /// Whether it has seen to the link with libtorch. Version 0.1.0 left no record, but set this variable.
    pub fn has_configured(&self) -> bool {
        let links = |call: &Call| {
            call.is("configure") || (call.is("compile") && call.text("libtorch.root").is_some())
        };
        self.successes().any(links) || self.has_printed("rustc-env=CUDA_LINK_TORCH_VERSION=")
    }

    pub fn has_pinned(&self) -> bool {
        self.successes()
            .any(|call| call.flag("deployment.pinned") == Some(true))
    }

    /// Whether its stubs for macOS come before the pins of the libraries below it.
    pub fn has_undone_pins(&self) -> bool {
        self.successes()
            .any(|call| call.flag("deployment.undoes-pins") == Some(true))
    }

    fn was_skipped(&self) -> bool {
        self.calls
            .iter()
            .any(|call| call.flag("skipped") == Some(true))
    }
}

/// The builds of a workspace for one target: in the profile that was asked for, or else in any.
pub(crate) struct Builds {
    target: Target,
    /// The profiles' folders of programs.
    program_dirs: Vec<PathBuf>,
    /// Those, and the profiles' folders of intermediate files.
    profile_dirs: Vec<PathBuf>,
    /// `--target-dir`, as cargo has to be told it.
    target_dir_flag: String,
    /// The newest run of each package's build script. A lint build says nothing of the programs, and does not count.
    runs: HashMap<String, LazyRun>,
}

type LazyRun = LazyCell<Option<ScriptRun>, Box<dyn FnOnce() -> Option<ScriptRun>>>;

impl Builds {
    /// If `binary` is in one of the profiles' folders, only that profile counts.
    pub fn new(
        project: &Project,
        selector: &Selector,
        machine: &Machine,
        binary: Option<&Path>,
    ) -> Builds {
        let profile = match selector.profile() {
            None => "*".to_owned(),
            Some("dev" | "test") => "debug".to_owned(),
            Some("bench") => "release".to_owned(),
            Some(name) => glob::Pattern::escape(name),
        };
        let mut patterns = vec![format!(
            "{}/{profile}",
            glob::Pattern::escape(&machine.target.triple)
        )];
        patterns.extend((machine.host.triple == machine.target.triple).then_some(profile));
        let folders = |root: &Path| {
            Vec::from_iter(
                patterns
                    .iter()
                    .flat_map(|pattern| files::matching(root, pattern)),
            )
        };
        let (mut program_dirs, mut build_dirs) =
            (folders(&project.target_dir), folders(&project.build_dir));
        if let Some(dir) = binary
            .and_then(|binary| folder_of(&program_dirs, binary))
            .cloned()
        {
            build_dirs = Vec::from_iter(
                dir.strip_prefix(&project.target_dir)
                    .map(|profile| project.build_dir.join(profile)),
            );
            program_dirs = vec![dir];
        }

        let mut out_dirs: HashMap<String, Vec<PathBuf>> = HashMap::new();
        for (package, out_dir) in build_dirs
            .iter()
            .flat_map(|dir| cargo_layout::out_dirs(dir))
        {
            out_dirs.entry(package).or_default().push(out_dir);
        }
        let newest = |package: String, dirs: Vec<PathBuf>| -> LazyRun {
            let runs = dirs
                .into_iter()
                .filter_map(move |dir| ScriptRun::read(&package, &dir));
            LazyCell::new(Box::new(|| {
                runs.filter(|run| !run.was_skipped())
                    .max_by_key(|run| run.started)
            }))
        };
        let flag = |dir: &PathBuf| {
            format!(
                " --target-dir {}",
                text::shell_quote(&dir.to_string_lossy())
            )
        };
        Builds {
            target: machine.target.clone(),
            profile_dirs: [program_dirs.clone(), build_dirs].concat(),
            program_dirs,
            target_dir_flag: selector.target_dir.as_ref().map(flag).unwrap_or_default(),
            runs: out_dirs
                .into_iter()
                .map(|(package, dirs)| (package.clone(), newest(package, dirs)))
                .collect(),
        }
    }

    /// Whether cargo put this file where it is.
    pub fn has(&self, binary: &Path) -> bool {
        folder_of(&self.program_dirs, binary).is_some()
    }

    /// The flags that lead cargo to the build which has this file. `cargo clean -p` touches no other.
    pub fn flags_for(&self, file: &Path) -> String {
        let file = files::real(file);
        let profile = self
            .profile_dirs
            .iter()
            .filter(|dir| file.starts_with(files::real(dir)))
            .max();
        let flags = profile.map(|dir| cargo_layout::flags_for(dir, &self.target.triple, None));
        flags.unwrap_or_default() + &self.target_dir_flag
    }

    pub fn last_run(&self, package: &str) -> Option<&ScriptRun> {
        self.runs.get(package)?.as_ref()
    }

    /// The newest build of each of the package's programs and examples, and of its cdylib.
    pub fn programs(&self, project: &Project) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for own in &project.package.targets {
            let file = match own {
                _ if own.is_bin() => self.target.program(&own.name),
                _ if own.is_example() => format!("examples/{}", self.target.program(&own.name)),
                _ if own.is_cdylib() && self.target.os != Os::Other => {
                    self.target.shared_library(&own.name)
                }
                _ => continue,
            };
            let built = self
                .program_dirs
                .iter()
                .map(|dir| dir.join(&file))
                .filter(|path| path.is_file());
            found.extend(built.max_by_key(|path| modified(path)));
        }
        found
    }
}

fn folder_of<'a>(program_dirs: &'a [PathBuf], binary: &Path) -> Option<&'a PathBuf> {
    let binary = files::real(binary);
    let profile = cargo_layout::profile_dir(&binary)?;
    program_dirs.iter().find(|dir| files::same(dir, profile))
}

/// Whether each script that linked libtorch chose to.
pub(crate) fn leave_backend_out<'a>(runs: impl Iterator<Item = &'a ScriptRun>) -> bool {
    runs.flat_map(ScriptRun::gpu_choices).max() == Some(false)
}
