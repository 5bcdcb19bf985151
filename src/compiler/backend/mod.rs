//! Code generators, one per kind of device.

pub mod genx;
