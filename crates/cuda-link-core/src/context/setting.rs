//! Parses the value of one variable, and words the error for a wrong one.

use std::fmt;

use crate::base::{Code, Finding, Result};

#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

impl Setting {
    /// Removes the white space and the pair of quotes that shells and editors leave around a value.
    pub fn new(name: String, raw: &str) -> Setting {
        let raw = raw.trim();
        let unquote = |quote| {
            let inner = raw.strip_prefix(quote)?.strip_suffix(quote)?;
            (!inner.contains(quote)).then_some(inner)
        };
        let unquoted = unquote('"').or(unquote('\'')).unwrap_or(raw);
        let value = unquoted.trim().to_owned();
        Setting { name, value }
    }

    pub fn flag(&self) -> Result<bool> {
        match self.value.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(true),
            "0" | "false" | "no" | "off" => Ok(false),
            _ => Err(self.invalid("1 or 0")),
        }
    }

    /// Parses a size such as `500M`, `1.5 GB` or `2GiB` into bytes. Refuses a bare number, which
    /// could mean bytes or gigabytes.
    pub fn size(&self) -> Result<u64> {
        parse_size(&self.value.to_ascii_lowercase())
            .ok_or_else(|| self.invalid("a size with its unit, such as 500M or 20G"))
    }

    /// Returns the fault for a value that is not what was `expected`.
    pub fn invalid(&self, expected: &str) -> Finding {
        Finding::fault(Code::BadValue, format!("{self}, which is not understood"))
            .fix(format!("set {} to {expected}, or unset it", self.name))
    }

    /// Returns the `why` of a fault about a folder that lacks `what`.
    pub fn expected(&self, what: impl fmt::Display) -> String {
        match self.list_hint() {
            Some(hint) => format!("{hint}; expected {what}"),
            None => format!("expected {what}"),
        }
    }

    /// Returns a hint if the value has a list separator in it, as `VAR=$VAR:/new` leaves behind.
    pub fn list_hint(&self) -> Option<String> {
        let Setting { name, value } = self;
        let is_drive = value.get(1..3) == Some(":/") && value.matches([':', ';']).count() == 1;
        if is_drive {
            return None;
        }
        let without_drives = value.replace(":\\", "");
        let found = without_drives.chars().find(|c| matches!(c, ':' | ';'))?;
        let separator = if found == ':' { "colon" } else { "semicolon" };
        Some(format!(
            "the value has a {separator} in it, but {name} names one folder, not a list"
        ))
    }
}

fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let number: f64 = number.trim().parse().ok()?;
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) = match unit.strip_suffix('i') {
        Some(prefix) => (prefix, 1024_f64),
        None => (unit, 1000.0),
    };
    let prefixes = ["", "k", "m", "g", "t"];
    let power = prefixes.iter().position(|&known| known == prefix)?;
    (number > 0.0).then(|| (number * base.powi(power as i32)) as u64)
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value.replace('\n', "\\n").replace('\r', "\\r");
        write!(f, "{} is \"{value}\"", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_seeds, hostile, parser_input, pick};

    #[test]
    fn no_text_panics_the_hint() {
        for_seeds(|rng| {
            let input = parser_input(rng);
            Setting::new("A".into(), &input).list_hint();
        });
    }

    #[test]
    fn a_value_is_the_same_in_quotes_and_spaces() {
        for_seeds(|rng| {
            let value = format!("/{}x", hostile(rng, &[]).replace(['"', '\''], ""));
            let typed = format!(
                "{}{1}{value}{1}{2}",
                pick(rng, &["", " "]),
                pick(rng, &["", "\"", "'"]),
                pick(rng, &["", " ", "\r\n"])
            );
            assert_eq!(Setting::new("A".into(), &typed).value, value);
        });
    }
}
