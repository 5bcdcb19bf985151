//! The front end and the lane passes, through every device.
#![forbid(unsafe_code)]

#[path = "../shared/commands.rs"]
mod commands;
mod generator;
mod language;
mod maths;
mod random;
mod refusals;
mod sub_groups;
mod suites;
mod support;
