//! The front end and the lane passes, through every device.
#![deny(unsafe_code)]

mod builtins;
#[path = "../shared/commands.rs"]
mod commands;
mod components;
mod conversions;
mod darktable;
mod dialects;
mod extensions;
mod extremes;
mod folding;
mod growth;
mod language;
mod layouts;
mod maths;
mod overloads;
mod piglit;
mod pointers;
mod programs;
mod random;
mod refusals;
mod rewrites;
mod scalars;
mod special_values;
mod sub_groups;
mod suites;
mod support;
mod toolchains;
mod traps;
mod waiting;
