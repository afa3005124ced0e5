//! The file beside an output that says what it was made from, so that it stays valid without the
//! shared cache.

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use cuda_link_core::base::files;

use super::manifest::Manifest;
use super::report::{Report, read_line};

/// Shows that the file is whole.
const END: &str = "end\n";

pub(super) struct Stamp {
    /// Whether the output is the one that this was written for, and the manifest is complete.
    pub is_valid: bool,
    pub compiler_key: String,
    pub command_key: String,
    pub report: Report,
    pub manifest: Manifest,
}

fn path_for(output: &Path) -> PathBuf {
    output.with_file_name(format!("{}.inputs", files::name(output)))
}

impl Stamp {
    pub fn read(output: &Path) -> io::Result<Stamp> {
        let mut reader = BufReader::new(files::open(&path_for(output))?);
        let is_valid = Some(read_line(&mut reader)?) == files::stamp(output);
        let compiler_key = read_line(&mut reader)?;
        let command_key = read_line(&mut reader)?;
        let report = Report::read(&mut reader)?;
        let rest = io::read_to_string(reader)?;
        let manifest = Manifest::parse(rest.strip_suffix(END).ok_or(io::ErrorKind::InvalidData)?);
        Ok(Stamp {
            is_valid: is_valid && manifest.is_some(),
            compiler_key,
            command_key,
            report,
            manifest: manifest.unwrap_or_default(),
        })
    }

    /// To be called before the output is replaced.
    pub fn remove(output: &Path) -> io::Result<()> {
        let path = path_for(output);
        if !path.exists() {
            return Ok(());
        }
        files::retry_while_locked(|| std::fs::remove_file(&path))
    }

    /// To be called after the output has been replaced.
    pub fn write(&self, output: &Path) -> io::Result<()> {
        let size_and_time = if self.is_valid {
            files::stamp(output)
        } else {
            None
        };
        let header = format!(
            "{}\n{}\n{}\n",
            size_and_time.unwrap_or_default(),
            self.compiler_key,
            self.command_key
        );
        let manifest = format!("{}{END}", self.manifest);
        files::write(
            &path_for(output),
            &[
                header.as_bytes(),
                &self.report.to_bytes(),
                manifest.as_bytes(),
            ]
            .concat(),
        )
    }
}
