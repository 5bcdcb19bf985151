//! Why the simulator stops a submission.

use std::fmt::Display;

/// A broken rule, in words.
#[derive(Debug)]
pub struct Violation(pub String);

/// The result of work that may break a rule.
pub type Checked<T = ()> = Result<T, Violation>;

impl Violation {
    /// Says where the rule was broken.
    pub fn at(self, place: impl Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

/// Why a submission did not reach the end of its batch.
#[derive(Debug)]
pub enum Stop {
    /// It did something that hardware would get wrong.
    Rejected(Violation),
    /// It used up its budget of instructions.
    Hung,
    /// Its context or the device was closed.
    Cancelled,
}

impl From<Violation> for Stop {
    fn from(violation: Violation) -> Self {
        Self::Rejected(violation)
    }
}

/// Returns a [`Violation`] with a formatted message.
macro_rules! reject {
    ($($message:tt)*) => {
        return Err($crate::sim::violation::Violation(format!($($message)*)).into())
    };
}

/// Rejects unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            $crate::sim::violation::reject!($($message)*);
        }
    };
}

pub(super) use {reject, require};
