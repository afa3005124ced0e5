//! Parses versions and simple definitions out of text, and splits and quotes command lines.

use std::path::Path;

use semver::Version;

/// Parses the leading numbers of a version such as `2.15.0+cu132`, `v13.2`, `2.16.0a0` or `12`.
pub fn version(text: &str) -> Option<Version> {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || "vV\u{feff}".contains(c));
    let end = text
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(text.len());
    let mut numbers = text[..end].split('.').map_while(|part| part.parse().ok());
    Some(Version::new(
        numbers.next()?,
        numbers.next().unwrap_or(0),
        numbers.next().unwrap_or(0),
    ))
}

/// Returns `13.2` for 13.2.86: the part of a version that decides compatibility.
pub fn release(version: &Version) -> String {
    format!("{}.{}", version.major, version.minor)
}

/// Returns every run of digits in `text`, for sorting `cuda-12.10` after `cuda-12.9`.
pub fn numbers(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|part| part.parse().ok())
        .collect()
}

/// Returns the number in a C header's `#define NAME 123`.
pub fn defined_number(header: &str, name: &str) -> Option<u64> {
    header.match_indices(name).find_map(|(at, _)| {
        let (before, after) = (&header[..at], &header[at + name.len()..]);
        if !before.trim_end().ends_with("define") || !after.starts_with([' ', '\t']) {
            return None;
        }
        after.split_whitespace().next()?.parse().ok()
    })
}

/// Returns the value on a line such as `name = value` or `name: str = "value" # comment`.
pub fn assigned<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| {
        let (left, right) = line.split_once('=')?;
        let key = left.split(':').next()?.trim();
        let value = right.split(" #").next()?.trim().trim_matches(['"', '\'']);
        key.eq_ignore_ascii_case(name).then_some(value)
    })
}

/// Quotes one word for a POSIX shell.
pub fn shell_quote(word: &str) -> String {
    // shlex also quotes these, which matter only at a command's start or inside braces.
    let bare = word.replace([',', '=', '%'], "-");
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |word| quoter.quote(word).unwrap_or_default();
    if quote(&bare) == bare {
        word.to_owned()
    } else {
        quote(word).into_owned()
    }
}

/// Quotes one word for PowerShell.
pub fn powershell_quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', "''"))
}

/// Splits at white space outside quotes, and removes the quotes. A backslash escapes nothing, since
/// it may be part of a Windows path.
pub fn words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    for c in line.chars() {
        match quote {
            Some(open) if c == open => quote = None,
            None if c == '"' || c == '\'' => quote = Some(c),
            None if c.is_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(c),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

/// Splits as nvcc splits the flags in its variables, and keeps each word's quotes and backslashes.
pub fn spelled_words(line: &str) -> Vec<String> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_gap = |c: char| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        c.is_whitespace() && !is_quoted
    };
    let words = line.split(is_gap).filter(|word| !word.is_empty());
    words.map(String::from).collect()
}

/// Joins paths with commas, for a message.
pub fn join_paths(paths: &[impl AsRef<Path>]) -> String {
    let texts = paths.iter().map(|path| path.as_ref().to_string_lossy());
    Vec::from_iter(texts).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_seeds, parser_input, pick};

    #[test]
    fn no_text_panics_a_parser() {
        for_seeds(|rng| {
            let input = parser_input(rng);
            version(&input);
            defined_number(&input, "X");
            assigned(&input, "a");
            assert!(words(&input).iter().all(|word| !word.is_empty()));
        });
    }

    #[test]
    fn a_version_is_read_through_any_suffix_header_or_assignment() {
        for_seeds(|rng| {
            let version = Version::new(rng.u64(..100), rng.u64(..100), rng.u64(..100));
            let spelled = format!(
                "{}{version}{}",
                pick(rng, &["", " ", "v"]),
                pick(rng, &["", "+cu132", "a0+git1", ".dev20260101", "\r\n"])
            );
            assert_eq!(super::version(&spelled).as_ref(), Some(&version));
            let module = format!(
                "__all__ = ['cuda']\r\ncuda{}= {1}{version}{1} # built\n",
                pick(rng, &["", " ", ": Optional[str] "]),
                pick(rng, &["'", "\""])
            );
            assert_eq!(assigned(&module, "cuda"), Some(&*version.to_string()));
            let header = format!(
                "#if X > 1\n#define MAX_X 3\n#define X_OLD 4\n#{}define X\t{}\n",
                pick(rng, &["", "  "]),
                version.major
            );
            assert_eq!(defined_number(&header, "X"), Some(version.major));
        });
    }
}
