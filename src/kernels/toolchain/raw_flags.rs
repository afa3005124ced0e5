//! Reads the raw flags that change what is built. Each acts as its method of `Kernels` does, or is
//! refused with the name of that method.

use std::ffi::OsString;

use cuda_link_compile::arch::gencode;
use cuda_link_compile::engine::flags::{self, Flag, Kind};
use cuda_link_compile::nvcc::FlagVariable;
use cuda_link_core::base::{Code, Finding, Result, files, text};
use cuda_link_core::context::{Context, Setting};

use crate::kernels::spec::{Cudart, FileSpec, Output, Spec};

/// What messages call the builder's own flags.
pub(super) const METHOD: &str = "Kernels::flag";

/// Whether the compiler gets the flag as it stands. Any other becomes a choice in the spec.
fn is_passed_on(flag: &Flag) -> bool {
    match flag.kind {
        Kind::Action(_) | Kind::Archive | Kind::OtherPhase | Kind::Output | Kind::OutputDir => {
            false
        }
        Kind::Depfile | Kind::UserDepfile | Kind::DepfilePath | Kind::HostCompiler => false,
        Kind::Relocatable | Kind::RelocatableObject | Kind::Cudart | Kind::Stream => false,
        // Only hipcc takes a GNU dialect, and `Kernels::std` has no way to ask for one.
        Kind::Standard => flag.value().starts_with("gnu"),
        _ => !gencode::is_architecture(flag),
    }
}

/// The words that the compiler gets, once the other flags have become choices.
fn remainder(flags: &[Flag]) -> Vec<String> {
    let mut words = gencode::for_link_time(flags);
    for flag in flags.iter().filter(|flag| is_passed_on(flag)) {
        words.extend_from_slice(&flag.words);
        if flag.kind == Kind::ForHost {
            let overrides = host_overrides(&Vec::from_iter(flag.items()));
            words.extend(overrides.iter().map(|word| format!("-Xcompiler={word}")));
        }
    }
    words
}

/// The host flags that undo those which packagers set for C++. rustc's linker cannot read gcc's
/// LTO objects, nor put PIE code into a cdylib.
pub(super) fn host_overrides(host_flags: &[impl AsRef<str>]) -> Vec<&'static str> {
    let has = |prefix: &str| {
        host_flags
            .iter()
            .any(|flag| flag.as_ref().starts_with(prefix))
    };
    let mut overrides = Vec::new();
    if has("-flto") {
        overrides.push("-fno-lto");
    }
    if ["-fPIE", "-fpie", "-fno-pi", "-fno-PI"]
        .into_iter()
        .any(has)
    {
        overrides.push("-fPIC");
    }
    overrides
}

fn refuse(flag: &Flag, source: &str, fix: &str) -> Finding {
    Finding::fault(
        Code::BadValue,
        format!("\"{}\" in {source} cannot be passed on", flag.text()),
    )
    .fix(fix)
}

/// Applies the `flags` of `source` to the spec and to one file's options. Returns the architectures
/// that they list.
fn apply(
    flags: &[Flag],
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
        let require_output = |output: Output| {
            if output == spec.output {
                return Ok(());
            }
            Err(refuse(
                flag,
                source,
                &format!("call .output(Output::{output:?})"),
            ))
        };
        match (flag.kind, flag.value()) {
            (Kind::Keep, _) => spec.asks_to_keep = true,
            (Kind::KeepDir, _) => spec.has_keep_folder = true,
            _ if is_passed_on(flag) => {}
            (Kind::HostCompiler | Kind::Depfile | Kind::UserDepfile | Kind::DepfilePath, _) => {}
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
            _ if gencode::is_architecture(flag) => {
                architectures.extend(
                    gencode::items(
                        flag,
                        flags,
                        matches!(spec.output, Output::Library | Output::Fatbin),
                    )
                    .ok_or_else(unknown_value)?,
                );
            }
            (Kind::Action(action), _) => require_output(Output::made_by(action))?,
            (Kind::Archive, _) => require_output(Output::Library)?,
            (Kind::OtherPhase | Kind::Output | Kind::OutputDir, _) => {
                let fix = "leave it out: .output() chooses what is made, and .separate_compilation(true) links device code";
                return Err(refuse(flag, source, fix));
            }
            _ => return Err(unknown_value()),
        }
    }
    if architectures.is_empty() {
        return Ok(None);
    }
    Ok(Some(Setting::new(
        source.to_owned(),
        &architectures.join(" "),
    )))
}

/// Puts an options file's contents in its place, if it has flags that cannot be passed on.
fn inline_options_files(context: &Context, words: &[String]) -> Vec<String> {
    let mut inlined = Vec::new();
    for flag in flags::parse(words) {
        if flag.kind != Kind::OptionsFile {
            inlined.extend(flag.words);
            continue;
        }
        let paths = Vec::from_iter(
            flag.value()
                .split(',')
                .map(|path| context.machine.path(path)),
        );
        let texts: Result<Vec<_>, _> = paths.iter().map(|path| files::read_text(path)).collect();
        let contents = text::words(&texts.unwrap_or_default().join("\n"));
        if remainder(&flags::parse(&contents)) == contents {
            inlined.extend(flag.words);
            continue;
        }
        for path in paths {
            context.journal.watch(path);
        }
        inlined.extend(contents);
    }
    inlined
}

fn apply_builder_flags(context: &Context, spec: &mut Spec, file: &mut FileSpec) -> Result<()> {
    let flags = flags::parse(&inline_options_files(context, &file.flags));
    let listed = apply(&flags, METHOD, spec, file)?;
    file.architectures.extend(listed);
    file.flags = remainder(&flags);
    Ok(())
}

fn apply_variable(variable: &FlagVariable, spec: &mut Spec, file: &mut FileSpec) -> Result<()> {
    let listed = apply(&flags::parse(&variable.words), variable.name, spec, file)?;
    file.inherited_architectures.extend(listed);
    Ok(())
}

/// The spec with its raw flags turned into choices. As with nvcc, a later flag wins. `variables`
/// are nvcc's, if it is the compiler.
pub(super) fn resolve(
    context: &Context,
    asked: &Spec,
    variables: Option<[FlagVariable; 2]>,
) -> Result<Spec> {
    let mut spec = asked.clone();
    let mut common = std::mem::take(&mut spec.common);
    let mut customs = std::mem::take(&mut spec.customs);
    if let Some([prepended, _]) = &variables {
        apply_variable(prepended, &mut spec, &mut common)?;
        // The builder's methods come after this variable, and so win.
        common.standard = asked.common.standard.clone().or(common.standard);
        common.per_thread_stream = asked.common.per_thread_stream.or(common.per_thread_stream);
        spec.cudart = asked.cudart.or(spec.cudart);
        spec.separate |= asked.separate;
    }
    apply_builder_flags(context, &mut spec, &mut common)?;
    if let Some([_, appended]) = &variables {
        apply_variable(appended, &mut spec, &mut common)?;
    }
    for (_, file) in &mut customs {
        for flag in flags::parse(&file.flags) {
            let ends_separation =
                spec.separate && flag.kind == Kind::Relocatable && flag.value() == "false";
            if flag.kind == Kind::HostCompiler || ends_separation {
                let fix = "it holds for all files, so give these a compile() of their own";
                return Err(refuse(&flag, "Kernels::customize", fix));
            }
        }
        apply_builder_flags(context, &mut spec, file)?;
    }
    Ok(Spec {
        common,
        customs,
        ..spec
    })
}

/// The variable's new value, if some of its flags are now on our own command line.
pub(super) fn new_value(variable: &FlagVariable) -> Option<(OsString, OsString)> {
    let words = remainder(&flags::parse(&variable.words));
    (words != variable.words).then(|| (variable.name.into(), words.join(" ").into()))
}
