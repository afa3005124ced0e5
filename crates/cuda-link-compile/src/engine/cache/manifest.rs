//! The list of all that a result was made from.

use std::fmt;

/// Something that a compile depends on. Its paths are portable: see `PathMap::to_portable`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Input {
    /// A file that was read. Its fingerprint is its digest.
    File(String),
    /// A name that was sought on the include path. Its fingerprint says which folders have it.
    Header(String),
    /// A path beside a source where a header was sought. Its fingerprint says whether one is there.
    Beside(String),
    /// A folder whose full path the result depends on. Its fingerprint is a digest of that path.
    Folder(String),
}

impl Input {
    /// The folder that the compiler runs in.
    pub fn working_dir() -> Input {
        Input::Folder(".".to_owned())
    }

    /// Says in words that its fingerprint is another.
    pub fn explain_change(&self) -> String {
        match self {
            Input::File(path) => format!("{} changed", path.trim_start_matches("./")),
            Input::Header(name) | Input::Beside(name) => {
                format!("{name} came or went where headers are sought")
            }
            Input::Folder(_) => "the package changed".to_owned(),
        }
    }
}

/// Each input with its fingerprint. As text, each is a line such as `DIGEST file ./k/a.cu`.
#[derive(Default)]
pub(super) struct Manifest(pub Vec<(Input, String)>);

impl Manifest {
    /// Returns `None` if the text is damaged or empty.
    pub fn parse(text: &str) -> Option<Manifest> {
        let entries: Vec<_> = text.lines().map(parse_line).collect::<Option<_>>()?;
        if entries.is_empty() {
            None
        } else {
            Some(Manifest(entries))
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.0.iter().map(|(input, _)| input)
    }
}

fn parse_line(line: &str) -> Option<(Input, String)> {
    let (fingerprint, rest) = line.split_once(' ')?;
    let input = match rest.split_once(' ')? {
        ("file", path) => Input::File(path.to_owned()),
        ("header", name) => Input::Header(name.to_owned()),
        ("beside", path) => Input::Beside(path.to_owned()),
        ("folder", path) => Input::Folder(path.to_owned()),
        _ => return None,
    };
    Some((input, fingerprint.to_owned()))
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (input, fingerprint) in &self.0 {
            let (kind, name) = match input {
                Input::File(path) => ("file", path.as_str()),
                Input::Header(name) => ("header", name.as_str()),
                Input::Beside(path) => ("beside", path.as_str()),
                Input::Folder(path) => ("folder", path.as_str()),
            };
            writeln!(f, "{fingerprint} {kind} {name}")?;
        }
        Ok(())
    }
}
