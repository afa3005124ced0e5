//! The NVIDIA architectures that the builder or a variable states.

use cuda_link_core::base::{Code, Finding, Result, files};
use cuda_link_core::context::{Setting, Variables};

use super::arch::{self, Item};
use super::raw_flags;
use crate::kernels::spec::FileSpec;

const VARIABLES: [&str; 3] = ["TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "CUDA_COMPUTE_CAP"];

pub struct Entry {
    /// The method or variable that has it.
    pub source: String,
    pub spelling: String,
    pub item: Item,
}

#[derive(Default)]
pub struct Stated {
    pub entries: Vec<Entry>,
    pub is_from_builder: bool,
    /// The weaker variables that are set as well.
    pub overruled: Vec<Setting>,
}

impl Stated {
    pub fn read(env: &Variables, file: &FileSpec) -> Result<Stated> {
        let mut stated = Stated::default();
        for list in &file.architectures {
            // One builder can list both vendors' architectures.
            stated
                .entries
                .extend(entries(list, |word| !arch::is_amd(word))?);
        }
        stated.is_from_builder = !stated.entries.is_empty();
        // nvcc itself would add a flag's list to a variable's, so there the user is told of what is lost.
        let is_by_method = stated
            .entries
            .iter()
            .any(|entry| entry.source != raw_flags::METHOD);
        for name in VARIABLES.iter().filter(|_| !is_by_method) {
            match env.own_setting(name)? {
                Some(list) if stated.entries.is_empty() => {
                    stated.entries = entries(&list, |_| true)?
                }
                list => stated.overruled.extend(list),
            }
        }
        for list in &file.inherited_architectures {
            stated.entries.extend(entries(list, |_| true)?);
        }
        Ok(stated)
    }

    /// Nothing if no list is stated.
    pub fn sources(&self) -> Option<String> {
        let names = files::unique(
            self.entries
                .iter()
                .map(|entry| entry.source.as_str())
                .collect(),
        );
        (!names.is_empty()).then(|| names.join(" and "))
    }
}

pub(super) fn entries(list: &Setting, is_meant: fn(&str) -> bool) -> Result<Vec<Entry>> {
    let Setting { name, value } = list;
    // So CMake reads its list, and bindgen_cuda its one number.
    let bare_has_ptx = name.contains("CUDAARCHS") || name.contains("CUDA_COMPUTE_CAP");
    let parse = |spelling: String| match arch::parse(&spelling, bare_has_ptx) {
        Some(item) => Ok(Entry {
            source: name.clone(),
            spelling,
            item,
        }),
        None => Err(Finding::fault(
            Code::Architecture,
            format!("\"{spelling}\" in {name} is not a GPU architecture"),
        )
        .why(format!("the whole value is {value:?}"))
        .fix("write items such as 8.6, 9.0a, 12.0+PTX, sm_90, Hopper or native")),
    };
    arch::split(value)
        .into_iter()
        .filter(|word| is_meant(word))
        .map(parse)
        .collect()
}
