//! What is written beside each object in `OUT_DIR`, so that a target folder needs no shared cache.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cuda_link_core::base::files;

const END: &str = "end\n";

/// What a compile took.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub took: Duration,
    /// The bytes of memory of its largest step, if that is known.
    pub peak: Option<u64>,
}

impl Cost {
    pub(super) fn text(self) -> String {
        format!("{}:{}", self.took.as_millis(), self.peak.unwrap_or(0))
    }

    pub(super) fn parse(text: &str) -> Option<Cost> {
        let (took, peak) = text.split_once(':')?;
        Some(Cost {
            took: Duration::from_millis(took.parse().ok()?),
            peak: peak.parse().ok().filter(|&peak| peak > 0),
        })
    }
}

/// What a compile leaves besides its output.
#[derive(Clone, Default)]
pub struct Notes {
    pub cost: Cost,
    /// All that the compiler printed.
    pub said: String,
}

impl Notes {
    /// One line, without its end.
    pub fn line(&self) -> String {
        format!(
            "{} {}",
            self.cost.text(),
            self.said.replace('\r', "").replace('\n', "\x1e")
        )
    }

    pub fn parse(line: &str) -> Option<Notes> {
        let (cost, said) = line.split_once(' ')?;
        Some(Notes {
            cost: Cost::parse(cost)?,
            said: said.replace('\x1e', "\n"),
        })
    }
}

pub(super) struct Receipt {
    /// Whether the object is the one that this was written for, and was made from what it describes.
    pub vouches: bool,
    /// The digests of the compiler and of the arguments.
    pub compiler: String,
    pub arguments: String,
    pub notes: Notes,
    pub description: String,
}

fn path_for(object: &Path) -> PathBuf {
    object.with_file_name(format!("{}.inputs", files::name(object)))
}

impl Receipt {
    pub fn read(object: &Path) -> Option<Receipt> {
        let text = files::read_text(&path_for(object)).ok()?;
        let mut lines = text.strip_suffix(END)?.splitn(5, '\n');
        Some(Receipt {
            vouches: Some(lines.next()?) == files::stamp(object).as_deref(),
            compiler: lines.next()?.to_owned(),
            arguments: lines.next()?.to_owned(),
            notes: Notes::parse(lines.next()?)?,
            description: lines.next()?.to_owned(),
        })
    }

    /// Moves `made` into place as `object`. The old receipt goes first and the new one comes last.
    pub fn install(&self, made: &Path, object: &Path) -> io::Result<()> {
        let path = path_for(object);
        files::patiently(|| std::fs::remove_file(&path))
            .or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
        files::rename(made, object).or_else(|_| std::fs::copy(made, object).map(drop))?;
        let Receipt {
            compiler,
            arguments,
            notes,
            description,
            ..
        } = self;
        let stamp = files::stamp(object)
            .filter(|_| self.vouches)
            .unwrap_or_default();
        files::write(
            &path,
            format!(
                "{stamp}\n{compiler}\n{arguments}\n{}\n{description}{END}",
                notes.line()
            )
            .as_bytes(),
        )
    }
}
