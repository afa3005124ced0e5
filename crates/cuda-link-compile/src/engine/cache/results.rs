//! Finds the result of a compile, by its stamp or in the shared cache, and stores a new one.
//!
//! Which headers a source reads is known only after a compile, so a lookup has two steps. The
//! command and the source's text lead to the manifests of earlier compiles. Each of those, with its
//! fingerprints as they are now, gives the key of a result.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use cuda_link_core::base::lock::Lease;
use cuda_link_core::base::{files, text};

use super::dependencies;
use super::digests::Contents;
use super::inputs::Inputs;
use super::key::Key;
use super::location::Location;
use super::manifest::{Input, Manifest};
use super::report::Report;
use super::scope::{CompilerVersion, Scope};
use super::snapshot::{FileSnapshot, Stability};
use super::stamp::Stamp;
use super::stats::{self, Totals};
use super::store::{Busy, Store};
use crate::engine::compile::Compile;
use crate::engine::compiler::Compiler;
use crate::engine::compiler_info::Probe;
use crate::engine::outcome::{Cost, Error};
use crate::engine::policy::Policy;
use crate::sync::lock;

/// The most manifests that are remembered for one command and one text of its source.
const MAX_MANIFESTS: usize = 8;
/// The most peaks of memory that are remembered for one set of arguments.
const MAX_PEAKS: usize = 256;

/// A compile with all that the cache needs to know about it.
pub struct CacheRequest {
    pub compile: Compile,
    pub scope: Arc<Scope>,
    /// Stands for the arguments and the source's name.
    command_key: String,
}

impl CacheRequest {
    pub fn output(&self) -> PathBuf {
        self.scope.full_path(&self.compile.output)
    }
}

/// A compile that has missed the cache, with the files as they were before it began.
pub struct Attempt<'a> {
    request: &'a CacheRequest,
    before: FileSnapshot<'a>,
    prescanned: Vec<PathBuf>,
    source_key: String,
}

impl Attempt<'_> {
    /// The key that the result will have if the compile reads these files.
    pub fn result_key(&mut self, read: &[PathBuf]) -> Option<String> {
        if self.request.scope.uncacheable.is_some() {
            return None;
        }
        let source = &self.request.compile.source;
        let manifest =
            dependencies::manifest(&mut self.before, source, read, &self.prescanned).ok()?;
        Some(result_key(&self.source_key, &manifest))
    }
}

/// What became of a new result.
pub enum Verdict {
    Stored,
    /// It serves this build, but cannot be used again, for this reason.
    NotStored(String),
    /// This says which input changed while the compiler ran.
    InputChanged(String),
    CompilerChanged,
}

/// Compiles share a scope if they share their `Arguments` and the folder of a source's full path.
type ScopeId = (usize, Option<PathBuf>);

pub struct Cache {
    /// Without a shared cache this is in the work folder, and holds no results.
    store: Store,
    is_shared: bool,
    writes_stamps: bool,
    contents: Contents,
    compilers: Mutex<HashMap<Probe, Arc<CompilerVersion>>>,
    scopes: Mutex<HashMap<ScopeId, Arc<Scope>>>,
    inputs: Mutex<Inputs>,
    counts: Mutex<Totals>,
}

impl Cache {
    pub fn open(compiler: &Compiler, policy: &Policy) -> Cache {
        let local = || Location::new(policy.work_dir.clone());
        let store = Store(policy.cache.clone().unwrap_or_else(local));
        let [installed_key, user_key] = [&compiler.program, &compiler.working_dir].map(|path| {
            Key::default()
                .field(path.as_os_str().as_encoded_bytes())
                .finish()
        });
        Cache {
            contents: Contents::load(&store, installed_key, user_key),
            store,
            is_shared: policy.cache.is_some(),
            writes_stamps: policy.writes_stamps,
            compilers: Mutex::default(),
            scopes: Mutex::default(),
            inputs: Mutex::default(),
            counts: Mutex::default(),
        }
    }

    pub fn close(&self) -> Inputs {
        self.contents.save(&self.store);
        if self.is_shared {
            // This also applies a size limit that has been lowered.
            let _ = stats::add(&self.store.0, *lock(&self.counts));
        }
        std::mem::take(&mut lock(&self.inputs))
    }

    pub fn request(
        &self,
        compiler: &Compiler,
        policy: &Policy,
        compile: Compile,
    ) -> Result<CacheRequest, Error> {
        let scope = self.scope(compiler, policy, &compile)?;
        let command_key = Key::default()
            .field(&scope.arguments_key)
            .field(scope.paths.to_portable(&compile.source))
            .field(compile.threading.flag(1).unwrap_or_default())
            .field([u8::from(compile.depfile.is_some())])
            .finish();
        Ok(CacheRequest {
            compile,
            scope,
            command_key,
        })
    }

    fn scope(
        &self,
        compiler: &Compiler,
        policy: &Policy,
        compile: &Compile,
    ) -> Result<Arc<Scope>, Error> {
        let source_dir = compile.source.parent().filter(|dir| dir.has_root());
        let id = (
            Arc::as_ptr(&compile.arguments).addr(),
            source_dir.map(PathBuf::from),
        );
        if let Some(scope) = lock(&self.scopes).get(&id) {
            return Ok(scope.clone());
        }
        let probe = Probe::new(compiler, &compile.arguments);
        let known = lock(&self.compilers).get(&probe).cloned();
        let version = match known {
            Some(version) => version,
            None => Arc::new(CompilerVersion::new(
                probe.run(compiler, policy.probe_timeout)?,
                &self.contents,
            )),
        };
        lock(&self.compilers).insert(probe, version.clone());

        let arguments = compile.arguments.clone();
        let scope = Arc::new(Scope::new(compiler, version, arguments, source_dir, policy));
        lock(&self.inputs).add_scope(&scope);
        lock(&self.scopes).insert(id, scope.clone());
        Ok(scope)
    }

    /// Puts each output in place, or says why it is not in the cache. Headers that the requests
    /// share are looked at only once.
    pub fn look_up_all(&self, requests: &[&CacheRequest]) -> Vec<Result<Report, String>> {
        let mut snapshots = HashMap::new();
        let mut found = Vec::new();
        for request in requests {
            let new_snapshot = || FileSnapshot::new(&request.scope, &self.contents);
            let snapshot = snapshots
                .entry(Arc::as_ptr(&request.scope))
                .or_insert_with(new_snapshot);
            found.push(self.look_up(snapshot, request));
        }
        for snapshot in snapshots.values() {
            lock(&self.inputs).add_snapshot(snapshot);
        }
        found
    }

    fn look_up(
        &self,
        snapshot: &mut FileSnapshot<'_>,
        request: &CacheRequest,
    ) -> Result<Report, String> {
        if let Some(reason) = &request.scope.uncacheable {
            return Err(reason.clone());
        }
        let Some(stamp) = self.stamp(request) else {
            return self.fetch(snapshot, request);
        };
        let change = snapshot.first_change(&stamp.manifest);
        let reason = if stamp.compiler_key != request.scope.compiler.key {
            "the compiler or its variables changed".to_owned()
        } else if stamp.command_key != request.command_key {
            "the arguments changed".to_owned()
        } else if let Some(input) = change {
            input.explain_change()
        } else if !stamp.is_valid {
            "its last output was changed, or could not be kept".to_owned()
        } else {
            return Ok(stamp.report);
        };
        self.fetch(snapshot, request).map_err(|_| reason)
    }

    fn stamp(&self, request: &CacheRequest) -> Option<Stamp> {
        if self.writes_stamps {
            Stamp::read(&request.output()).ok()
        } else {
            None
        }
    }

    /// Brings the output from the shared cache, or says why it is not there.
    fn fetch(
        &self,
        snapshot: &mut FileSnapshot<'_>,
        request: &CacheRequest,
    ) -> Result<Report, String> {
        if !self.is_shared {
            return Err("it has not been compiled in this target folder".to_owned());
        }
        let source_key = source_key(snapshot, request);
        let mut first_reason = None;
        for earlier in self.manifests(&source_key) {
            let manifest = snapshot.manifest(earlier.inputs());
            let key = result_key(&source_key, &manifest);
            if let Ok(report) = self.copy_out(request, &key, manifest) {
                lock(&self.counts).hits += 1;
                return Ok(report);
            }
            first_reason.get_or_insert(match snapshot.first_change(&earlier) {
                Some(input) => input.explain_change(),
                None => "its entry is gone or damaged".to_owned(),
            });
        }
        let never_seen =
            "this text of it has not been compiled with these arguments and this compiler";
        Err(first_reason.unwrap_or(never_seen.to_owned()))
    }

    fn copy_out(
        &self,
        request: &CacheRequest,
        key: &str,
        manifest: Manifest,
    ) -> io::Result<Report> {
        // A file in a folder of its own gets the usual permissions, which a temporary file lacks.
        let dir = tempfile::TempDir::with_prefix_in("scratch-", files::parent(&request.output()))?;
        let copy = dir.path().join("output");
        let report = self.store.read_result(key, &copy)?;
        Ok(self
            .install(request, &copy, new_stamp(request, true, report, manifest))?
            .report)
    }

    /// Moves the file `made` into the output's place.
    fn install(&self, request: &CacheRequest, made: &Path, stamp: Stamp) -> io::Result<Stamp> {
        let output = request.output();
        if self.writes_stamps {
            Stamp::remove(&output)?;
        }
        // The two may be on different file systems.
        if files::rename(made, &output).is_err() {
            fs::copy(made, &output)?;
        }
        if self.writes_stamps {
            stamp.write(&output)?;
        }
        Ok(stamp)
    }

    /// What the last compile of this source took, whatever text it had.
    pub fn last_cost(&self, request: &CacheRequest) -> Option<Cost> {
        let stored = self.store.read_text(&request.command_key, "cost");
        let report = Report::read(&mut stored.as_bytes()).ok();
        report
            .or_else(|| Some(self.stamp(request)?.report))
            .map(|report| report.cost)
    }

    /// What recent compiles with the same arguments took. Only the memory is known.
    pub fn neighbour_costs(&self, request: &CacheRequest) -> Vec<Cost> {
        let peaks = self.store.read_text(&request.scope.arguments_key, "peaks");
        let cost = |peak| Cost {
            peak_memory: Some(peak),
            ..Cost::default()
        };
        text::numbers(&peaks).into_iter().map(cost).collect()
    }

    pub fn add_neighbour_cost(&self, request: &CacheRequest, cost: Cost) {
        let costs = [cost].into_iter().chain(self.neighbour_costs(request));
        let peaks = costs.filter_map(|cost| cost.peak_memory).take(MAX_PEAKS);
        let lines = String::from_iter(peaks.map(|peak| format!("{peak}\n")));
        self.store
            .write_text(&request.scope.arguments_key, "peaks", &lines);
    }

    /// Takes the sole right to compile this, so that two builds do not both do it.
    pub fn lease(&self, request: &CacheRequest) -> Result<Option<Lease>, Busy> {
        if !self.is_shared || request.scope.uncacheable.is_some() {
            return Ok(None);
        }
        let mut snapshot = FileSnapshot::new(&request.scope, &self.contents);
        self.store.lease(&source_key(&mut snapshot, request))
    }

    /// Puts the output in place, or else gets ready for a compile.
    pub fn look_up_or_begin<'a>(
        &'a self,
        request: &'a CacheRequest,
    ) -> Result<Report, Box<Attempt<'a>>> {
        let mut before = FileSnapshot::new(&request.scope, &self.contents);
        // This also looks at all that earlier compiles have read.
        if let Ok(report) = self.look_up(&mut before, request) {
            lock(&self.inputs).add_snapshot(&before);
            return Ok(report);
        }
        let source_key = source_key(&mut before, request);
        let prescanned = dependencies::prescan_includes(&mut before, &request.compile.source);
        lock(&self.inputs).add_snapshot(&before);
        lock(&self.counts).misses += 1;
        Err(Box::new(Attempt {
            request,
            before,
            prescanned,
            source_key,
        }))
    }

    /// Moves the file `made` into the output's place, and stores it if that is safe.
    /// `read` are the files that the compiler has reported.
    pub fn finish(
        &self,
        attempt: &Attempt<'_>,
        made: &Path,
        read: &[PathBuf],
        report: Report,
    ) -> io::Result<Verdict> {
        let request = attempt.request;
        let (verdict, manifest) = self.judge(attempt, made, read);
        let is_valid = matches!(verdict, Verdict::Stored);
        let has_manifest = manifest.is_some();
        let stamp = new_stamp(request, is_valid, report, manifest.unwrap_or_default());
        let Stamp {
            report, manifest, ..
        } = self.install(request, made, stamp)?;

        if self.is_shared && has_manifest {
            if is_valid {
                let key = result_key(&attempt.source_key, &manifest);
                let _ = self.store.write_result(&key, &report, &request.output());
            }
            let cost_alone = Report {
                cost: report.cost,
                ..Report::default()
            }
            .to_bytes();
            self.store.write_text(
                &request.command_key,
                "cost",
                &String::from_utf8_lossy(&cost_alone),
            );
            // Even without a result, this tells the next compile what to look at beforehand.
            self.remember(&attempt.source_key, manifest);
        }
        Ok(verdict)
    }

    /// Whether the compile has seen the files as they are now, and its manifest if it can have one.
    fn judge(
        &self,
        attempt: &Attempt<'_>,
        made: &Path,
        reported: &[PathBuf],
    ) -> (Verdict, Option<Manifest>) {
        let (scope, source) = (&attempt.request.scope, &attempt.request.compile.source);
        let mut read = reported.to_vec();
        if scope.omits_headers {
            read.extend_from_slice(&attempt.prescanned);
        }
        let mut after = FileSnapshot::new(scope, &self.contents);
        for file in &read {
            after.file_digest(file);
        }
        let mut manifest = dependencies::manifest(&mut after, source, &read, &attempt.prescanned);
        if let Ok(Manifest(entries)) = &mut manifest {
            for root in scope.roots_named_in(made) {
                let input = Input::Folder(scope.paths.to_portable(root));
                entries.push((input.clone(), after.fingerprint(&input)));
            }
        }
        lock(&self.inputs).add_snapshot(&after);

        let obstacle = scope.uncacheable.as_ref().or(manifest.as_ref().err());
        let verdict = match (after.stability_since(&attempt.before), obstacle) {
            (Stability::Changed(change), _) => Verdict::InputChanged(change),
            _ if scope.compiler.is_replaced() => Verdict::CompilerChanged,
            (_, Some(reason)) => Verdict::NotStored(reason.clone()),
            (Stability::Unknown(file), None) => Verdict::NotStored(format!(
                "{} is new, and no #include names it plainly",
                file.display()
            )),
            (Stability::Unchanged, None) => Verdict::Stored,
        };
        (verdict, manifest.ok())
    }

    /// The manifests of earlier compiles, the latest first.
    fn manifests(&self, source_key: &str) -> Vec<Manifest> {
        self.store
            .read_text(source_key, "inputs")
            .split("\n\n")
            .filter_map(Manifest::parse)
            .collect()
    }

    /// Adds a manifest, in place of any that has the same inputs.
    fn remember(&self, source_key: &str, manifest: Manifest) {
        let mut all = self.manifests(source_key);
        all.retain(|earlier| !earlier.inputs().eq(manifest.inputs()));
        all.insert(0, manifest);
        let texts = Vec::from_iter(all.iter().take(MAX_MANIFESTS).map(Manifest::to_string));
        self.store
            .write_text(source_key, "inputs", &texts.join("\n"));
    }
}

fn new_stamp(request: &CacheRequest, is_valid: bool, report: Report, manifest: Manifest) -> Stamp {
    Stamp {
        is_valid,
        compiler_key: request.scope.compiler.key.clone(),
        command_key: request.command_key.clone(),
        report,
        manifest,
    }
}

/// Stands for the compilers, the command and the source's text.
fn source_key(snapshot: &mut FileSnapshot<'_>, request: &CacheRequest) -> String {
    Key::default()
        .field(&request.scope.compiler.key)
        .field(&request.command_key)
        .field(
            snapshot
                .file_digest(&request.compile.source)
                .unwrap_or_default(),
        )
        .finish()
}

fn result_key(source_key: &str, manifest: &Manifest) -> String {
    Key::default()
        .field(source_key)
        .field(manifest.to_string())
        .finish()
}
