//! The Soluna runtime.
