//! The exec layer.
