//! The spellings of NVIDIA architectures: PyTorch's, CMake's and nvcc's.

/// One kind of code to generate.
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
    pub fn machine(number: u32) -> Arch {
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

/// `8.6` for 86.
pub fn dotted(number: u32) -> String {
    format!("{}.{}", number / 10, number % 10)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    Exact(Vec<Arch>),
    /// A generation's name. It means those of its members that nvcc has, with PTX for the last if asked.
    Family(&'static [u32], bool),
    Native,
    Common,
    All,
    AllMajor,
}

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

pub fn is_amd(item: &str) -> bool {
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

/// In CMake's `CUDAARCHS` a bare number asks for PTX as well, which `bare_has_ptx` says.
pub fn parse(item: &str, bare_has_ptx: bool) -> Option<Item> {
    let item = item.to_ascii_lowercase();
    let (item, asks_ptx) = item
        .strip_suffix("+ptx")
        .map_or((&*item, false), |rest| (rest, true));
    match item {
        "native" | "auto" => return Some(Item::Native),
        "common" => return Some(Item::Common),
        "all" => return Some(Item::All),
        "all-major" => return Some(Item::AllMajor),
        _ => {}
    }
    if let Some(&(_, members, with_ptx)) = FAMILIES.iter().find(|(name, ..)| *name == item) {
        return Some(Item::Family(members, with_ptx || asks_ptx));
    }
    let machine_only = item
        .strip_suffix("-real")
        .or(item.strip_prefix("sm_"))
        .or(item.strip_prefix("sm"));
    let (item, machine, ptx) = match (
        machine_only,
        item.strip_suffix("-virtual")
            .or(item.strip_prefix("compute_")),
    ) {
        (Some(rest), _) => (rest, true, asks_ptx),
        (None, Some(rest)) => (rest, false, true),
        (None, None) => (item, true, asks_ptx || bare_has_ptx),
    };
    let (item, through) = match item.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        Some((item, through)) => (item, Some(number(through)?)),
        None => (item, None),
    };
    let suffix = ["a", "f"]
        .into_iter()
        .find(|suffix| item.ends_with(suffix))
        .unwrap_or_default();
    let number = number(&item[..item.len() - suffix.len()])?;
    let arch = Arch {
        number,
        suffix,
        through: through.unwrap_or(number),
        is_ptx: false,
    };
    let kinds = [machine.then(|| arch.clone()), ptx.then(|| arch.as_ptx())];
    (arch.through <= number).then(|| Item::Exact(kinds.into_iter().flatten().collect()))
}
