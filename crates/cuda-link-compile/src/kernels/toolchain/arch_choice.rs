//! Chooses the architectures: the builder, a variable, the GPUs present, or a default set.

use cuda_link_core::base::{Code, Cpu, Finding, Result, text};
use cuda_link_core::context::{Context, Setting, Variables};
use cuda_link_core::discover::{Toolkit, cuda, gpu};

use super::arch::{self, Arch, Item};
use super::arch_list::{self, Entry, Stated};
use super::architecture::{Architectures, GpuCode};
use super::nvcc;
use crate::kernels::spec::{FileSpec, Output, Spec};

/// With the rule that a cubin runs on later minors, these cover every desktop and server GPU since Pascal.
const COMMON: &[u32] = &[60, 70, 75, 80, 86, 90, 100, 120];
const ARM_SERVER: &[u32] = &[70, 75, 80, 86, 90, 100, 110, 120];
const TEGRA: &[u32] = &[53, 62, 72, 87, 101, 110];
/// Below this, crates such as candle leave kernels out in silence.
const FIRST_WITH_BF16: u32 = 80;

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

impl<'a> Compiler<'a> {
    fn new(context: &'a Context, toolkit: &'a Toolkit) -> Result<Compiler<'a>> {
        let can_list = (toolkit.version.major, toolkit.version.minor) >= (11, 1);
        let listed = match &toolkit.nvcc {
            Some(program) if can_list => nvcc::ask(&context.tools, program, "--list-gpu-code")?,
            _ => String::new(),
        };
        let mut supported: Vec<u32> = listed
            .split_whitespace()
            .filter_map(|name| name.strip_prefix("sm_")?.parse().ok())
            .collect();
        supported.sort();
        Ok(Compiler {
            context,
            toolkit,
            supported,
        })
    }

    fn has(&self, number: u32) -> bool {
        self.supported.is_empty() || self.supported.contains(&number)
    }

    fn those_of(&self, numbers: &[u32]) -> Vec<Arch> {
        numbers
            .iter()
            .filter(|&&number| self.has(number))
            .map(|&number| Arch::machine(number))
            .collect()
    }

    fn common(&self) -> Vec<Arch> {
        let set = match self.context.machine.target.cpu {
            _ if self.supported.is_empty() => &[60, 70, 75],
            _ if cuda::layout::is_tegra(&self.context.machine) => TEGRA,
            Cpu::Aarch64 => ARM_SERVER,
            _ => COMMON,
        };
        let known = self.those_of(set);
        with_ptx(if known.is_empty() {
            self.those_of(&self.supported)
        } else {
            known
        })
    }

    /// The GPUs present, each fitted to what nvcc can make for it, or else the default set.
    /// Also says why, if that is not what this machine has.
    fn native(&self) -> (Vec<Arch>, Option<String>) {
        let probed = if self.context.machine.is_native() {
            gpu::nvidia_capabilities(self.context)
        } else {
            Ok(Vec::new())
        };
        let present = probed.as_deref().unwrap_or_default();
        let fit = |&capability: &u32| {
            let arch = Arch::machine(
                *self
                    .supported
                    .iter()
                    .rfind(|&&number| number <= capability)?,
            );
            Some(if arch.number / 10 == capability / 10 {
                arch
            } else {
                arch.as_ptx()
            })
        };
        let fitted: Vec<_> = present.iter().filter_map(fit).collect();
        let shortfall = match present
            .iter()
            .find(|own| fit(own).is_none())
            .map(|&own| arch::dotted(own))
        {
            Some(old) => Some(format!(
                "{} cannot compile for this machine's GPU ({old})",
                self.toolkit.summary()
            )),
            None if present.is_empty() => Some(
                probed
                    .as_ref()
                    .err()
                    .map_or("no GPU was found".to_owned(), |reason| {
                        format!("no GPU was found ({reason})")
                    }),
            ),
            None => None,
        };
        (
            if fitted.is_empty() {
                self.common()
            } else {
                with_ptx(fitted)
            },
            shortfall,
        )
    }

    /// What is stated, or else [`Compiler::native`].
    fn asked(&self, stated: &Stated) -> Result<(Vec<Arch>, Option<String>)> {
        let (native, listed): (Vec<_>, Vec<_>) = stated
            .entries
            .iter()
            .partition(|entry| entry.item == Item::Native);
        let (mut asked, shortfall) = if listed.is_empty() || !native.is_empty() {
            self.native()
        } else {
            (Vec::new(), None)
        };
        for entry in listed {
            let archs = self.expand(&entry.item);
            asked.extend(
                Some(archs)
                    .filter(|archs| !archs.is_empty())
                    .ok_or_else(|| self.lacks(entry))?,
            );
        }
        Ok((asked, shortfall))
    }

    fn lacks(
        &self,
        Entry {
            source, spelling, ..
        }: &Entry,
    ) -> Finding {
        let has: Vec<_> = self
            .supported
            .iter()
            .map(|&number| arch::dotted(number))
            .collect();
        let (release, lowest) = (
            text::release(&self.toolkit.version),
            has.first().map_or("unknown", String::as_str),
        );
        let suffixes = if spelling.contains(['a', 'f']) {
            "; `a` forms start at 9.0, and `f` forms at 10.0"
        } else {
            ""
        };
        Finding::fault(
            Code::Architecture,
            format!("nvcc {release} cannot compile for \"{spelling}\" in {source}"),
        )
        .why(format!(
            "its lowest target is {lowest}, and it has {}{suffixes}",
            has.join(" ")
        ))
        .fix(format!(
            "take \"{spelling}\" out of {source}, or use a toolkit that has it"
        ))
    }

    fn expand(&self, item: &Item) -> Vec<Arch> {
        match item {
            Item::Exact(archs) => {
                let knows_suffix = |arch: &Arch| match arch.suffix {
                    "a" => arch.number >= 90,
                    "f" => {
                        arch.number >= 100
                            && (self.toolkit.version.major, self.toolkit.version.minor) >= (12, 9)
                    }
                    _ => true,
                };
                let is_known = |arch: &Arch| {
                    self.has(arch.number) && self.has(arch.through) && knows_suffix(arch)
                };
                if archs.iter().all(is_known) {
                    archs.clone()
                } else {
                    Vec::new()
                }
            }
            Item::Family(members, true) => with_ptx(self.those_of(members)),
            Item::Family(members, false) => self.those_of(members),
            Item::Native => self.native().0,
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

pub(super) fn choose(
    context: &Context,
    toolkit: &Toolkit,
    spec: &Spec,
    file: &FileSpec,
) -> Result<Architectures> {
    let (compiler, stated) = (
        Compiler::new(context, toolkit)?,
        Stated::read(&context.env, file)?,
    );
    let (asked, shortfall) = compiler.asked(&stated)?;
    if let Some(cause) = shortfall.as_ref().filter(|_| spec.requires_architectures) {
        return Err(unstated(context, cause, "TORCH_CUDA_ARCH_LIST", "8.6"));
    }
    let made = held_by(spec.output, &asked)?;
    let chosen = Architectures::new(
        made.iter().cloned().map(GpuCode::Nvidia).collect(),
        stated.sources(),
    );
    let source = chosen.stated_in.as_deref().unwrap_or("the GPUs present");
    context.journal.note(format!(
        "kernels: architectures from {source}: {:?}",
        chosen.names()
    ));

    let is_unmet = |archs: &[Arch]| {
        archs.iter().any(|arch| {
            made.iter()
                .all(|own| own.number != arch.through && own.number != arch.number)
        })
    };
    let is_narrowed = spec.output == Output::Ptx && is_unmet(&asked) && !stated.is_from_builder;
    let overruled = stated.overruled.iter().find(|list| {
        let entries = arch_list::entries(list, |_| true).unwrap_or_default();
        entries
            .iter()
            .any(|entry| matches!(&entry.item, Item::Exact(archs) if is_unmet(archs)))
    });
    let cause = match (shortfall, overruled) {
        (Some(cause), _) => cause,
        (None, Some(list)) => format!("{list}, but {source} comes first"),
        (None, None) if is_narrowed => format!("there are several architectures in {source}"),
        (None, None) => return Ok(chosen),
    };
    context.journal.warn(surprise(&cause, &chosen, is_narrowed));
    Ok(chosen)
}

/// The list for other build tools. Many of those take only one architecture, so the default is one too.
pub fn for_other_tools(
    context: &Context,
    toolkit: &Toolkit,
    list: Option<&Setting>,
) -> Result<Vec<Arch>> {
    let compiler = Compiler::new(context, toolkit)?;
    let entries = list
        .map(|list| arch_list::entries(list, |_| true))
        .transpose()?
        .unwrap_or_default();
    let (mut asked, shortfall) = compiler.asked(&Stated {
        entries,
        ..Stated::default()
    })?;
    let Some(cause) = shortfall else {
        return Ok(asked);
    };
    if asked == compiler.common() {
        asked.retain(|arch| !arch.is_ptx);
        let one = asked
            .iter()
            .find(|arch| arch.number >= FIRST_WITH_BF16)
            .or(asked.last());
        asked = with_ptx(Vec::from_iter(one.cloned()));
    }
    let names = Vec::from_iter(asked.iter().map(Arch::name)).join(" ");
    let example = context.machine.host.set_command("CUDA_COMPUTE_CAP", 86);
    let warning = Finding::warning(
        Code::Architecture,
        format!("{cause}; other build tools will compile for {names}"),
    );
    context.journal.warn(warning.fix(format!(
        "name the GPU that the program will run on, as in: {example}"
    )));
    Ok(asked)
}

/// The warning for a result that the user may not have meant.
fn surprise(cause: &str, chosen: &Architectures, is_narrowed: bool) -> Finding {
    let names = chosen.names().join(" ");
    let warning = |advice| {
        Finding::warning(
            Code::Architecture,
            format!("{cause}; compiling for {names}{advice}"),
        )
    };
    if is_narrowed {
        let number = chosen.list.first().map_or(0, GpuCode::number);
        warning("")
            .why(format!("PTX holds only the lowest, so code that needs __CUDA_ARCH__ > {number}0 is left out"))
            .fix("set TORCH_CUDA_ARCH_LIST to the one that you need, or ask for Output::Fatbin, which holds several")
    } else {
        warning(if chosen.stated_in.is_some() {
            ""
        } else {
            ". TORCH_CUDA_ARCH_LIST narrows this"
        })
    }
}

/// The fault that `require_arch` asks for.
pub(super) fn unstated(context: &Context, cause: &str, variable: &str, example: &str) -> Finding {
    Finding::fault(
        Code::Architecture,
        format!("{cause}, and this crate does not guess what to compile for"),
    )
    .why("its build script calls require_arch(true)")
    .fix(format!(
        "name the GPUs that it will run on, as in: {}",
        context.machine.host.set_command(variable, example)
    ))
}

/// Those of the architectures that this kind of output can hold.
fn held_by(output: Output, asked: &[Arch]) -> Result<Vec<Arch>> {
    let held: Vec<_> = match output {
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

fn machine_code(numbers: &[u32]) -> Vec<GpuCode> {
    numbers
        .iter()
        .map(|&number| GpuCode::Nvidia(Arch::machine(number)))
        .collect()
}

/// What the toolkit's nvcc can make machine code for.
pub fn supported(context: &Context, toolkit: &Toolkit) -> Result<Vec<GpuCode>> {
    let listed = machine_code(&Compiler::new(context, toolkit)?.supported);
    Some(listed)
        .filter(|listed| !listed.is_empty())
        .ok_or_else(|| {
            Finding::fault(
                Code::ToolkitNotFound,
                format!("{} lists no architectures", toolkit.summary()),
            )
            .fix("set CUDA_HOME to a toolkit that has nvcc, 11.1 or later")
        })
}

/// The default set, for a build that has no nvcc to ask.
pub fn usual() -> Vec<GpuCode> {
    machine_code(COMMON)
}

/// As much of [`choose`] as can be told without nvcc or a GPU.
pub fn without_compiler(env: &Variables, file: &FileSpec) -> Result<Vec<GpuCode>> {
    let expand = |entry: Entry| match entry.item {
        Item::Exact(archs) => archs.into_iter().map(GpuCode::Nvidia).collect(),
        Item::Family(members, _) => machine_code(members),
        _ => usual(),
    };
    let stated: Vec<_> = Stated::read(env, file)?
        .entries
        .into_iter()
        .flat_map(expand)
        .collect();
    Ok(Architectures::new(if stated.is_empty() { usual() } else { stated }, None).list)
}
