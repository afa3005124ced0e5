//! Raw flags that change what is built. Each acts as its method does, or is refused by naming that.

use std::ffi::OsString;

use cuda_link_core::base::{Code, Finding, Result, files, text};
use cuda_link_core::context::{Context, Setting, Variables};

use super::flag::{self, Flag, Kind};
use super::gencode;
use crate::kernels::spec::{Cudart, FileSpec, Spec};

pub(super) const VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
/// What a list of architectures among the builder's flags is called.
pub(super) const METHOD: &str = "Kernels::flag";

/// Whether the compiler gets it as it stands.
fn stays(flag: &Flag<'_>) -> bool {
    match flag.kind {
        Kind::Other | Kind::Keep | Kind::KeepFolder | Kind::OptionsFile => true,
        Kind::ForHost | Kind::ForPtxas | Kind::Forwarding => true,
        // Only hipcc takes a dialect, and `std` has no way to say one.
        Kind::Standard => flag.value.starts_with("gnu"),
        _ => false,
    }
}

/// The words that the compiler gets, once the other flags have become choices.
fn remainder(flags: &[Flag<'_>]) -> Vec<String> {
    let mut words = gencode::for_link_time(flags);
    for flag in flags.iter().filter(|flag| stays(flag)) {
        words.extend_from_slice(flag.words);
        if flag.kind == Kind::ForHost {
            words.extend(
                flag::antidotes(&Vec::from_iter(flag.items()))
                    .iter()
                    .map(|own| format!("-Xcompiler={own}")),
            );
        }
    }
    words
}

fn refuse(flag: &Flag<'_>, source: &str, fix: &str) -> Finding {
    Finding::fault(
        Code::BadValue,
        format!(
            "\"{}\" in {source} cannot be passed on",
            flag.words.join(" ")
        ),
    )
    .fix(fix)
}

/// Applies the `flags` of `source` to the whole build, and to the `file`. Returns the architectures that they list.
fn apply(
    flags: &[Flag<'_>],
    source: &str,
    spec: &mut Spec,
    file: &mut FileSpec,
) -> Result<Option<Setting>> {
    let mut architectures = Vec::new();
    for flag in flags {
        let unknown_value = || {
            refuse(
                flag,
                source,
                "give it one of the values that `nvcc --help` lists",
            )
        };
        match (flag.kind, &*flag.value) {
            (Kind::Keep, _) => spec.asks_to_keep = true,
            (Kind::KeepFolder, _) => spec.has_keep_folder = true,
            _ if stays(flag) => {}
            (Kind::HostCompiler | Kind::ListsHeaders | Kind::HeaderListFile, _) => {}
            (Kind::Relocatable, "true") | (Kind::RelocatableObject, _) => spec.separate = true,
            (Kind::Relocatable, "false") => spec.separate = false,
            (Kind::Stream, "per-thread") => file.per_thread_stream = Some(true),
            (Kind::Stream, "legacy" | "null") => file.per_thread_stream = Some(false),
            (Kind::Cudart, "static") => spec.cudart = Some(Cudart::Static),
            (Kind::Cudart, "shared") => spec.cudart = Some(Cudart::Shared),
            (Kind::Cudart, "none") => spec.cudart = Some(Cudart::None),
            (Kind::Standard, standard) if !standard.is_empty() => {
                file.standard = Some(standard.to_owned())
            }
            (
                Kind::VirtualArchitecture
                | Kind::RealArchitectures
                | Kind::Gencode
                | Kind::AmdArchitecture,
                _,
            ) => {
                architectures
                    .extend(gencode::items(flag, flags, spec.output).ok_or_else(unknown_value)?);
            }
            (Kind::Makes(output), _) if output == spec.output => {}
            (Kind::Makes(output), _) => {
                return Err(refuse(
                    flag,
                    source,
                    &format!("call .output(Output::{output:?})"),
                ));
            }
            (Kind::Ours, _) => {
                let fix = "leave it out: .output() chooses what is made, and .separate_compilation(true) links device code";
                return Err(refuse(flag, source, fix));
            }
            _ => return Err(unknown_value()),
        }
    }
    Ok((!architectures.is_empty())
        .then(|| Setting::new(source.to_owned(), &architectures.join(" "))))
}

/// Puts an options file's contents in its place, if it has flags that cannot stay as they are.
fn with_files_opened(context: &Context, words: &[String]) -> Vec<String> {
    let mut opened = Vec::new();
    for flag in flag::parse(words) {
        let paths = flag
            .value
            .split(',')
            .filter(|_| flag.kind == Kind::OptionsFile)
            .map(|own| context.machine.path(own));
        let paths: Vec<_> = paths.collect();
        let texts: Result<Vec<_>, _> = paths.iter().map(|path| files::read_text(path)).collect();
        let inner = text::words(&texts.unwrap_or_default().join("\n"));
        if remainder(&flag::parse(&inner)) == inner {
            opened.extend_from_slice(flag.words);
        } else {
            paths
                .into_iter()
                .for_each(|path| context.journal.watch(path));
            opened.extend(inner);
        }
    }
    opened
}

fn apply_own(context: &Context, spec: &mut Spec, file: &mut FileSpec) -> Result<()> {
    let words = with_files_opened(context, &file.flags);
    let flags = flag::parse(&words);
    let listed = apply(&flags, METHOD, spec, file)?;
    file.architectures.extend(listed);
    file.flags = remainder(&flags);
    Ok(())
}

/// The spec with its raw flags turned into choices. `inherited` are nvcc's variables, if it is the compiler.
/// As with nvcc, a later flag wins.
pub(super) fn settle(
    context: &Context,
    asked: &Spec,
    inherited: Option<[Inherited; 2]>,
) -> Result<Spec> {
    let mut spec = asked.clone();
    let (mut common, mut customs) = (
        std::mem::take(&mut spec.common),
        std::mem::take(&mut spec.customs),
    );
    if let Some([in_front, _]) = &inherited {
        in_front.apply(&mut spec, &mut common)?;
        common.standard = asked.common.standard.clone().or(common.standard);
        common.per_thread_stream = asked.common.per_thread_stream.or(common.per_thread_stream);
        (spec.cudart, spec.separate) = (
            asked.cudart.or(spec.cudart),
            asked.separate || spec.separate,
        );
    }
    apply_own(context, &mut spec, &mut common)?;
    if let Some([_, behind]) = &inherited {
        behind.apply(&mut spec, &mut common)?;
    }
    for (_, file) in &mut customs {
        let is_for_all = |flag: &&Flag<'_>| {
            flag.kind == Kind::HostCompiler
                || (flag.kind == Kind::Relocatable && flag.value == "false" && spec.separate)
        };
        if let Some(flag) = flag::parse(&file.flags).iter().find(is_for_all) {
            return Err(refuse(
                flag,
                "Kernels::customize",
                "it holds for all files, so give these a compile() of their own",
            ));
        }
        apply_own(context, &mut spec, file)?;
    }
    Ok(Spec {
        common,
        customs,
        ..spec
    })
}

/// One of the variables that nvcc takes flags from.
pub(super) struct Inherited {
    pub name: &'static str,
    /// As they are spelled there, with their quotes.
    pub words: Vec<String>,
}

impl Inherited {
    pub fn read(env: &Variables) -> [Inherited; 2] {
        let words =
            |name| text::spelled_words(&env.raw(name).unwrap_or_default().to_string_lossy());
        VARIABLES.map(|name| Inherited {
            name,
            words: words(name),
        })
    }

    fn apply(&self, spec: &mut Spec, file: &mut FileSpec) -> Result<()> {
        let listed = apply(&flag::parse(&self.words), self.name, spec, file)?;
        file.inherited_architectures.extend(listed);
        Ok(())
    }

    /// The variable's new value, if it has flags that are on our own command line by now.
    pub fn remainder(&self) -> Option<(OsString, OsString)> {
        let words = remainder(&flag::parse(&self.words));
        (words != self.words).then(|| (self.name.into(), words.join(" ").into()))
    }
}
