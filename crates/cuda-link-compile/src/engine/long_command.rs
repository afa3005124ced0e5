//! Keeps nvcc's command within Windows' limit, by moving arguments into options files.

use cuda_link_core::base::{Code, Finding, Os, Result};

use super::flags::{self, Flag, Kind};
use super::scratch::Scratch;

/// Windows takes a command of 32767 characters, with its quotes.
const MAX_COMMAND: usize = 30_000;

/// The most characters that these words take once they are quoted and escaped.
fn length(words: &[String]) -> usize {
    words
        .iter()
        .map(|word| word.len() + word.matches(['"', '\\']).count() + 3)
        .sum()
}

fn fits_in_file(flag: &Flag) -> bool {
    let [word] = &flag.words[..] else {
        return false;
    };
    // No spelling gets a quote through an options file.
    let has_quote = word.contains('"') || word.ends_with('\\');
    let is_object = flag.kind == Kind::Input && word.ends_with(".o");
    !has_quote
        && (is_object || matches!(flag.kind, Kind::IncludeDir | Kind::Define | Kind::ForHost))
}

/// Returns `words` in their order, with runs of them in files if they would be too long.
pub fn shorten(scratch: &Scratch, words: Vec<String>) -> Result<Vec<String>> {
    if scratch.host != Os::Windows || length(&words) <= MAX_COMMAND {
        return Ok(words);
    }
    let flags = flags::parse(&words);
    let mut short = Vec::new();
    for (number, run) in flags
        .chunk_by(|a, b| fits_in_file(a) == fits_in_file(b))
        .enumerate()
    {
        let words = Vec::from_iter(run.iter().flat_map(|flag| flag.words.clone()));
        let extension = format!("{number}.options");
        let option = format!("--options-file=\"{}\"", scratch.file(&extension).display());
        if fits_in_file(&run[0]) && length(&words) >= option.len() {
            let lines = String::from_iter(words.iter().map(|word| format!("\"{word}\"\r\n")));
            scratch.write(&extension, &lines)?;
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
