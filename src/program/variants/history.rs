//! What earlier processes learned about one kernel's variants.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::binary::{Choice, Facts};
use crate::device::Executable;

/// How far the tuning of one variant has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Standing {
    pub facts: Facts,
    /// Whether it is for a class that launches showed, and was not earned by time.
    pub is_class: bool,
    /// What its fastest form was compiled with, and how long that took.
    pub choices: Vec<Choice>,
    pub cost: Duration,
    /// The choices of each form that has been tried, and whether that is all.
    pub tried: Vec<Vec<Choice>>,
    pub is_tuned: bool,
}

/// How far each of a kernel's variants was tuned, from the disk cache.
pub struct History {
    /// The latest first, each with the code of its fastest form if that was loaded with the program.
    pub known: Vec<(Standing, Option<Executable>)>,
    /// Writes a newer standing to the cache.
    pub keep: Box<dyn Fn(Standing) + Send + Sync>,
}
