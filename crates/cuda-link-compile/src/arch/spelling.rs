//! The spellings of GPU architectures: PyTorch's, CMake's and nvcc's.

/// One kind of code for an NVIDIA GPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Arch {
    /// 86 for compute capability 8.6.
    pub number: u32,
    /// `a` for one chip, `f` for one family.
    pub suffix: &'static str,
    /// The virtual architecture that it is compiled through.
    pub through: u32,
    pub is_ptx: bool,
}

impl Arch {
    pub fn machine_code(number: u32) -> Arch {
        Arch {
            number,
            suffix: "",
            through: number,
            is_ptx: false,
        }
    }

    pub fn as_ptx(&self) -> Arch {
        Arch {
            number: self.through,
            is_ptx: true,
            ..self.clone()
        }
    }

    /// `sm_90a` or `compute_90`.
    pub fn name(&self) -> String {
        format!(
            "{}_{}{}",
            if self.is_ptx { "compute" } else { "sm" },
            self.number,
            self.suffix
        )
    }

    pub fn gencode(&self) -> String {
        format!(
            "-gencode=arch={},code={}",
            self.as_ptx().name(),
            self.name()
        )
    }
}

/// One kind of code for a GPU of either vendor.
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

    /// The compiler's flag that asks for it.
    pub fn flag(&self) -> String {
        match self {
            GpuCode::Nvidia(arch) => arch.gencode(),
            GpuCode::Amd(name) => format!("--offload-arch={name}"),
        }
    }

    /// The compute capability whose features the code may use, or 0 for AMD.
    pub fn number(&self) -> u32 {
        match self {
            GpuCode::Nvidia(arch) => arch.through,
            GpuCode::Amd(_) => 0,
        }
    }

    pub fn is_ptx(&self) -> bool {
        matches!(self, GpuCode::Nvidia(arch) if arch.is_ptx)
    }
}

/// `8.6` for 86.
pub fn dotted(number: u32) -> String {
    format!("{}.{}", number / 10, number % 10)
}

/// One item of a list of NVIDIA architectures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    Exact(Vec<Arch>),
    /// A generation's name, which means those of its members that nvcc has.
    Family {
        members: &'static [u32],
        has_ptx: bool,
    },
    Native,
    Common,
    All,
    AllMajor,
}

/// Each name with its members, and whether PTX for the last one comes with it.
const FAMILIES: &[(&str, &[u32], bool)] = &[
    ("kepler", &[35], true),
    ("kepler+tesla", &[37], false),
    ("maxwell", &[50, 52], true),
    ("maxwell+tegra", &[53], false),
    ("pascal", &[60, 61], true),
    ("volta", &[70], true),
    ("volta+tegra", &[72], false),
    ("turing", &[75], true),
    ("ampere", &[80, 86], true),
    ("ampere+tegra", &[87], false),
    ("ada", &[89], true),
    ("hopper", &[90], true),
    ("blackwell", &[100, 103, 120, 121], true),
    ("blackwell+tegra", &[101, 110], false),
    ("rubin", &[107], true),
];

pub(super) fn is_amd(item: &str) -> bool {
    item.to_ascii_lowercase().starts_with("gfx")
}

/// The items of a list, whichever separator it uses.
pub fn split(list: &str) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    for word in list
        .split(|c: char| c.is_whitespace() || ";,[]\"'".contains(c))
        .filter(|word| !word.is_empty())
    {
        match items.last_mut() {
            // AMD's names end a feature with a `+`, as in gfx90a:xnack+.
            Some(last) if !is_amd(last) && (word.starts_with('+') || last.ends_with('+')) => {
                last.push_str(word)
            }
            _ => items.push(word.to_owned()),
        }
    }
    items
}

fn number(text: &str) -> Option<u32> {
    let digits = match text.split_once('.') {
        Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
        Some(_) => return None,
        None => text.to_owned(),
    };
    digits
        .parse()
        .ok()
        .filter(|number| (10..1000).contains(number) && digits.bytes().all(|c| c.is_ascii_digit()))
}

/// Reads one item. In some lists, such as CMake's, a bare number asks for PTX as well.
pub fn parse(item: &str, bare_has_ptx: bool) -> Option<Item> {
    let item = item.to_ascii_lowercase();
    let asks_for_ptx = item.ends_with("+ptx");
    let item = item.strip_suffix("+ptx").unwrap_or(&item);
    match item {
        "native" | "auto" => return Some(Item::Native),
        "common" => return Some(Item::Common),
        "all" => return Some(Item::All),
        "all-major" => return Some(Item::AllMajor),
        _ => {}
    }
    if let Some(&(_, members, has_ptx)) = FAMILIES.iter().find(|(name, ..)| *name == item) {
        return Some(Item::Family {
            members,
            has_ptx: has_ptx || asks_for_ptx,
        });
    }
    let machine_only = item
        .strip_suffix("-real")
        .or(item.strip_prefix("sm_"))
        .or(item.strip_prefix("sm"));
    let ptx_only = item
        .strip_suffix("-virtual")
        .or(item.strip_prefix("compute_"));
    let arch = parse_number_and_suffix(machine_only.or(ptx_only).unwrap_or(item))?;
    let is_bare = machine_only.is_none() && ptx_only.is_none();
    Some(Item::Exact(
        if machine_only.is_none() && ptx_only.is_some() {
            vec![arch.as_ptx()]
        } else if asks_for_ptx || (is_bare && bare_has_ptx) {
            vec![arch.clone(), arch.as_ptx()]
        } else {
            vec![arch]
        },
    ))
}

/// Reads `9.0a`, or `8.6(8.0)` for 8.6 compiled through 8.0.
fn parse_number_and_suffix(text: &str) -> Option<Arch> {
    let (text, through) = match text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        Some((text, through)) => (text, Some(number(through)?)),
        None => (text, None),
    };
    let suffix = ["a", "f"]
        .into_iter()
        .find(|suffix| text.ends_with(suffix))
        .unwrap_or_default();
    let number = number(text.strip_suffix(suffix)?)?;
    let through = through.unwrap_or(number);
    (through <= number).then_some(Arch {
        number,
        suffix,
        through,
        is_ptx: false,
    })
}

#[cfg(test)]
mod tests {
    use cuda_link_core::testing::{for_seeds, hostile, pick};

    use super::*;

    #[test]
    fn an_architecture_list_is_the_same_in_any_spelling_and_separator() {
        for_seeds(|rng| {
            let numbers: Vec<_> = (0..rng.usize(1..5)).map(|_| rng.u32(30..200)).collect();
            let mut spell = |&number: &u32| {
                pick(
                    rng,
                    &[
                        dotted(number),
                        number.to_string(),
                        format!("SM_{number}"),
                        format!("{number}-real"),
                    ],
                )
            };
            let list = numbers
                .iter()
                .map(&mut spell)
                .collect::<Vec<_>>()
                .join(pick(rng, &[" ", ";", ",", ", ", ";;", "\n"]));
            let parsed: Vec<_> = split(&list).iter().map(|item| parse(item, false)).collect();
            assert_eq!(
                parsed,
                numbers
                    .iter()
                    .map(|&number| Some(Item::Exact(vec![Arch::machine_code(number)])))
                    .collect::<Vec<_>>()
            );
        });
    }

    #[test]
    fn no_text_panics_the_parser() {
        for_seeds(|rng| {
            let input = hostile(rng, &["sm_", "+ptx", "gfx", ".."]);
            parse(&input, true);
            assert!(split(&input).iter().all(|item| !item.is_empty()));
        });
    }
}
