//! Chooses NVIDIA architectures: those that the user states, else the GPUs present, else a default.

use cuda_link_core::base::{Code, Cpu, Finding, Result, files, text};
use cuda_link_core::context::{Context, Setting, Variables};
use cuda_link_core::discover::{Toolkit, cuda};

use super::local_gpus::LocalGpus;
use super::rules;
use super::spelling::{self, Arch, Item};
use crate::nvcc;

/// The first of these that is set counts.
const VARIABLES: [&str; 3] = ["TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "CUDA_COMPUTE_CAP"];
/// Since a cubin runs on later minor versions, these cover every desktop and server GPU from Pascal
/// on.
const COMMON: &[u32] = &[60, 70, 75, 80, 86, 90, 100, 120];
const ARM_SERVER: &[u32] = &[70, 75, 80, 86, 90, 100, 110, 120];

/// One item of a list.
pub struct Entry {
    /// The method or variable that has it.
    pub source: String,
    pub spelling: String,
    pub item: Item,
}

impl Entry {
    /// Every item of a list that is for NVIDIA alone.
    pub fn parse_list(list: &Setting) -> Result<Vec<Entry>> {
        spelling::split(&list.value)
            .into_iter()
            .map(|item| Entry::parse(list, item))
            .collect()
    }

    /// The NVIDIA items of a list that may have AMD's too.
    pub fn parse_mixed_list(list: &Setting) -> Result<Vec<Entry>> {
        let items = spelling::split(&list.value)
            .into_iter()
            .filter(|item| !spelling::is_amd(item));
        items.map(|item| Entry::parse(list, item)).collect()
    }

    fn parse(Setting { name, value }: &Setting, spelling: String) -> Result<Entry> {
        // That is how CMake reads its list, and bindgen_cuda its one number.
        let bare_has_ptx = name.contains("CUDAARCHS") || name.contains("CUDA_COMPUTE_CAP");
        let Some(item) = spelling::parse(&spelling, bare_has_ptx) else {
            let what = format!("\"{spelling}\" in {name} is not a GPU architecture");
            return Err(Finding::fault(Code::Architecture, what)
                .why(format!("the whole value is {value:?}"))
                .fix("write items such as 8.6, 9.0a, 12.0+PTX, sm_90, Hopper or native"));
        };
        Ok(Entry {
            source: name.clone(),
            spelling,
            item,
        })
    }
}

/// The architectures that the user states.
#[derive(Default)]
pub struct Stated {
    pub entries: Vec<Entry>,
    /// The variables that are set too, but do not count.
    pub overruled: Vec<Setting>,
}

impl Stated {
    /// The `stronger` entries, or if there are none, those of the first variable that is set.
    pub fn with_variables(env: &Variables, stronger: Vec<Entry>) -> Result<Stated> {
        let mut stated = Stated {
            entries: stronger,
            overruled: Vec::new(),
        };
        for name in VARIABLES {
            let Some(list) = env.user_setting(name)? else {
                continue;
            };
            if stated.entries.is_empty() {
                stated.entries = Entry::parse_list(&list)?;
            } else {
                stated.overruled.push(list);
            }
        }
        Ok(stated)
    }

    /// The methods and variables that state the entries, in words.
    pub fn sources(&self) -> Option<String> {
        let names = files::unique(
            self.entries
                .iter()
                .map(|entry| entry.source.as_str())
                .collect(),
        );
        if names.is_empty() {
            None
        } else {
            Some(names.join(" and "))
        }
    }
}

#[derive(Default)]
pub struct Chosen {
    pub archs: Vec<Arch>,
    /// Why they are not those of this machine's GPUs, although nothing else was asked for.
    pub shortfall: Option<String>,
    /// The GPUs that they were chosen for. It has none if the user stated the architectures.
    pub gpus: LocalGpus,
}

/// Fits lists of architectures to one toolkit's nvcc.
pub struct Selector<'a> {
    context: &'a Context,
    toolkit: &'a Toolkit,
    /// What it makes machine code for, from the lowest. Empty if it is too old to say.
    pub supported: Vec<u32>,
}

impl<'a> Selector<'a> {
    pub fn new(context: &'a Context, toolkit: &'a Toolkit) -> Result<Selector<'a>> {
        let mut selector = Selector {
            context,
            toolkit,
            supported: Vec::new(),
        };
        if let Some(program) = &toolkit.nvcc
            && selector.is_at_least(11, 1)
        {
            let listed = nvcc::ask(&context.tools, program, "--list-gpu-code")?;
            let numbers = listed
                .split_whitespace()
                .filter_map(|name| name.strip_prefix("sm_")?.parse::<u32>().ok());
            selector.supported.extend(numbers);
            selector.supported.sort();
        }
        Ok(selector)
    }

    /// What the entries mean for this nvcc. Without any, the GPUs present count.
    pub fn choose(&self, entries: &[Entry]) -> Result<Chosen> {
        let wants_native =
            entries.is_empty() || entries.iter().any(|entry| entry.item == Item::Native);
        let mut chosen = if wants_native {
            self.native()
        } else {
            Chosen::default()
        };
        for entry in entries.iter().filter(|entry| entry.item != Item::Native) {
            let archs = self.expand(&entry.item);
            if archs.is_empty() {
                return Err(self.unsupported(entry));
            }
            chosen.archs.extend(archs);
        }
        Ok(chosen)
    }

    fn is_at_least(&self, major: u64, minor: u64) -> bool {
        (self.toolkit.version.major, self.toolkit.version.minor) >= (major, minor)
    }

    fn has(&self, number: u32) -> bool {
        self.supported.is_empty() || self.supported.contains(&number)
    }

    fn can_compile(&self, arch: &Arch) -> bool {
        let knows_suffix = match arch.suffix {
            "a" => arch.number >= 90,
            "f" => arch.number >= 100 && self.is_at_least(12, 9),
            _ => true,
        };
        knows_suffix && self.has(arch.number) && self.has(arch.through)
    }

    fn supported_among(&self, numbers: &[u32]) -> Vec<Arch> {
        numbers
            .iter()
            .copied()
            .filter(|&number| self.has(number))
            .map(Arch::machine_code)
            .collect()
    }

    /// The default set for this kind of machine.
    pub(super) fn common(&self) -> Vec<Arch> {
        let machine = &self.context.machine;
        let numbers = if self.supported.is_empty() {
            &[60, 70, 75][..]
        } else if cuda::layout::is_tegra(machine) {
            &rules::TEGRA[..]
        } else if machine.target.cpu == Cpu::Aarch64 {
            ARM_SERVER
        } else {
            COMMON
        };
        let known = self.supported_among(numbers);
        with_ptx(if known.is_empty() {
            self.supported_among(&self.supported)
        } else {
            known
        })
    }

    /// The best code that nvcc can make for a GPU. Returns `None` if the GPU is too old for it.
    fn best_for(&self, gpu: u32, gpus: &LocalGpus) -> Option<Arch> {
        let machine_code = self.supported_among(&self.supported);
        let ptx = machine_code
            .iter()
            .filter(|arch| !rules::is_tegra(arch.number))
            .map(Arch::as_ptx);
        let suits = |arch: &Arch| {
            rules::suits(&rules::image(arch, &self.toolkit.version), gpu, &gpus.jit())
        };
        ptx.chain(machine_code.iter().cloned()).rfind(suits)
    }

    /// The code for the GPUs present, or else the default set.
    fn native(&self) -> Chosen {
        let (mut gpus, mut shortfall) = match LocalGpus::ask(self.context) {
            Ok(gpus) if gpus.capabilities.is_empty() => (gpus, Some("no GPU was found".to_owned())),
            Ok(gpus) => (gpus, None),
            Err(reason) => (
                LocalGpus::default(),
                Some(format!("no GPU was found ({reason})")),
            ),
        };
        let (mut archs, mut served) = (Vec::new(), Vec::new());
        for &gpu in &gpus.capabilities {
            if let Some(arch) = self.best_for(gpu, &gpus) {
                archs.push(arch);
                served.push(gpu);
            } else {
                let (toolkit, old) = (self.toolkit.summary(), spelling::dotted(gpu));
                let mut cause = format!("{toolkit} cannot compile for this machine's GPU ({old})");
                if let Some(cuda) = gpus.only(gpu).best_toolkit(None) {
                    cause += &format!(", which needs CUDA {}", cuda.major);
                }
                shortfall = Some(cause);
            }
        }
        if archs.is_empty() {
            archs = self.common();
        } else {
            archs = with_ptx(archs);
            gpus.capabilities = served;
        }
        Chosen {
            archs,
            shortfall,
            gpus,
        }
    }

    /// Returns an empty list if nvcc cannot compile for the item.
    fn expand(&self, item: &Item) -> Vec<Arch> {
        match item {
            Item::Exact(archs) if archs.iter().all(|arch| self.can_compile(arch)) => archs.clone(),
            Item::Exact(_) => Vec::new(),
            Item::Family {
                members,
                has_ptx: true,
            } => with_ptx(self.supported_among(members)),
            Item::Family {
                members,
                has_ptx: false,
            } => self.supported_among(members),
            Item::Native => self.native().archs,
            Item::Common => self.common(),
            Item::All => with_ptx(self.supported_among(&self.supported)),
            Item::AllMajor => {
                let mut firsts = self.supported.clone();
                firsts.dedup_by_key(|number| *number / 10);
                with_ptx(self.supported_among(&firsts))
            }
        }
    }

    fn unsupported(
        &self,
        Entry {
            source, spelling, ..
        }: &Entry,
    ) -> Finding {
        let names = Vec::from_iter(
            self.supported
                .iter()
                .map(|&number| spelling::dotted(number)),
        );
        let lowest = names.first().map_or("unknown", String::as_str);
        let mut why = format!(
            "its lowest target is {lowest}, and it has {}",
            names.join(" ")
        );
        if spelling.contains(['a', 'f']) {
            why += "; `a` forms start at 9.0, and `f` forms at 10.0";
        }
        let release = text::release(&self.toolkit.version);
        let what = format!("nvcc {release} cannot compile for \"{spelling}\" in {source}");
        Finding::fault(Code::Architecture, what)
            .why(why)
            .fix(format!(
                "take \"{spelling}\" out of {source}, or use a toolkit that has it"
            ))
    }
}

/// Adds PTX for the highest, so that later GPUs can run the code too.
pub(super) fn with_ptx(mut archs: Vec<Arch>) -> Vec<Arch> {
    archs.extend(archs.iter().max().map(Arch::as_ptx));
    archs
}

/// The default set, for a build that has no nvcc to ask.
pub fn default_set() -> Vec<Arch> {
    COMMON.iter().copied().map(Arch::machine_code).collect()
}
