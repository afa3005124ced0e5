//! Translates nvcc's `-arch`, `-code` and `-gencode` into items of our own lists.

use super::spelling::{self, Arch, Item};
use crate::engine::flags::{Flag, Kind};

/// Starts the name of code for link-time optimisation, which our lists cannot name.
const LINK_TIME: &str = "lto_";

pub fn is_architecture(flag: &Flag) -> bool {
    matches!(
        flag.kind,
        Kind::VirtualArchitecture | Kind::RealArchitectures | Kind::Gencode | Kind::AmdArchitecture
    )
}

/// Kinds of code, such as `sm_86`, and the virtual architecture that they are compiled through.
struct Gencode {
    through: String,
    codes: Vec<String>,
}

fn last_value(flags: &[Flag], kind: Kind) -> Option<&str> {
    flags
        .iter()
        .rfind(|flag| flag.kind == kind)
        .map(Flag::value)
}

impl Gencode {
    /// Returns `None` for a flag that names only one of the two.
    fn read(flag: &Flag, all: &[Flag]) -> Option<Gencode> {
        let value = flag.value();
        let new = |through: &str, codes: &str| Gencode {
            through: through.to_owned(),
            codes: spelling::split(&codes.replace('\\', "")),
        };
        match flag.kind {
            Kind::RealArchitectures => {
                Some(new(last_value(all, Kind::VirtualArchitecture)?, value))
            }
            Kind::Gencode if value.starts_with("arch=") => {
                let (through, codes) = value.strip_prefix("arch=")?.split_once(",code=")?;
                Some(new(through, codes))
            }
            Kind::Gencode => {
                let (codes, through) = value.strip_prefix("code=")?.split_once(",arch=")?;
                Some(new(through, codes))
            }
            Kind::VirtualArchitecture if value.starts_with(LINK_TIME) => {
                Some(new(&value.replace(LINK_TIME, "compute_"), value))
            }
            _ => None,
        }
    }

    /// `sm_86(80)` for `sm_86` through `compute_80`.
    fn item(&self, code: &str) -> String {
        let through = self.through.trim_start_matches("compute_");
        let (number, suffix) = through.split_at(through.trim_end_matches(['a', 'f']).len());
        match code.strip_prefix("sm_") {
            Some(real) if real != through && real.ends_with(['a', 'f']) => {
                format!("{code}({number})")
            }
            Some(real) if real != through => format!("{code}{suffix}({number})"),
            _ => code.to_owned(),
        }
    }
}

/// The items that one of `all` the flags stands for. Returns `None` if its value is not understood.
/// `holds_several` is true for an object or a fatbin.
pub fn items(flag: &Flag, all: &[Flag], holds_several: bool) -> Option<Vec<String>> {
    if let Some(gencode) = Gencode::read(flag, all) {
        let codes = gencode
            .codes
            .iter()
            .filter(|code| !code.starts_with(LINK_TIME));
        return Some(codes.map(|code| gencode.item(code)).collect());
    }
    let name = flag.value();
    match (flag.kind, name.strip_prefix("sm_")) {
        _ if name.is_empty() => None,
        (Kind::VirtualArchitecture, _) if last_value(all, Kind::RealArchitectures).is_some() => {
            Some(Vec::new())
        }
        (Kind::VirtualArchitecture, Some(number)) => {
            let mut items = vec![format!("{name}+PTX")];
            // For `sm_90a` nvcc also adds the plain PTX that later GPUs can use, where there is
            // room.
            if holds_several {
                items.extend(
                    number
                        .strip_suffix('a')
                        .map(|plain| format!("compute_{plain}")),
                );
            }
            Some(items)
        }
        (Kind::VirtualArchitecture | Kind::AmdArchitecture, _) => Some(vec![name.to_owned()]),
        _ => None,
    }
}

/// All the code that a command line with these flags names exactly.
pub fn codes(flags: &[Flag], holds_several: bool) -> Vec<Arch> {
    let mut codes = Vec::new();
    for flag in flags.iter().filter(|flag| is_architecture(flag)) {
        for item in items(flag, flags, holds_several).unwrap_or_default() {
            if let Some(Item::Exact(archs)) = spelling::parse(&item, false) {
                codes.extend(archs);
            }
        }
    }
    codes
}

/// The flags for the code that [`items`] leaves out.
pub fn for_link_time(flags: &[Flag]) -> Vec<String> {
    let mut words = Vec::new();
    for Gencode { through, codes } in flags.iter().filter_map(|flag| Gencode::read(flag, flags)) {
        let codes = codes.iter().filter(|code| code.starts_with(LINK_TIME));
        words.extend(codes.map(|code| format!("-gencode=arch={through},code={code}")));
    }
    words
}
