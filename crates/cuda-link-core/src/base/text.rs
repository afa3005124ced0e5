//! Small text helpers that several layers share.

use std::path::Path;

use semver::Version;

/// Reads the leading numbers of a version as vendors spell it: `2.15.0+cu132`, `v13.2`, `2.16.0a0`, `12`.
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

/// `13.2` for 13.2.86: the part of a version that decides compatibility.
pub fn release(version: &Version) -> String {
    format!("{}.{}", version.major, version.minor)
}

/// Every run of digits in `text`, for sorting names such as `cuda-12.10` after `cuda-12.9`.
pub fn numbers(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|part| part.parse().ok())
        .collect()
}

/// The number in a C header's `#define NAME 123`.
pub fn defined_number(header: &str, name: &str) -> Option<u64> {
    header.match_indices(name).find_map(|(at, _)| {
        let (before, after) = (&header[..at], &header[at + name.len()..]);
        let is_definition = before.trim_end().ends_with("define") && after.starts_with([' ', '\t']);
        is_definition.then(|| after.split_whitespace().next()?.parse().ok())?
    })
}

/// The value on a `name = value` line, with any type annotation and quotes removed.
pub fn assigned<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| {
        let (left, right) = line.split_once('=')?;
        let value = right.split(" #").next()?.trim().trim_matches(['"', '\'']);
        left.split(':')
            .next()?
            .trim()
            .eq_ignore_ascii_case(name)
            .then_some(value)
    })
}

/// Quotes one word for a POSIX shell.
pub fn shell_quote(word: &str) -> String {
    // shlex also quotes these, which matter only at a command's start or inside braces.
    let bare = word.replace([',', '=', '%'], "-");
    let quote = |word| {
        shlex::Quoter::new()
            .allow_nul(true)
            .quote(word)
            .unwrap_or_default()
    };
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

/// Splits at white space, keeping quoted stretches together. A backslash is text, as in a Windows path.
pub fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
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

/// Splits where nvcc splits the flags in its variables, and leaves each word as it is spelled.
pub fn spelled_words(line: &str) -> Vec<String> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_gap = |c: char| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        c.is_whitespace() && !is_quoted
    };
    line.split(is_gap)
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}

pub fn join_paths(paths: &[impl AsRef<Path>]) -> String {
    paths
        .iter()
        .map(|path| path.as_ref().display().to_string())
        .collect::<Vec<_>>()
        .join(", ")
}
