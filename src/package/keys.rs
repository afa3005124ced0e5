//! The keys of `[package.metadata.cuda-link]`.

use std::path::Path;

use jzon::JsonValue;

use super::choices::{Choices, Rpath, plain_key};
use crate::base::{Code, Finding, Result};
use crate::context::Setting;

const KEYS: &[&str] =
    &["libtorch", "require-gpu", "gpu", "keep", "cuda-libs", "rpath", "runpath", "pin", "stage-dlls", "watch-package"];

/// The choices in a package's `metadata`, and a fault for every key that is wrong.
pub(super) fn read(metadata: &JsonValue, manifest: &Path) -> (Choices, Vec<Finding>) {
    let (mut choices, mut faults) = (Choices::default(), Vec::new());
    let place = format!("[package.metadata.cuda-link] in {}", manifest.display());
    for (_, table) in metadata.entries().filter(|(name, _)| plain_key(name) == "cuda-link") {
        if !table.is_object() {
            faults.push(Finding::fault(Code::BadValue, format!("{place} is {}", table.dump())).fix("make it a table"));
        }
        for (key, value) in table.entries() {
            faults.extend(set(&mut choices, key, value, &place).err());
        }
    }
    (choices, faults)
}

fn set(choices: &mut Choices, key: &str, value: &JsonValue, place: &str) -> Result<()> {
    let invalid = |expected: &str| {
        Finding::fault(Code::BadValue, format!("`{key}` is {} under {place}", value.dump()))
            .fix(format!("set it to {expected}"))
    };
    let flag =
        || Setting::new(key.to_owned(), &value.to_string()).flag().map(Some).map_err(|_| invalid("true or false"));
    let list = || {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let names: Option<Vec<_>> = items.iter().map(|item| item.as_str().map(|name| name.trim().to_owned())).collect();
        names.ok_or_else(|| invalid("a list of strings"))
    };
    match plain_key(key).as_str() {
        "libtorch" => choices.libtorch = flag()?,
        "require-gpu" => choices.require_gpu = flag()?,
        "gpu" => choices.gpu = flag()?,
        "keep" => choices.keep.extend(list()?.into_iter().map(Into::into)),
        "cuda-libs" => choices.cuda_libs.extend(list()?),
        "rpath" => choices.rpath = Some(value.as_str().and_then(Rpath::parse).ok_or_else(|| invalid(Rpath::NAMES))?),
        "runpath" => choices.runpath = flag()?,
        "pin" => choices.pin = flag()?,
        "stage-dlls" => choices.stage_dlls = flag()?,
        "watch-package" => choices.watch_package = flag()?,
        unknown => {
            let nearest = KEYS.iter().min_by_key(|known| strsim::levenshtein(unknown, known)).unwrap_or(&"");
            return Err(Finding::fault(Code::BadValue, format!("`{key}` under {place} is not a known key"))
                .why(format!("the keys are {}", KEYS.join(", ")))
                .fix(format!("did you mean `{nearest}`?")));
        }
    }
    Ok(())
}
