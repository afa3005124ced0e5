//! The parts of `cargo metadata`'s answer that we use. `cargo_metadata` would bring `syn` into every build.

use std::collections::HashMap;
use std::path::PathBuf;

use jzon::JsonValue;

pub struct Workspace {
    pub root: PathBuf,
    pub target_dir: PathBuf,
    /// Cargo states it from 1.91 on.
    pub build_dir: Option<PathBuf>,
    pub members: HashMap<String, Member>,
}

pub struct Member {
    /// `lib`, `bin` and so on, for all of its targets.
    pub target_kinds: Vec<String>,
    /// Each feature, and what it turns on.
    pub features: Vec<(String, Vec<String>)>,
    pub dependencies: Vec<Dependency>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Normal,
    Dev,
    Build,
}

pub struct Dependency {
    pub name: String,
    /// What the manifest and its features call it.
    pub key: String,
    pub requirement: String,
    pub kind: Kind,
    pub is_optional: bool,
    pub is_for_some_targets: bool,
    pub features: Vec<String>,
}

fn string(value: &JsonValue) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn strings(list: &JsonValue) -> Vec<String> {
    list.members().map(string).collect()
}

impl Workspace {
    pub fn parse(answer: &str) -> jzon::Result<Workspace> {
        let json = jzon::parse(answer)?;
        Ok(Workspace {
            root: string(&json["workspace_root"]).into(),
            target_dir: string(&json["target_directory"]).into(),
            build_dir: json["build_directory"].as_str().map(PathBuf::from),
            members: json["packages"]
                .members()
                .map(|own| (string(&own["name"]), member(own)))
                .collect(),
        })
    }
}

fn member(json: &JsonValue) -> Member {
    Member {
        target_kinds: json["targets"]
            .members()
            .flat_map(|target| strings(&target["kind"]))
            .collect(),
        features: json["features"]
            .entries()
            .map(|(name, enables)| (name.to_owned(), strings(enables)))
            .collect(),
        dependencies: json["dependencies"].members().map(dependency).collect(),
    }
}

fn dependency(json: &JsonValue) -> Dependency {
    Dependency {
        name: string(&json["name"]),
        key: string(
            &json[if json["rename"].is_null() {
                "name"
            } else {
                "rename"
            }],
        ),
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
