//! The parts of `cargo metadata`'s answer that we use. `cargo_metadata` would bring `syn` into every build.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::Value;

pub(super) struct Workspace {
    pub root: PathBuf,
    pub target_dir: PathBuf,
    /// Cargo states it from 1.91 on.
    pub build_dir: Option<PathBuf>,
    pub members: HashMap<String, Member>,
}

pub(super) struct Member {
    /// `lib`, `bin` and so on, for all of its targets.
    pub target_kinds: Vec<String>,
    /// Each feature, and what it turns on.
    pub features: Vec<(String, Vec<String>)>,
    pub dependencies: Vec<Dependency>,
    /// `[package.metadata]`, which is free in form.
    pub metadata: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Normal,
    Dev,
    Build,
}

pub(super) struct Dependency {
    pub name: String,
    /// What the manifest and its features call it.
    pub key: String,
    pub requirement: String,
    pub kind: Kind,
    pub is_optional: bool,
    pub is_for_some_targets: bool,
    pub features: Vec<String>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn strings(list: &Value) -> Vec<String> {
    items(list).iter().map(string).collect()
}

impl Workspace {
    pub fn parse(answer: &str) -> serde_json::Result<Workspace> {
        let json: Value = serde_json::from_str(answer)?;
        Ok(Workspace {
            root: string(&json["workspace_root"]).into(),
            target_dir: string(&json["target_directory"]).into(),
            build_dir: json["build_directory"].as_str().map(PathBuf::from),
            members: items(&json["packages"]).iter().map(|own| (string(&own["name"]), member(own))).collect(),
        })
    }
}

fn member(json: &Value) -> Member {
    let features = json["features"].as_object().into_iter().flatten();
    Member {
        target_kinds: items(&json["targets"]).iter().flat_map(|target| strings(&target["kind"])).collect(),
        features: features.map(|(name, enables)| (name.clone(), strings(enables))).collect(),
        dependencies: items(&json["dependencies"]).iter().map(dependency).collect(),
        metadata: json["metadata"].clone(),
    }
}

fn dependency(json: &Value) -> Dependency {
    Dependency {
        name: string(&json["name"]),
        key: string(&json[if json["rename"].is_null() { "name" } else { "rename" }]),
        requirement: string(&json["req"]),
        kind: match json["kind"].as_str() {
            Some("dev") => Kind::Dev,
            Some("build") => Kind::Build,
            _ => Kind::Normal,
        },
        is_optional: json["optional"] == true,
        is_for_some_targets: !json["target"].is_null(),
        features: strings(&json["features"]),
    }
}
