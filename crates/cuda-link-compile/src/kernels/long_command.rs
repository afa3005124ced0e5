//! Keeps nvcc's command within Windows' limit, by moving arguments into files.

use cuda_link_core::base::{Code, Finding, Os, Result};

use super::scratch::Scratch;
use super::toolchain::flag::{self, Flag};

/// Windows takes a command of 32767 characters, with its quotes.
const MAX_COMMAND: usize = 30_000;

/// At most this long, once each word is quoted and escaped.
fn length(words: &[String]) -> usize {
    words
        .iter()
        .map(|word| word.len() + word.matches(['"', '\\']).count() + 3)
        .sum()
}

/// Whether it is a folder, a define, a host flag or an object that a file can hold.
fn suits_file(flag: &Flag<'_>) -> bool {
    let [word] = flag.words else { return false };
    // No spelling gets a quote through such a file.
    if word.contains('"') || word.ends_with('\\') {
        return false;
    }
    let is_option = word.len() > 2
        && ["-I", "-D", "-Xcompiler="]
            .iter()
            .any(|start| word.starts_with(start));
    let is_object = word.ends_with(".o") && !word.starts_with('-');
    is_option || is_object
}

/// `args` in their order, with runs of them in files of the `scratch` if they would be too long.
pub(super) fn shortened(scratch: &Scratch, index: usize, args: &[String]) -> Result<Vec<String>> {
    if scratch.host != Os::Windows || length(args) <= MAX_COMMAND {
        return Ok(args.to_vec());
    }
    let mut short = Vec::new();
    for (number, run) in flag::parse(args)
        .chunk_by(|a, b| suits_file(a) == suits_file(b))
        .enumerate()
    {
        let words = Vec::from_iter(run.iter().flat_map(|flag| flag.words).cloned());
        let extension = format!("{number}.options");
        let option = format!(
            "--options-file=\"{}\"",
            scratch.file(index, &extension).display()
        );
        if suits_file(&run[0]) && length(&words) >= option.len() {
            let lines = String::from_iter(words.iter().map(|word| format!("\"{word}\"\r\n")));
            scratch.write(index, &extension, &lines)?;
            short.push(option);
        } else {
            short.extend(words);
        }
    }
    if length(&short) > MAX_COMMAND {
        return Err(Finding::fault(
            Code::BadValue,
            "the compiler's command is longer than Windows allows",
        )
        .why(format!(
            "{} of its arguments cannot go into a file, as they need quotes",
            short.len()
        ))
        .fix(
            "put the defines in a header, and pass that with .flags([\"-include\", \"that.h\"])",
        ));
    }
    Ok(short)
}
