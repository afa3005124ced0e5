//! Parses the table `[package.metadata.cuda-link]`.

use std::path::Path;

use toml::de::DeValue;

use super::choices::{Choices, RPATH_NAMES, parse_rpath};
use super::toml_value;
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

/// Keys are accepted in any letter case, and with `_` in place of `-`.
fn normalise(key: &str) -> String {
    key.trim().to_ascii_lowercase().replace('_', "-")
}

/// Returns the choices in a package's `metadata` table, and a fault for each key that is wrong.
/// `text` is the contents of `manifest`.
pub(super) fn read(metadata: &DeValue<'_>, text: &str, manifest: &Path) -> (Choices, Vec<Finding>) {
    let mut choices = Choices::default();
    let mut faults = Vec::new();
    let place = format!("[package.metadata.cuda-link] in {}", manifest.display());
    for (tool, table) in metadata.as_table().into_iter().flatten() {
        if normalise(tool.get_ref()) != "cuda-link" {
            continue;
        }
        let Some(entries) = table.get_ref().as_table() else {
            let what = format!("{place} is {}", &text[table.span()]);
            faults.push(Finding::fault(Code::BadValue, what).fix("make it a table"));
            continue;
        };
        for (key, value) in entries {
            let (key, written) = (key.get_ref(), &text[value.span()]);
            faults.extend(set(&mut choices, key, value.get_ref(), written, &place).err());
        }
    }
    (choices, faults)
}

/// Applies one key. `written` is the text of its `value`, and `place` names the table in an error.
fn set(
    choices: &mut Choices,
    key: &str,
    value: &DeValue<'_>,
    written: &str,
    place: &str,
) -> Result<()> {
    let invalid = |expected: &str| {
        let what = format!("`{key}` is {written} under {place}");
        Finding::fault(Code::BadValue, what).fix(format!("set it to {expected}"))
    };
    let flag = || match Setting::new(key.to_owned(), written).flag() {
        Ok(flag) => Ok(Some(flag)),
        Err(_) => Err(invalid("true or false")),
    };
    // One string counts as a list of one.
    let list = || -> Result<Vec<String>> {
        let single = value.as_str().map(|name| vec![name.to_owned()]);
        let names = single.or_else(|| toml_value::strings(value));
        let names = names.ok_or_else(|| invalid("a list of strings"))?;
        Ok(names.iter().map(|name| name.trim().to_owned()).collect())
    };
    match normalise(key).as_str() {
        "libtorch" => choices.libtorch = flag()?,
        "require-gpu" => choices.require_gpu = flag()?,
        "gpu" => choices.gpu = flag()?,
        "keep" => choices.keep.extend(list()?.into_iter().map(Into::into)),
        "cuda-libs" => choices.cuda_libs.extend(list()?),
        "rpath" => {
            let rpath = value.as_str().and_then(parse_rpath);
            choices.rpath = Some(rpath.ok_or_else(|| invalid(RPATH_NAMES))?);
        }
        "runpath" => choices.runpath = flag()?,
        "pin" => choices.pin = flag()?,
        "stage-dlls" => choices.stage_dlls = flag()?,
        "watch-package" => choices.watch_package = flag()?,
        unknown => {
            let distance = |known: &&&str| strsim::levenshtein(unknown, known);
            let nearest = KEYS.iter().min_by_key(distance).unwrap_or(&"");
            let what = format!("`{key}` under {place} is not a known key");
            return Err(Finding::fault(Code::BadValue, what)
                .why(format!("the keys are {}", KEYS.join(", ")))
                .fix(format!("did you mean `{nearest}`?")));
        }
    }
    Ok(())
}
