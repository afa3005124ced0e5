//! What a compile leaves besides its output, and how that is stored.

use std::io::{self, BufRead, Read};
use std::time::Duration;

use cuda_link_core::base::text;

use crate::engine::outcome::Cost;

/// The paths in it are portable: see `PathMap::text_to_portable`.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub cost: Cost,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The paths for the depfile, each on a line. It is empty unless a depfile was asked for.
    pub files_read: Vec<u8>,
}

impl Report {
    /// A line with the cost and three lengths, followed by the three texts.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Report {
            cost,
            stdout,
            stderr,
            files_read,
        } = self;
        let header = format!(
            "{} {} {} {} {}\n",
            cost.time.as_millis(),
            cost.peak_memory.unwrap_or(0),
            stdout.len(),
            stderr.len(),
            files_read.len()
        );
        [header.as_bytes(), stdout, stderr, files_read].concat()
    }

    /// Reads just as much as [`Report::to_bytes`] wrote.
    pub fn read(reader: &mut impl BufRead) -> io::Result<Report> {
        let [milliseconds, peak, stdout, stderr, files_read] =
            text::numbers(&read_line(reader)?)[..]
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        Ok(Report {
            cost: Cost {
                time: Duration::from_millis(milliseconds),
                peak_memory: if peak > 0 { Some(peak) } else { None },
            },
            stdout: read_exactly(reader, stdout)?,
            stderr: read_exactly(reader, stderr)?,
            files_read: read_exactly(reader, files_read)?,
        })
    }
}

/// One short line of a header, without its end.
pub fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.take(256).read_line(&mut line)?;
    Ok(line
        .strip_suffix('\n')
        .ok_or(io::ErrorKind::InvalidData)?
        .to_owned())
}

/// The length may be damaged, so nothing is allocated ahead.
fn read_exactly(reader: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_read_whole_or_not_at_all() {
        let report = Report {
            stdout: b"a\r\n\xff".into(),
            stderr: b"\0\n".into(),
            ..Report::default()
        };
        let bytes = report.to_bytes();
        assert_eq!(Report::read(&mut &bytes[..]).unwrap().to_bytes(), bytes);
        assert!((0..bytes.len()).all(|length| Report::read(&mut &bytes[..length]).is_err()));
    }
}
