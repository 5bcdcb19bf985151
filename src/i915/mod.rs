//! The i915 layer.
