//! Gets text through nvcc and hipcc. Both hand each step to a shell, and nvcc splits lists at
//! commas.

use std::path::Path;

use cuda_link_core::base::{Code, Encoding, Finding, Os, Result, text};

/// nvcc's flag that hands `argument` to the host compiler as one word.
pub fn for_host(host_os: Os, argument: &str) -> String {
    let quoted = match host_os {
        // Here nvcc copies the text into a command file for cl, and removes nothing from it.
        Os::Windows if argument.contains([' ', '\t', ',', '"']) => in_windows_quotes(argument),
        Os::Windows => argument.to_owned(),
        // Quoted for the shell, then escaped for nvcc's list syntax.
        _ => text::shell_quote(argument)
            .replace('\\', r"\\")
            .replace(',', r"\,")
            .replace('"', "\\\""),
    };
    format!("-Xcompiler={quoted}")
}

/// The words in a list such as `-Xcompiler`'s. This undoes [`for_host`].
pub(super) fn split_forwarded(host_os: Os, list: &str) -> Vec<String> {
    if host_os == Os::Windows {
        return split_on_windows(list);
    }
    let (mut line, mut is_quoted, mut chars) = (String::new(), false, list.chars().peekable());
    while let Some(c) = chars.next() {
        is_quoted ^= c == '"';
        match c {
            '\\' => line.push(
                chars
                    .next_if(|next| ['\\', ',', '"'].contains(next))
                    .unwrap_or(c),
            ),
            ',' if !is_quoted => line.push(' '),
            _ => line.push(c),
        }
    }
    shlex::split(&line).unwrap_or_else(|| text::words(&line))
}

/// Splits at spaces and commas, by the rules of Microsoft's C runtime.
fn split_on_windows(list: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let (mut is_quoted, mut backslashes) = (false, 0);
    for c in list.chars() {
        match c {
            // Before a quote, each pair of backslashes is one, and a single one makes the quote
            // text.
            '"' if backslashes % 2 == 1 => {
                word.replace_range(word.len() - backslashes / 2 - 1.., "\"")
            }
            '"' => {
                word.truncate(word.len() - backslashes / 2);
                is_quoted = !is_quoted;
            }
            ' ' | '\t' | ',' if !is_quoted => words.push(std::mem::take(&mut word)),
            _ => word.push(c),
        }
        backslashes = if c == '\\' { backslashes + 1 } else { 0 };
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

/// One word by the rules of Microsoft's C runtime.
fn in_windows_quotes(word: &str) -> String {
    // nvcc takes a quote after any backslash for text, so the last backslashes stand outside.
    let (inner, last) = word.split_at(word.trim_end_matches('\\').len());
    let (mut quoted, mut backslashes) = (String::new(), 0);
    for c in inner.chars() {
        if c == '"' {
            quoted += &"\\".repeat(backslashes + 1);
        }
        backslashes = if c == '\\' { backslashes + 1 } else { 0 };
        quoted.push(c);
    }
    format!("\"{quoted}\"{last}")
}

/// `-I` or `-D` arguments. The host compiler preprocesses device code too, so those that nvcc would
/// mangle can go straight to it. Their order matters, so they all go one way or the other.
pub fn for_preprocessor(host_os: Os, arguments: Vec<String>) -> Vec<String> {
    let is_mangled = |argument: &String| {
        // On Windows nvcc makes each backslash in a folder a slash, which does no harm.
        let is_windows_folder = host_os == Os::Windows && argument.starts_with("-I");
        argument.contains([',', '$', '`', '"', '\''])
            || (argument.contains('\\') && !is_windows_folder)
            || argument.ends_with(|c: char| c == '\\' || c.is_whitespace())
    };
    if arguments.iter().any(is_mangled) {
        return arguments
            .iter()
            .map(|argument| for_host(host_os, argument))
            .collect();
    }
    arguments
}

/// On Windows hipcc joins its options into one line for cmd.exe, and quotes none of them.
pub fn for_hipcc(host_os: Os, arguments: Vec<String>) -> Result<Vec<String>> {
    /// cmd.exe takes 8191 characters. The rest is for the names of files, and for what hipcc adds.
    const MAX_LENGTH: usize = 7000;
    arguments
        .iter()
        .try_for_each(|argument| require_passable(argument))?;
    if host_os != Os::Windows {
        return Ok(arguments);
    }
    let quoted: Vec<_> = arguments.into_iter().map(for_cmd).collect::<Result<_>>()?;
    let length = quoted.join(" ").chars().count();
    if length > MAX_LENGTH {
        return Err(Finding::fault(
            Code::BadValue,
            "the compiler's command is longer than Windows allows",
        )
        .why(format!(
            "its options have {length} characters, and hipcc gets only {MAX_LENGTH} through cmd.exe"
        ))
        .fix("put the defines in a header, or name fewer include folders"));
    }
    Ok(quoted)
}

fn for_cmd(argument: String) -> Result<String> {
    const OPERATORS: [char; 5] = ['&', '|', '<', '>', '^'];
    let (true, Some((option, rest))) = (argument.starts_with('-'), argument.split_at_checked(2))
    else {
        return Ok(argument);
    };
    if rest.contains('%') || (rest.contains('"') && rest.contains(OPERATORS)) {
        return Err(cannot_pass(&argument)
            .why("hipcc hands it to cmd.exe, which would act on it")
            .fix(IN_A_HEADER));
    }
    let is_split = rest.contains([' ', '\t', '"']) || rest.contains(OPERATORS);
    Ok(if is_split {
        format!("{option}{}", in_windows_quotes(rest))
    } else {
        argument
    })
}

const IN_A_HEADER: &str = "rename it if it is a path, and else put the value in a header";

fn cannot_pass(text: &str) -> Finding {
    Finding::fault(
        Code::BadValue,
        format!("{text:?} cannot be passed to the compiler"),
    )
}

/// Refuses text that no quoting gets through.
pub fn require_passable(text: &str) -> Result<()> {
    if text.contains(['\n', '\r', '\0']) {
        return Err(cannot_pass(text)
            .why("it has a line break or a NUL in it")
            .fix("give each flag apart, on one line"));
    }
    match text.chars().find(|&c| !c.is_ascii() && Encoding::Local.encode(&c.to_string()).is_none()) {
        None => Ok(()),
        Some(missing) => Err(cannot_pass(text)
            .why(format!("the compiler reads its arguments in this system's code page, which has no {missing:?}"))
            .fix(format!(
                "{IN_A_HEADER}. Or turn on UTF-8 under \"Change system locale\" in Windows' region settings"
            ))),
    }
}

/// Whether nvcc and its shell both take this text as it stands.
pub fn is_plain(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_alphanumeric() || "/._-+@".contains(c))
}

/// nvcc and hipcc put the names of files into a shell command, inside double quotes.
pub(super) fn is_shell_safe(host_os: Os, path: &Path) -> bool {
    let special: &[char] = if host_os == Os::Windows {
        &['%']
    } else {
        &['$', '`', '"', '\\']
    };
    !path.to_string_lossy().contains(special)
}

#[cfg(test)]
mod tests {
    use cuda_link_core::testing::{for_seeds, hostile};

    use super::*;

    #[test]
    fn a_forwarded_word_is_read_back_as_it_was() {
        for_seeds(|rng| {
            let word = format!("-D{}", hostile(rng, &[]).replace(['\n', '\r'], ""));
            for host_os in [Os::Linux, Os::Windows] {
                let flag = for_host(host_os, &word);
                let list = flag.strip_prefix("-Xcompiler=").unwrap();
                assert_eq!(split_forwarded(host_os, list), [word.as_str()], "{flag}");
            }
        });
    }
}
