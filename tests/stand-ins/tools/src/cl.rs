//! STAND-IN for cl.exe. It logs what it is given to the folder `CL_LOG`, and has clang do the work.
//! It fails for an argument that has the text in `CL_FAILS_AT`.

use std::io::Write;
use std::path::Path;
use std::process::{self, Stdio, exit};
use std::time::UNIX_EPOCH;
use std::{env, fs};

use crate::code_page;

/// Makes clang pass for Microsoft's compiler, as far as the preprocessor goes.
const DISGUISE: &str = "clang --driver-mode=cl --target=x86_64-pc-windows-msvc -fms-compatibility-version=19.44 \
    -U__clang__ -U__llvm__ -Wno-everything -Xclang -fuse-line-directives";

pub fn run(program: &Path, given: &[String]) {
    let opened = |word: &String| {
        word.strip_prefix('@')
            .map_or(vec![word.clone()], command_file)
    };
    let arguments: Vec<_> = given.iter().flat_map(opened).collect();
    let id = format!(
        "{}-{}",
        UNIX_EPOCH.elapsed().unwrap().as_nanos(),
        process::id()
    );
    if let Some(dir) = env::var_os("CL_LOG") {
        let include = env::var("INCLUDE").unwrap_or_default();
        let log = format!(
            "{}\n{include}\n{}\n",
            program.display(),
            arguments.join("\n")
        );
        fs::write(Path::new(&dir).join(&id), log).unwrap();
    }
    if env::var("CL_FAILS_AT").is_ok_and(|text| arguments.iter().any(|word| word.contains(&text))) {
        exit(2);
    }
    let Some(mut clang) =
        crate::zig(program).filter(|_| !arguments.iter().any(|word| word == "-?"))
    else {
        return;
    };

    // clang reads a file with GNU's quoting as UTF-8, and a file has no limit on its length.
    let quoted = |word: &String| format!("\"{}\" ", word.replace('\\', r"\\").replace('"', "\\\""));
    let (list, text) = (
        env::temp_dir().join(id),
        String::from_iter(arguments.iter().map(quoted)),
    );
    fs::write(&list, text).unwrap();
    clang
        .args(DISGUISE.split_whitespace())
        .arg("--rsp-quoting=posix")
        .arg(format!("@{}", list.display()));
    let output = clang.stderr(Stdio::inherit()).output().unwrap();
    fs::remove_file(list).unwrap();
    let text = with_plain_names(&output.stdout);
    let is_utf8 = arguments
        .iter()
        .any(|word| ["/utf-8", "/execution-charset:utf-8"].contains(&word.as_str()));
    std::io::stdout()
        .write_all(&if is_utf8 {
            text.into_bytes()
        } else {
            code_page::encode(&text)
        })
        .unwrap();
    exit(output.status.code().unwrap());
}

/// Splits a command file by the rules of Microsoft's C runtime.
fn command_file(path: &str) -> Vec<String> {
    let bytes = fs::read(path).unwrap();
    let text = match bytes.strip_prefix("\u{feff}".as_bytes()) {
        Some(rest) => String::from_utf8_lossy(rest).into_owned(),
        None => code_page::decode(&bytes),
    };
    let (mut words, mut word, mut is_quoted, mut backslashes) =
        (Vec::new(), String::new(), false, 0);
    let mut characters = text.chars().chain(['\n']).peekable();
    while let Some(c) = characters.next() {
        if c == '\\' {
            backslashes += 1;
            continue;
        }
        word += &"\\".repeat(if c == '"' {
            backslashes / 2
        } else {
            backslashes
        });
        match c {
            '"' if backslashes % 2 == 1 || (is_quoted && characters.next_if_eq(&'"').is_some()) => {
                word.push(c)
            }
            '"' => is_quoted = !is_quoted,
            ' ' | '\t' if is_quoted => word.push(c),
            ' ' | '\t' | '\r' | '\n' => words.push(std::mem::take(&mut word)),
            _ => word.push(c),
        }
        backslashes = 0;
    }
    words.retain(|word| !word.is_empty());
    words
}

/// clang writes the bytes of a file name that are not ASCII in octal, and cl writes them as they are.
fn with_plain_names(preprocessed: &[u8]) -> String {
    let mut plain = Vec::new();
    for mut line in preprocessed.split_inclusive(|&byte| byte == b'\n') {
        let is_marker = line.starts_with(b"#line");
        while is_marker && let Some(at) = line.iter().position(|&byte| byte == b'\\') {
            let octal = line
                .get(at + 1..at + 4)
                .and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
            plain.extend_from_slice(&line[..if octal.is_some() { at } else { at + 2 }]);
            plain.extend(octal);
            line = &line[at + if octal.is_some() { 4 } else { 2 }..];
        }
        plain.extend_from_slice(line);
    }
    String::from_utf8_lossy(&plain).into_owned()
}
