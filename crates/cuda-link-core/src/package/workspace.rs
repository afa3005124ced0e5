//! Parses the output of `cargo metadata`. The `cargo_metadata` crate would bring `syn` into every
//! user's build.

use std::collections::HashMap;
use std::path::PathBuf;

use jzon::JsonValue;

pub struct Workspace {
    pub root: PathBuf,
    pub target_dir: PathBuf,
    /// Cargo reports this from 1.91 on.
    pub build_dir: Option<PathBuf>,
    pub members: HashMap<String, Member>,
}

pub struct Member {
    /// `lib`, `bin` and so on, for all of the member's targets.
    pub target_kinds: Vec<String>,
    /// Each feature, with the items that it enables.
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
    /// The name in the manifest and its features, which differs from `name` after a rename.
    pub key: String,
    pub requirement: String,
    pub kind: Kind,
    pub is_optional: bool,
    /// Whether it is declared under `[target.'...']`.
    pub is_for_some_targets: bool,
    pub features: Vec<String>,
}

impl Dependency {
    pub(super) fn has_feature(&self, feature: &str) -> bool {
        self.features.iter().any(|listed| listed == feature)
    }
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
        let entry = |package: &JsonValue| (string(&package["name"]), member(package));
        Ok(Workspace {
            root: string(&json["workspace_root"]).into(),
            target_dir: string(&json["target_directory"]).into(),
            build_dir: json["build_directory"].as_str().map(PathBuf::from),
            members: json["packages"].members().map(entry).collect(),
        })
    }
}

fn member(json: &JsonValue) -> Member {
    let kinds = |target: &JsonValue| strings(&target["kind"]);
    let feature = |(name, items): (&str, _)| (name.to_owned(), strings(items));
    Member {
        target_kinds: json["targets"].members().flat_map(kinds).collect(),
        features: json["features"].entries().map(feature).collect(),
        dependencies: json["dependencies"].members().map(dependency).collect(),
    }
}

fn dependency(json: &JsonValue) -> Dependency {
    let name = string(&json["name"]);
    Dependency {
        key: json["rename"].as_str().unwrap_or(&name).to_owned(),
        name,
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
