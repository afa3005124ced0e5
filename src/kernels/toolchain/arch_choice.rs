//! Chooses the architectures: the builder, a variable, the GPUs present, or a default set.

use std::path::Path;

use super::arch::{self, Arch, Item};
use crate::base::{Code, Cpu, Finding, Result, text};
use crate::context::{Context, Variables};
use crate::discover::{Toolkit, cuda, gpu};

const VARIABLES: [&str; 3] = ["TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "CUDA_COMPUTE_CAP"];
/// With the rule that a cubin runs on later minors, these cover every desktop and server GPU since Pascal.
const COMMON: &[u32] = &[60, 70, 75, 80, 86, 90, 100, 120];
const ARM_SERVER: &[u32] = &[70, 75, 80, 86, 90, 100, 110, 120];
const TEGRA: &[u32] = &[53, 62, 72, 87, 101, 110];

pub(crate) struct Requested {
    /// Where the list was set.
    pub source: String,
    /// Each item, with its spelling.
    pub items: Vec<(String, Item)>,
}

/// The list that the builder or a variable states.
pub(crate) fn requested(env: &Variables, from_builder: &[String]) -> Result<Option<Requested>> {
    let mut stated = (!from_builder.is_empty()).then(|| ("Kernels::arch".to_owned(), from_builder.join(" ")));
    for name in VARIABLES {
        if stated.is_none() {
            let setting = env.setting(name)?.filter(|setting| !arch::split(&setting.value).is_empty());
            stated = setting.map(|setting| (setting.name, setting.value));
        }
    }
    let Some((source, list)) = stated else { return Ok(None) };
    let parse = |word: String| match arch::parse(&word, source.contains("CUDAARCHS")) {
        Some(item) => Ok((word, item)),
        None => Err(Finding::fault(Code::Architecture, format!("\"{word}\" in {source} is not a GPU architecture"))
            .why(format!("the whole value is {list:?}"))
            .fix("write items such as 8.6, 9.0a, 12.0+PTX, sm_90, Hopper or native")),
    };
    let items = arch::split(&list).into_iter().map(parse).collect::<Result<Vec<_>>>()?;
    Ok((!items.is_empty()).then_some(Requested { source, items }))
}

fn with_ptx(mut archs: Vec<Arch>) -> Vec<Arch> {
    archs.extend(archs.iter().max().map(Arch::as_ptx));
    archs
}

struct Compiler<'a> {
    context: &'a Context,
    toolkit: &'a Toolkit,
    /// Sorted. Empty if nvcc is too old to list them.
    supported: Vec<u32>,
}

impl Compiler<'_> {
    fn has(&self, number: u32) -> bool {
        self.supported.is_empty() || self.supported.contains(&number)
    }

    fn those_of(&self, numbers: &[u32]) -> Vec<Arch> {
        numbers.iter().filter(|&&number| self.has(number)).map(|&number| Arch::machine(number)).collect()
    }

    fn common(&self) -> Vec<Arch> {
        let set = match self.context.machine.target.cpu {
            _ if self.supported.is_empty() => &[60, 70, 75],
            _ if cuda::layout::is_tegra(&self.context.machine) => TEGRA,
            Cpu::Aarch64 => ARM_SERVER,
            _ => COMMON,
        };
        let known = self.those_of(set);
        with_ptx(if known.is_empty() { self.those_of(&self.supported) } else { known })
    }

    /// The GPUs present, each fitted to what nvcc can make for it, or else the default set.
    fn native(&self) -> Vec<Arch> {
        let present =
            if self.context.machine.is_native() { gpu::nvidia_capabilities(self.context) } else { Vec::new() };
        let fit = |&capability: &u32| {
            let arch = Arch::machine(*self.supported.iter().rfind(|&&number| number <= capability)?);
            Some(if arch.number / 10 == capability / 10 { arch } else { arch.as_ptx() })
        };
        let fitted: Vec<_> = present.iter().filter_map(fit).collect();
        let chosen = if fitted.is_empty() { self.common() } else { with_ptx(fitted.clone()) };
        if fitted.len() < present.len().max(1) {
            let cause = match present.iter().find(|own| fit(own).is_none()).map(|&own| arch::dotted(own)) {
                Some(old) => format!("{} cannot compile for this machine's GPU ({old})", self.toolkit.summary()),
                None => "no GPU was found".to_owned(),
            };
            let names: Vec<_> = chosen.iter().map(Arch::name).collect();
            let what = format!("{cause}; compiling for {}. TORCH_CUDA_ARCH_LIST narrows this", names.join(" "));
            self.context.journal.warn(Finding::warning(Code::Architecture, what));
        }
        chosen
    }

    fn expand(&self, item: &Item) -> Vec<Arch> {
        match item {
            Item::Exact(archs) => {
                let knows_suffix = |arch: &Arch| match arch.suffix {
                    "a" => arch.number >= 90,
                    "f" => arch.number >= 100 && (self.toolkit.version.major, self.toolkit.version.minor) >= (12, 9),
                    _ => true,
                };
                let is_known = |arch: &Arch| self.has(arch.number) && self.has(arch.through) && knows_suffix(arch);
                if archs.iter().all(is_known) { archs.clone() } else { Vec::new() }
            }
            Item::Family(members, true) => with_ptx(self.those_of(members)),
            Item::Family(members, false) => self.those_of(members),
            Item::Native => self.native(),
            Item::Common => self.common(),
            Item::All => with_ptx(self.those_of(&self.supported)),
            Item::AllMajor => {
                let mut firsts = self.supported.clone();
                firsts.dedup_by_key(|number| *number / 10);
                with_ptx(self.those_of(&firsts))
            }
        }
    }
}

pub(super) fn choose(context: &Context, toolkit: &Toolkit, nvcc: &Path, from_builder: &[String]) -> Result<Vec<Arch>> {
    let listed = context.tools.ask(nvcc, &["--list-gpu-code"]).unwrap_or_default();
    let mut supported: Vec<u32> =
        listed.split_whitespace().filter_map(|name| name.strip_prefix("sm_")?.parse().ok()).collect();
    supported.sort();
    let compiler = Compiler { context, toolkit, supported };
    let native = || Requested { source: "the GPUs present".into(), items: vec![("native".into(), Item::Native)] };
    let Requested { source, items } = requested(&context.env, from_builder)?.unwrap_or_else(native);
    let mut chosen = Vec::new();
    for (word, item) in items {
        let archs = compiler.expand(&item);
        if archs.is_empty() {
            let has: Vec<_> = compiler.supported.iter().map(|&number| arch::dotted(number)).collect();
            let release = text::release(&toolkit.version);
            let lowest = has.first().map_or("unknown", String::as_str);
            let what = format!("nvcc {release} cannot compile for \"{word}\" in {source}");
            return Err(Finding::fault(Code::Architecture, what)
                .why(format!("its lowest target is {lowest}, and it has {}", has.join(" ")))
                .fix(format!("take \"{word}\" out of {source}, or use a toolkit that has it")));
        }
        chosen.extend(archs);
    }
    chosen.sort_by_key(|arch| (arch.is_ptx, arch.clone()));
    chosen.dedup_by_key(|arch| arch.name());
    let names: Vec<_> = chosen.iter().map(Arch::name).collect();
    context.journal.note(format!("kernels: architectures from {source}: {names:?}"));
    Ok(chosen)
}
