//! The public API, used as a program would use it.
#![forbid(unsafe_code)]

#[macro_use]
mod support;

mod arguments;
mod bad_input;
mod cancel;
mod example;
mod faults;
mod images;
mod memory;
mod ordering;
mod process;
mod scenarios;
mod states;
mod variants;
mod wakers;
