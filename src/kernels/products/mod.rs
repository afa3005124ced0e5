//! What is made from the objects: a device link, a static library, or files to embed.

pub(super) mod embed;
pub(super) mod library;
pub(super) mod needs;
