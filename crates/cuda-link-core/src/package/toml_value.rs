//! Looks values up in a parsed TOML document. `toml::Value` would need serde.

use toml::de::{DeTable, DeValue};

/// Returns the document's root table, or `None` if `text` is not TOML.
pub(super) fn parse(text: &str) -> Option<DeValue<'_>> {
    Some(DeValue::Table(DeTable::parse(text).ok()?.into_inner()))
}

/// Follows a path of `keys` through nested tables.
pub(super) fn get<'a>(table: &'a DeValue<'a>, keys: &[&str]) -> Option<&'a DeValue<'a>> {
    keys.iter()
        .try_fold(table, |table, key| Some(table.get(*key)?.get_ref()))
}

pub(super) fn string<'a>(table: &'a DeValue<'a>, keys: &[&str]) -> Option<&'a str> {
    get(table, keys)?.as_str()
}

/// Returns the items of the array at `keys`, or none if there is no array.
pub(super) fn items<'a>(table: &'a DeValue<'a>, keys: &[&str]) -> Vec<&'a DeValue<'a>> {
    let array = get(table, keys).and_then(DeValue::as_array);
    Vec::from_iter(array.into_iter().flatten().map(|item| item.get_ref()))
}

/// Returns `None` unless `value` is an array of strings.
pub(super) fn strings(value: &DeValue<'_>) -> Option<Vec<String>> {
    let items = value.as_array()?.iter();
    items
        .map(|item| item.get_ref().as_str().map(String::from))
        .collect()
}
