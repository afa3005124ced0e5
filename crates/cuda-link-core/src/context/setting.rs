//! One variable's value, cleaned of what shells and editors leave around it.

use std::fmt;

use crate::base::{Code, Finding, Result};

#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

impl Setting {
    pub fn new(name: String, raw: &str) -> Setting {
        let value = raw.trim();
        let unquoted = |quote| {
            value
                .strip_prefix(quote)?
                .strip_suffix(quote)
                .filter(|inner| !inner.contains(quote))
        };
        Setting {
            name,
            value: unquoted('"')
                .or_else(|| unquoted('\''))
                .unwrap_or(value)
                .trim()
                .to_owned(),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        match self.value.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(true),
            "0" | "false" | "no" | "off" => Ok(false),
            _ => Err(self.invalid("1 or 0")),
        }
    }

    /// The bytes in `500M`, `1.5 GB` or `2GiB`. A bare number could be bytes or gigabytes, so it is refused.
    pub fn size(&self) -> Result<u64> {
        let text = self.value.to_ascii_lowercase();
        let (number, unit) = text.split_at(
            text.find(|c: char| c.is_ascii_alphabetic())
                .unwrap_or(text.len()),
        );
        let prefix = unit.strip_suffix('b').unwrap_or(unit);
        let (prefix, base) = prefix
            .strip_suffix('i')
            .map_or((prefix, 1000_f64), |prefix| (prefix, 1024.0));
        let power = ["", "k", "m", "g", "t"]
            .iter()
            .position(|own| *own == prefix)
            .filter(|_| !unit.is_empty());
        match (number.trim().parse::<f64>(), power) {
            (Ok(number), Some(power)) if number > 0.0 => {
                Ok((number * base.powi(power as i32)) as u64)
            }
            _ => Err(self.invalid("a size with its unit, such as 500M or 20G")),
        }
    }

    pub fn invalid(&self, expected: &str) -> Finding {
        Finding::fault(Code::BadValue, format!("{self}, which is not understood"))
            .fix(format!("set {} to {expected}, or unset it", self.name))
    }

    /// Says what was expected in the folder that this names.
    pub fn expected(&self, what: impl fmt::Display) -> String {
        self.list_hint().map_or(format!("expected {what}"), |hint| {
            format!("{hint}; expected {what}")
        })
    }

    /// Explains the separator that `VAR=$VAR:/new` leaves behind.
    pub fn list_hint(&self) -> Option<String> {
        let without_drive = self.value.replace(":\\", "");
        let found = without_drive.chars().find(|c| matches!(c, ':' | ';'))?;
        let is_drive =
            self.value.get(1..3) == Some(":/") && self.value.matches([':', ';']).count() == 1;
        let separator = if found == ':' { "colon" } else { "semicolon" };
        (!is_drive).then(|| {
            format!(
                "the value has a {separator} in it, but {} names one folder, not a list",
                self.name
            )
        })
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} is \"{}\"",
            self.name,
            self.value.replace('\n', "\\n").replace('\r', "\\r")
        )
    }
}
