//! What is compiled for, whoever makes the GPU.

use super::arch::Arch;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuCode {
    Nvidia(Arch),
    Amd(String),
}

impl GpuCode {
    /// `sm_90`, `compute_90` or `gfx90a`.
    pub fn name(&self) -> String {
        match self {
            GpuCode::Nvidia(arch) => arch.name(),
            GpuCode::Amd(name) => name.clone(),
        }
    }

    /// The compiler's option that asks for it.
    pub fn flag(&self) -> String {
        match self {
            GpuCode::Nvidia(arch) => arch.gencode(),
            GpuCode::Amd(name) => format!("--offload-arch={name}"),
        }
    }

    /// The compute capability whose features the code may use.
    pub fn number(&self) -> u32 {
        if let GpuCode::Nvidia(arch) = self {
            arch.through
        } else {
            0
        }
    }

    pub fn is_ptx(&self) -> bool {
        matches!(self, GpuCode::Nvidia(arch) if arch.is_ptx)
    }
}

#[derive(Clone, Default)]
pub struct Architectures {
    /// Machine code from the lowest, then PTX.
    pub list: Vec<GpuCode>,
    /// The methods or variables that stated it, if any did.
    pub stated_in: Option<String>,
}

impl Architectures {
    pub fn new(mut list: Vec<GpuCode>, stated_in: Option<String>) -> Architectures {
        list.sort_by_key(|own| (own.is_ptx(), own.clone()));
        list.dedup_by_key(|own| own.name());
        Architectures { list, stated_in }
    }

    pub fn names(&self) -> Vec<String> {
        self.list.iter().map(GpuCode::name).collect()
    }
}
