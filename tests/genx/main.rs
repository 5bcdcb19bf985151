//! The Gen compiler: its code against the `cpu` device on both simulators, and against `iga64`.

mod assembler;
#[path = "../shared/commands.rs"]
mod commands;
mod control;
mod groups;
mod memory;
mod operations;
mod suites;
mod support;
