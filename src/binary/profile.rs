//! A profile: the variants that a run used. `docs/shipping.md` describes the format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stored::{Format, Unreadable};
use super::{Choice, Facts, Signature};

const FORMAT: Format = Format { magic: b"CRULPROF", version: 1 };

/// How to make a variant again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blueprint {
    pub facts: Facts,
    pub choices: Vec<Choice>,
    /// The sizes and integer arguments of a launch that it must serve, by offset, or nothing.
    pub example: BTreeMap<u32, u32>,
}

/// One kernel's part of a profile.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProfiledKernel {
    pub name: String,
    /// Its [parameters](Self::params_of), which give the offsets their meaning.
    pub params: Vec<String>,
    pub variants: Vec<Blueprint>,
}

impl ProfiledKernel {
    /// Each parameter as C declares it.
    pub fn params_of(signature: &Signature) -> Vec<String> {
        signature.params.iter().map(ToString::to_string).collect()
    }
}

/// What a profile holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProfileContents {
    /// The name of the target on which the choices were timed.
    pub target: String,
    /// The kernels that were launched.
    pub kernels: Vec<ProfiledKernel>,
}

impl ProfileContents {
    pub fn write(&self) -> Vec<u8> {
        FORMAT.write(self)
    }

    pub fn read(bytes: &[u8]) -> Result<Self, Unreadable> {
        FORMAT.read(bytes).map(|(contents, _)| contents)
    }
}
