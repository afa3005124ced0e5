//! The keys of `[package.metadata.cuda-link]`.

use std::path::Path;

use serde_json::Value;

use crate::check::{Code, Finding, Result};
use crate::choices::{Choices, Rpath};
use crate::context::Context;
use crate::environment::Setting;
use crate::text;

const KEYS: &[&str] =
    &["libtorch", "require-gpu", "gpu", "keep", "cuda-libs", "rpath", "runpath", "pin", "stage-dlls", "watch-package"];

fn plain(key: &str) -> String {
    key.trim().to_ascii_lowercase().replace('_', "-")
}

/// Reads the choices from a package's `metadata`, and reports every key that is wrong.
pub(super) fn read(context: &Context, metadata: &Value, manifest: &Path) -> Choices {
    let mut choices = Choices::default();
    let place = format!("[package.metadata.cuda-link] in {}", manifest.display());
    for (_, table) in metadata.as_object().into_iter().flatten().filter(|(name, _)| plain(name) == "cuda-link") {
        if !table.is_object() {
            context.report(Finding::fault(Code::BadValue, format!("{place} is {table}")).fix("make it a table"));
        }
        for (key, value) in table.as_object().into_iter().flatten() {
            set(&mut choices, key, value, &place).unwrap_or_else(|fault| context.report(fault));
        }
    }
    choices
}

fn set(choices: &mut Choices, key: &str, value: &Value, place: &str) -> Result<()> {
    let invalid = |expected: &str| {
        Finding::fault(Code::BadValue, format!("`{key}` is {value} under {place}")).fix(format!("set it to {expected}"))
    };
    let flag = || {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        Setting::new(key.to_owned(), &text).flag().map(Some).map_err(|_| invalid("true or false"))
    };
    let list = || {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let names: Option<Vec<_>> = items.iter().map(|item| item.as_str().map(|name| name.trim().to_owned())).collect();
        names.ok_or_else(|| invalid("a list of strings"))
    };
    match plain(key).as_str() {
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
            return Err(Finding::fault(Code::BadValue, format!("`{key}` under {place} is not a known key"))
                .why(format!("the keys are {}", KEYS.join(", ")))
                .fix(format!("did you mean `{}`?", text::nearest(unknown, KEYS))));
        }
    }
    Ok(())
}
