//! What nvcc's `-arch`, `-code` and `-gencode` ask for, in the terms of our own lists.

use super::arch;
use super::flag::{Flag, Kind};
use crate::kernels::spec::Output;

/// Code in NVVM's own form, which no list of ours can name.
const LINK_TIME: &str = "lto_";

/// Kinds of code, such as `sm_86`, and the virtual architecture that they are compiled through.
struct Request {
    through: String,
    codes: Vec<String>,
}

fn last_value<'a>(flags: &'a [Flag<'_>], kind: Kind) -> Option<&'a str> {
    flags
        .iter()
        .rfind(|flag| flag.kind == kind)
        .map(|flag| &*flag.value)
}

impl Request {
    fn of(flag: &Flag<'_>, all: &[Flag<'_>]) -> Option<Request> {
        let (through, codes) = match flag.kind {
            Kind::RealArchitectures => (last_value(all, Kind::VirtualArchitecture)?, &*flag.value),
            Kind::Gencode => match flag.value.strip_prefix("arch=") {
                Some(rest) => rest.split_once(",code=")?,
                None => flag
                    .value
                    .strip_prefix("code=")?
                    .split_once(",arch=")
                    .map(|(codes, arch)| (arch, codes))?,
            },
            Kind::VirtualArchitecture if flag.value.starts_with(LINK_TIME) => {
                return Some(Request {
                    through: flag.value.replace(LINK_TIME, "compute_"),
                    codes: vec![flag.value.clone()],
                });
            }
            _ => return None,
        };
        Some(Request {
            through: through.to_owned(),
            codes: arch::split(&codes.replace('\\', "")),
        })
    }

    /// `sm_86(80)` for `sm_86` through `compute_80`.
    fn item(&self, code: &str) -> String {
        let through = self.through.trim_start_matches("compute_");
        let (number, suffix) = through.split_at(through.trim_end_matches(['a', 'f']).len());
        match code.strip_prefix("sm_") {
            Some(own) if own != through && own.ends_with(['a', 'f']) => format!("{code}({number})"),
            Some(own) if own != through => format!("{code}{suffix}({number})"),
            _ => code.to_owned(),
        }
    }
}

/// The items of a list that one of `all` the flags stands for. Nothing if its value has no such form.
pub(super) fn items(flag: &Flag<'_>, all: &[Flag<'_>], output: Output) -> Option<Vec<String>> {
    if let Some(request) = Request::of(flag, all) {
        return Some(
            request
                .codes
                .iter()
                .filter(|own| !own.starts_with(LINK_TIME))
                .map(|own| request.item(own))
                .collect(),
        );
    }
    let name = Some(flag.value.clone()).filter(|name| !name.is_empty())?;
    match (flag.kind, name.strip_prefix("sm_")) {
        (Kind::VirtualArchitecture, _) if last_value(all, Kind::RealArchitectures).is_some() => {
            Some(Vec::new())
        }
        (Kind::VirtualArchitecture, Some(number)) => {
            // Where there is room for it, nvcc adds PTX that later GPUs can use.
            let portable = number
                .strip_suffix('a')
                .filter(|_| matches!(output, Output::Library | Output::Fatbin));
            Some(
                [format!("{name}+PTX")]
                    .into_iter()
                    .chain(portable.map(|own| format!("compute_{own}")))
                    .collect(),
            )
        }
        (Kind::VirtualArchitecture | Kind::AmdArchitecture, _) => Some(vec![name]),
        _ => None,
    }
}

/// The flags for what [`items`] leaves out.
pub(super) fn for_link_time(flags: &[Flag<'_>]) -> Vec<String> {
    let mut words = Vec::new();
    for Request { through, codes } in flags.iter().filter_map(|flag| Request::of(flag, flags)) {
        let codes = codes.iter().filter(|code| code.starts_with(LINK_TIME));
        words.extend(codes.map(|code| format!("-gencode=arch={through},code={code}")));
    }
    words
}
