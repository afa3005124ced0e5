//! Gets text through nvcc and hipcc. Both hand each step to a shell, and nvcc splits lists at commas.

use cuda_link_core::base::{Code, Encoding, Finding, Os, Result, text};

/// An argument that reaches the host compiler whole.
pub(super) fn for_host(host_os: Os, argument: &str) -> String {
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

/// `-I` or `-D` arguments. The host compiler preprocesses device code too, so those that nvcc would mangle can go
/// straight to it. Their order matters, so they all go one way or the other.
pub(super) fn for_preprocessor(host_os: Os, arguments: Vec<String>) -> Vec<String> {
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
pub(super) fn for_hipcc(host_os: Os, arguments: Vec<String>) -> Result<Vec<String>> {
    /// cmd.exe takes 8191 characters. The rest is for the names of files, and for what hipcc adds.
    const MAX_LENGTH: usize = 7000;
    arguments
        .iter()
        .try_for_each(|argument| require_whole(argument))?;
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
    let Some((option, rest)) = argument
        .split_at_checked(2)
        .filter(|_| argument.starts_with('-'))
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
pub fn require_whole(text: &str) -> Result<()> {
    if text.contains(['\n', '\r', '\0']) {
        return Err(cannot_pass(text)
            .why("it has a line break or a NUL in it")
            .fix("give each flag apart, on one line"));
    }
    match text.chars().find(|&c| !c.is_ascii() && Encoding::Local.encode(&c.to_string()).is_none()) {
        None => Ok(()),
        Some(lacking) => Err(cannot_pass(text)
            .why(format!("the compiler reads its arguments in this system's code page, which has no {lacking:?}"))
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
