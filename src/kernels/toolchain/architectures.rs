//! The architectures that one group of sources is compiled for.

use cuda_link_compile::arch::{self, Arch, Chosen, Entry, GpuCode, Item, Selector, Stated};
use cuda_link_core::base::{Code, Finding, Result};
use cuda_link_core::context::{Context, Setting, Variables};
use cuda_link_core::discover::Toolkit;

use super::raw_flags;
use crate::kernels::spec::{FileSpec, Output, Spec};

#[derive(Clone, Default)]
pub(crate) struct Architectures {
    /// Machine code from the lowest, then PTX.
    pub list: Vec<GpuCode>,
    /// The methods or variables that stated it, if any did.
    pub stated_in: Option<String>,
}

impl Architectures {
    pub fn new(mut list: Vec<GpuCode>, stated_in: Option<String>) -> Architectures {
        list.sort_by_key(|code| (code.is_ptx(), code.clone()));
        list.dedup_by_key(|code| code.name());
        Architectures { list, stated_in }
    }

    pub fn names(&self) -> Vec<String> {
        self.list.iter().map(GpuCode::name).collect()
    }
}

fn nvidia(archs: impl IntoIterator<Item = Arch>) -> Vec<GpuCode> {
    archs.into_iter().map(GpuCode::Nvidia).collect()
}

fn in_builder(file: &FileSpec) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for list in &file.architectures {
        entries.extend(Entry::parse_mixed_list(list)?);
    }
    Ok(entries)
}

/// The NVIDIA architectures that the builder or a variable states.
pub(super) fn stated(env: &Variables, file: &FileSpec) -> Result<Stated> {
    let entries = in_builder(file)?;
    // nvcc itself would add a flag's list to a variable's, so there the user is told what is lost.
    let mut stated = if entries
        .iter()
        .all(|entry| entry.source == raw_flags::METHOD)
    {
        Stated::with_variables(env, entries)?
    } else {
        Stated {
            entries,
            overruled: Vec::new(),
        }
    };
    for list in &file.inherited_architectures {
        stated.entries.extend(Entry::parse_list(list)?);
    }
    Ok(stated)
}

/// Chooses for nvcc, and warns if the result may not be what the user meant.
pub(super) fn choose(
    context: &Context,
    toolkit: &Toolkit,
    spec: &Spec,
    file: &FileSpec,
) -> Result<Architectures> {
    let selector = Selector::new(context, toolkit)?;
    let stated = stated(&context.env, file)?;
    let Chosen {
        archs: asked,
        shortfall,
        gpus,
    } = selector.choose(&stated.entries)?;
    if spec.requires_architectures
        && let Some(cause) = &shortfall
    {
        return Err(unstated(context, cause, "TORCH_CUDA_ARCH_LIST", "8.6"));
    }
    let made = held_by(spec.output, &asked)?;
    gpus.require_run(
        &made,
        &toolkit.version,
        &context.machine.host,
        "TORCH_CUDA_ARCH_LIST",
    )?;
    let chosen = Architectures::new(nvidia(made.clone()), stated.sources());
    let source = chosen.stated_in.as_deref().unwrap_or("the GPUs present");
    context.journal.note(format!(
        "kernels: architectures from {source}: {:?}",
        chosen.names()
    ));

    let is_narrowed =
        spec.output == Output::Ptx && !covers(&made, &asked) && in_builder(file)?.is_empty();
    let cause = if let Some(cause) = shortfall {
        cause
    } else if let Some(list) = stated
        .overruled
        .iter()
        .find(|list| !covers_list(&made, list))
    {
        format!("{list}, but {source} comes first")
    } else if is_narrowed {
        format!("there are several architectures in {source}")
    } else {
        return Ok(chosen);
    };
    context.journal.warn(warning(&cause, &chosen, is_narrowed));
    Ok(chosen)
}

fn covers(made: &[Arch], asked: &[Arch]) -> bool {
    asked.iter().all(|wanted| {
        made.iter()
            .any(|arch| [wanted.through, wanted.number].contains(&arch.number))
    })
}

/// Only the items that name an exact architecture count.
fn covers_list(made: &[Arch], list: &Setting) -> bool {
    Entry::parse_list(list)
        .unwrap_or_default()
        .iter()
        .all(|entry| match &entry.item {
            Item::Exact(archs) => covers(made, archs),
            _ => true,
        })
}

/// `is_narrowed` says that PTX holds only the lowest of several.
fn warning(cause: &str, chosen: &Architectures, is_narrowed: bool) -> Finding {
    let mut what = format!("{cause}; compiling for {}", chosen.names().join(" "));
    if is_narrowed {
        let number = chosen.list.first().map_or(0, GpuCode::number);
        return Finding::warning(Code::Architecture, what)
            .why(format!("PTX holds only the lowest, so code that needs __CUDA_ARCH__ > {number}0 is left out"))
            .fix("set TORCH_CUDA_ARCH_LIST to the one that you need, or ask for Output::Fatbin, which holds several");
    }
    let first = chosen.list.first().map(GpuCode::number);
    let has_several = chosen.list.iter().any(|code| Some(code.number()) != first);
    if chosen.stated_in.is_none() && has_several {
        what += ". TORCH_CUDA_ARCH_LIST narrows this";
    }
    Finding::warning(Code::Architecture, what)
}

/// The fault that `require_arch` asks for.
pub(super) fn unstated(context: &Context, cause: &str, variable: &str, example: &str) -> Finding {
    let command = context.machine.host.set_command(variable, example);
    Finding::fault(
        Code::Architecture,
        format!("{cause}, and this crate does not guess what to compile for"),
    )
    .why("its build script calls require_arch(true)")
    .fix(format!(
        "name the GPUs that it will run on, as in: {command}"
    ))
}

/// Those of the architectures that this kind of output can hold.
fn held_by(output: Output, asked: &[Arch]) -> Result<Vec<Arch>> {
    let held = match output {
        Output::Ptx => Vec::from_iter(asked.iter().map(Arch::as_ptx).min()),
        Output::Cubin => asked.iter().filter(|arch| !arch.is_ptx).cloned().collect(),
        Output::Library | Output::Fatbin => asked.to_vec(),
    };
    if held.is_empty() {
        let what = "cubins were asked for, but the architecture list has only PTX";
        return Err(Finding::fault(Code::Architecture, what).fix("list one such as 9.0"));
    }
    Ok(held)
}

/// What the toolkit's nvcc can make machine code for.
pub(crate) fn supported(context: &Context, toolkit: &Toolkit) -> Result<Vec<GpuCode>> {
    let numbers = Selector::new(context, toolkit)?.supported;
    if numbers.is_empty() {
        let what = format!("{} lists no architectures", toolkit.summary());
        return Err(Finding::fault(Code::ToolkitNotFound, what)
            .fix("set CUDA_HOME to a toolkit that has nvcc, 11.1 or later"));
    }
    Ok(nvidia(numbers.into_iter().map(Arch::machine_code)))
}

pub(crate) fn default_set() -> Vec<GpuCode> {
    nvidia(arch::default_set())
}

/// As much of [`choose`] as can be told without nvcc or a GPU.
pub(crate) fn without_compiler(env: &Variables, file: &FileSpec) -> Result<Vec<GpuCode>> {
    let mut list = Vec::new();
    for entry in stated(env, file)?.entries {
        list.extend(match entry.item {
            Item::Exact(archs) => nvidia(archs),
            Item::Family { members, .. } => nvidia(members.iter().copied().map(Arch::machine_code)),
            _ => default_set(),
        });
    }
    Ok(Architectures::new(if list.is_empty() { default_set() } else { list }, None).list)
}
