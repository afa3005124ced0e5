//! Builds cache keys. Each field goes in with its length, so no two lists of fields give one key.

use cuda_link_core::base::digest;

#[derive(Default)]
pub(super) struct Key(Vec<u8>);

impl Key {
    pub fn field(mut self, field: impl AsRef<[u8]>) -> Key {
        let field = field.as_ref();
        self.0
            .extend_from_slice(&(field.len() as u64).to_le_bytes());
        self.0.extend_from_slice(field);
        self
    }

    pub fn list(self, items: &[impl AsRef<[u8]>]) -> Key {
        let counted = self.field(items.len().to_string());
        items.iter().fold(counted, Key::field)
    }

    /// 64 hexadecimal digits.
    pub fn finish(self) -> String {
        digest::of_bytes(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_borders_between_fields_and_lists_count() {
        let keys = [
            Key::default().field("ab").field(""),
            Key::default().field("a").field("b"),
            Key::default().list(&["a"]).list(&["b", "c"]),
            Key::default().list(&["a", "b"]).list(&["c"]),
        ];
        assert_eq!(
            std::collections::HashSet::from(keys.map(Key::finish)).len(),
            4
        );
    }
}
