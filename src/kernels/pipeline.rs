//! The steps from a spec to a plan: find the sources and the compiler, compile, and make the
//! product.

use std::path::PathBuf;

use cuda_link_compile::arch::GpuCode;
use cuda_link_compile::input_list;
use cuda_link_core::base::{Code, Faults, Finding, Result};
use cuda_link_core::check;
use cuda_link_core::context::Context;
use cuda_link_core::discover::{Backend, Libtorch, torch};
use cuda_link_core::link::{Request, skipped, torch_sys};
use cuda_link_core::plan::{Directive, Plan, Record};

use super::batch::Limits;
use super::groups::Groups;
use super::output_name::{self, Caller};
use super::products::{embed, library, needs};
use super::spec::{Output, Spec};
use super::toolchain::{Toolchain, architectures};
use super::{objects, runtime, sources};

#[derive(Clone, Debug, Default)]
pub(crate) struct Built {
    /// The static library, or the files to embed.
    pub files: Vec<PathBuf>,
    pub architectures: Vec<String>,
}

pub(crate) fn build(
    context: &Context,
    spec: &Spec,
    name: &str,
    caller: Caller,
) -> Result<(Built, Plan), Faults> {
    let name = checked_name(name)?;
    let reserved = output_name::reserve(name, spec, caller)?;
    let dir = context
        .machine
        .work_dir()?
        .join("kernels")
        .join(&reserved.folder);
    build_named(context, spec, name, dir).inspect(|_| reserved.keep())
}

fn build_named(
    context: &Context,
    spec: &Spec,
    name: &str,
    dir: PathBuf,
) -> Result<(Built, Plan), Faults> {
    let Context {
        env,
        machine,
        journal,
        ..
    } = context;
    let named = sources::named(machine, journal, spec)?;
    let sources = sources::collect(machine, journal, spec, &named)?;
    let embedding = embed::Embedding {
        out_dir: machine.out_dir()?,
        work_dir: &dir,
        name,
        output: spec.output,
    };
    let mut plan = Plan::default();
    let limits = Limits::read(env, spec)?;
    if let Some(skip) = env.skip() {
        plan.append(skipped::plan(skip));
        if spec.output != Output::Library {
            embedding.add_to(&mut plan, &sources, &[])?;
        }
        return Ok(finish(Built::default(), plan, spec, name, &sources));
    }

    check::libtorch::supported_target(&machine.target)?;
    let torch = spec
        .torch
        .then(|| checked_libtorch(context, spec))
        .transpose()?;
    let libtorch = torch.as_ref().map(|(_, libtorch)| libtorch);
    let (toolchain, spec) = &Toolchain::find(context, spec, &sources, libtorch)?;
    let groups = Groups::new(context, spec, toolchain, libtorch, &sources)?;
    plan.record = toolchain_record(toolchain, libtorch);
    plan.record.set("kernels.quick", groups.union.is_quick);
    plan.record
        .set_path("kernels.package", &machine.package_dir);
    plan.record
        .set_path("kernels.inputs", &dir.join(input_list::FILE_NAME));
    plan.record.set("kernels.globs", &spec.globs);
    plan.record.set_paths("kernels.named", &named);
    super::editor::write_commands(context, toolchain, &groups, name);
    if groups.union.keeps_intermediates {
        let what = format!("nvcc keeps its intermediate files under {}", dir.display());
        journal.warn(
            Finding::warning(Code::CompilerWarning, what).fix("add --keep-dir for another folder"),
        );
    }

    let objects = objects::make(context, toolchain, &groups, limits, &dir)?;

    let files = if spec.output == Output::Library {
        let mut members: Vec<_> = objects.into_iter().map(|unit| unit.object).collect();
        if let Toolchain::Nvcc(nvcc) = toolchain {
            plan.expected = needs::libraries(&nvcc.toolkit, &members);
            if spec.separate {
                members.push(library::device_link(
                    context,
                    nvcc,
                    &groups.union,
                    &dir,
                    &members,
                )?);
            }
        }
        let archive = library::archive(context, &dir, name, &members)?;
        plan.search(&dir);
        // Nothing refers to the objects of operators that register themselves.
        plan.library(format!(
            "static{}={name}",
            if spec.torch { ":+whole-archive" } else { "" }
        ));
        plan.append(runtime::plan(context, spec, toolchain, torch)?);
        vec![archive]
    } else {
        embedding.add_to(&mut plan, &sources, &objects)?
    };
    Ok(finish(
        Built {
            files,
            architectures: groups.union.architectures.names(),
        },
        plan,
        spec,
        name,
        &sources,
    ))
}

/// What [`build`] would compile for, apart from the files that have a list of their own.
pub(crate) fn architectures(
    context: &Context,
    spec: &Spec,
) -> Result<(Vec<GpuCode>, Plan), Faults> {
    let Context {
        env,
        machine,
        journal,
        ..
    } = context;
    if let Some(skip) = env.skip() {
        return Ok((
            architectures::without_compiler(env, &spec.common)?,
            skipped::plan(skip),
        ));
    }
    check::libtorch::supported_target(&machine.target)?;
    // The sources and libtorch have a say in which compiler is used.
    let sources =
        sources::without_excluded(machine, spec, &sources::named(machine, journal, spec)?)?;
    let libtorch = spec
        .torch
        .then(|| checked_libtorch(context, spec))
        .transpose()?
        .map(|(_, libtorch)| libtorch);
    let (toolchain, spec) = Toolchain::find(context, spec, &sources, libtorch.as_ref())?;
    let chosen = toolchain.architectures(context, &spec, &spec.common)?;
    let mut record = toolchain_record(&toolchain, libtorch.as_ref());
    record.set("kernels.architectures", chosen.names());
    Ok((
        chosen.list,
        Plan {
            record,
            ..Plan::default()
        },
    ))
}

/// `k` for `k` and for `libk.a`.
fn checked_name(name: &str) -> Result<&str> {
    let name = name
        .strip_prefix("lib")
        .and_then(|rest| rest.strip_suffix(".a"))
        .unwrap_or(name);
    let is_plain = name
        .bytes()
        .all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c));
    if name.is_empty() || name.starts_with('-') || !is_plain {
        return Err(Finding::fault(
            Code::BadValue,
            format!("{name:?} was given to Kernels::compile as a name"),
        )
        .fix("use letters, digits, `_` and `-`"));
    }
    Ok(name)
}

/// The libtorch to compile against, once it has passed the same checks as in `configure()`.
fn checked_libtorch(context: &Context, spec: &Spec) -> Result<runtime::Torch, Faults> {
    let Context {
        machine, journal, ..
    } = context;
    let request = Request::new(context, &spec.choices);
    let found = torch::search::require(context, request.package.torch_sys);
    let libtorch = found.map_err(|fault| Faults::after(&request.faults, fault))?;
    let mut findings = [request.faults.clone(), request.check(context, &libtorch)].concat();
    findings.extend(torch_sys::track(context, &request.package, &libtorch));
    if !matches!(libtorch.backend, Backend::Cuda | Backend::Hip) {
        findings.push(check::libtorch::cpu_build(
            machine,
            &libtorch,
            &torch::search::installed(context),
        ));
    }
    journal.fail_on_errors(findings)?;
    Ok((request, libtorch))
}

fn toolchain_record(toolchain: &Toolchain, libtorch: Option<&Libtorch>) -> Record {
    let mut record = libtorch.map(Libtorch::record).unwrap_or_default();
    record.set_path("kernels.compiler", &toolchain.compiler().program);
    if let Toolchain::Nvcc(nvcc) = toolchain {
        record.append(nvcc.toolkit.record());
        record.set_path("kernels.host-compiler", &nvcc.host.path);
    }
    record
}

/// Tells the crate, and the record, what was built.
fn finish(
    built: Built,
    mut plan: Plan,
    spec: &Spec,
    name: &str,
    sources: &[PathBuf],
) -> (Built, Plan) {
    plan.directives.push(Directive::Env(
        "CUDA_LINK_ARCHS",
        built.architectures.join(" "),
    ));
    plan.record.set("kernels.name", name);
    plan.record.set("kernels.output", spec.output.name());
    plan.record
        .set("kernels.architectures", &built.architectures);
    plan.record.set_paths("kernels.sources", sources);
    plan.record.set_paths("kernels.files", &built.files);
    (built, plan)
}
