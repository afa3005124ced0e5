//! Rewrites the places in a compiler's messages as rustc spells them, so that editors and terminals
//! can open them.

use std::path::{Path, PathBuf};

use cuda_link_core::base::files;
use cuda_link_core::context::Machine;

/// What gcc and clang put before the place of an `#include`.
const LEADS: [&str; 2] = ["In file included from ", "from "];

pub(super) struct Locations {
    /// Where the compiler runs.
    package: PathBuf,
    /// Where cargo's own messages start from. Without it, paths are given in full.
    workspace: Option<PathBuf>,
}

/// The start of a message, as in `a.cu(3): error` from nvcc or `a.cu:3:16: error` from gcc.
struct Place<'a> {
    lead: &'a str,
    path: &'a str,
    line: usize,
    is_from_nvcc: bool,
    rest: &'a str,
}

impl<'a> Place<'a> {
    fn parse(message: &'a str) -> Option<Place<'a>> {
        let lead = LEADS
            .iter()
            .find(|lead| message.trim_start().starts_with(**lead));
        let (lead, text) =
            message.split_at(lead.map_or(0, |lead| message.find(lead).unwrap_or(0) + lead.len()));
        text.match_indices(['(', ':']).find_map(|(at, sign)| {
            let after = &text[at + 1..];
            let (digits, rest) = after.split_at(after.find(|c: char| !c.is_ascii_digit())?);
            let is_from_nvcc = sign == "(";
            let rest = if is_from_nvcc {
                rest.strip_prefix(')')
                    .filter(|rest| rest.starts_with(':'))?
            } else {
                rest
            };
            Some(Place {
                lead,
                path: &text[..at],
                line: digits.parse().ok()?,
                is_from_nvcc,
                rest,
            })
        })
    }
}

impl Locations {
    pub fn new(machine: &Machine) -> Locations {
        Locations {
            package: machine.package_dir.clone(),
            workspace: machine.workspace_dir.clone(),
        }
    }

    pub fn rewrite(&self, messages: &str) -> String {
        let lines = Vec::from_iter(messages.lines());
        let mut rewritten = String::new();
        for (index, line) in lines.iter().enumerate() {
            rewritten += &self
                .rewrite_line(line, &lines[index + 1..])
                .unwrap_or_else(|| line.to_string());
            rewritten.push('\n');
        }
        rewritten
    }

    fn rewrite_line(&self, message: &str, following: &[&str]) -> Option<String> {
        let Place {
            lead,
            path,
            line,
            is_from_nvcc,
            rest,
        } = Place::parse(message)?;
        let file = files::tidy(&self.package.join(path));
        if !file.is_file() {
            return None;
        }
        let column = if is_from_nvcc {
            column(&file, line, following)
        } else {
            None
        };
        let column = column
            .map(|column| format!(":{column}"))
            .unwrap_or_default();
        let shown = self
            .workspace
            .as_ref()
            .and_then(|root| file.strip_prefix(root).ok())
            .unwrap_or(&file);
        Some(format!("{lead}{}:{line}{column}{rest}", shown.display()))
    }
}

/// nvcc states no column, but quotes the preprocessed line with a caret below. That gives the
/// column if the text before the caret is the source's own, apart from white space.
fn column(file: &Path, line: usize, following: &[&str]) -> Option<usize> {
    let indented = Vec::from_iter(following.iter().take_while(|text| text.starts_with(' ')));
    let pair = indented.windows(2).find(|pair| pair[1].trim() == "^")?;
    let quoted = Vec::from_iter(
        pair[0]
            .chars()
            .take(pair[1].find('^')? + 1)
            .filter(|c| !c.is_whitespace()),
    );
    let source = files::read_text(file).ok()?;
    let visible = source
        .lines()
        .nth(line.checked_sub(1)?)?
        .chars()
        .enumerate()
        .filter(|(_, c)| !c.is_whitespace());
    let (positions, characters): (Vec<_>, Vec<_>) = visible.take(quoted.len()).unzip();
    if characters == quoted {
        positions.last().map(|position| position + 1)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_start_at_the_workspace_and_have_a_column_where_one_is_known() {
        let root = tempfile::tempdir().unwrap();
        let package = root.path().join("k");
        files::write(
            &package.join("h.cuh"),
            b"\n\tint  f() { return x; }\nint g = MACRO(y);\n",
        )
        .unwrap();
        let locations = Locations {
            package,
            workspace: Some(root.path().to_owned()),
        };
        let shown = Path::new("k").join("h.cuh").display().to_string();
        for (message, expected) in [
            (
                "h.cuh(2): error: x\n   int f() { return x; }\n                    ^",
                "PATH:2:20: error: x",
            ),
            (
                "h.cuh(3): error: y\n  int g = y;\n          ^",
                "PATH:3: error: y",
            ),
            (
                "In file included from ./h.cuh:2,",
                "In file included from PATH:2,",
            ),
            ("h.cuh:2:5: warning: z", "PATH:2:5: warning: z"),
            ("ptxas other.ptx(4): error", "ptxas other.ptx(4): error"),
        ] {
            assert_eq!(
                locations.rewrite(message).lines().next().unwrap(),
                expected.replace("PATH", &shown)
            );
        }
    }
}
