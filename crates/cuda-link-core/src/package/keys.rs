//! The keys of `[package.metadata.cuda-link]`.

use std::path::Path;

use toml::de::DeValue;

use super::choices::{Choices, RPATH_NAMES, parse_rpath, plain_key};
use crate::base::{Code, Finding, Result};
use crate::context::Setting;

const KEYS: &[&str] = &[
    "libtorch",
    "require-gpu",
    "gpu",
    "keep",
    "cuda-libs",
    "rpath",
    "runpath",
    "pin",
    "stage-dlls",
    "watch-package",
];

/// The choices in a package's `metadata` table, and a fault for every key that is wrong. `text` is the manifest's.
pub(super) fn read(metadata: &DeValue<'_>, text: &str, manifest: &Path) -> (Choices, Vec<Finding>) {
    let (mut choices, mut faults) = (Choices::default(), Vec::new());
    let place = format!("[package.metadata.cuda-link] in {}", manifest.display());
    let tools = metadata.as_table().into_iter().flatten();
    for (_, table) in tools.filter(|(name, _)| plain_key(name.get_ref()) == "cuda-link") {
        let Some(entries) = table.get_ref().as_table() else {
            faults.push(
                Finding::fault(
                    Code::BadValue,
                    format!("{place} is {}", &text[table.span()]),
                )
                .fix("make it a table"),
            );
            continue;
        };
        for (key, value) in entries {
            faults.extend(
                set(
                    &mut choices,
                    key.get_ref(),
                    value.get_ref(),
                    &text[value.span()],
                    &place,
                )
                .err(),
            );
        }
    }
    (choices, faults)
}

/// `spelled` is the value as the manifest has it.
fn set(
    choices: &mut Choices,
    key: &str,
    value: &DeValue<'_>,
    spelled: &str,
    place: &str,
) -> Result<()> {
    let invalid = |expected: &str| {
        Finding::fault(
            Code::BadValue,
            format!("`{key}` is {spelled} under {place}"),
        )
        .fix(format!("set it to {expected}"))
    };
    let flag = || {
        Setting::new(key.to_owned(), spelled)
            .flag()
            .map(Some)
            .map_err(|_| invalid("true or false"))
    };
    let list = || {
        let items = value.as_array().map_or(vec![value], |array| {
            array.iter().map(|item| item.get_ref()).collect()
        });
        let names: Option<Vec<_>> = items
            .iter()
            .map(|item| item.as_str().map(|name| name.trim().to_owned()))
            .collect();
        names.ok_or_else(|| invalid("a list of strings"))
    };
    match plain_key(key).as_str() {
        "libtorch" => choices.libtorch = flag()?,
        "require-gpu" => choices.require_gpu = flag()?,
        "gpu" => choices.gpu = flag()?,
        "keep" => choices.keep.extend(list()?.into_iter().map(Into::into)),
        "cuda-libs" => choices.cuda_libs.extend(list()?),
        "rpath" => {
            choices.rpath = Some(
                value
                    .as_str()
                    .and_then(parse_rpath)
                    .ok_or_else(|| invalid(RPATH_NAMES))?,
            )
        }
        "runpath" => choices.runpath = flag()?,
        "pin" => choices.pin = flag()?,
        "stage-dlls" => choices.stage_dlls = flag()?,
        "watch-package" => choices.watch_package = flag()?,
        unknown => {
            let nearest = KEYS
                .iter()
                .min_by_key(|known| strsim::levenshtein(unknown, known))
                .unwrap_or(&"");
            return Err(Finding::fault(
                Code::BadValue,
                format!("`{key}` under {place} is not a known key"),
            )
            .why(format!("the keys are {}", KEYS.join(", ")))
            .fix(format!("did you mean `{nearest}`?")));
        }
    }
    Ok(())
}
