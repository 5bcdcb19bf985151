//! The compiled variants of one kernel: which runs a launch, and which are worth making.
//!
//! | Module | Job |
//! |---|---|
//! | [`kernel`] | the way in, and the jobs on compiler threads |
//! | [`roster`], [`variant`] | the list of variants: selection, requests and eviction, with no thread or clock |
//! | [`observe`], [`words`] | what is true of a launch, exactly and as a class |
//! | [`guard`] | the tests that make it sound to run some code |
//! | [`ledger`] | where the time goes, and so which variant has been earned |
//! | [`tuner`], [`search`] | timing one variant's forms, and which to try next |
//! | [`misses`] | why launches missed their fast code |
//! | [`on_demand`] | code that launches wait for |
//! | [`history`], `blueprint` | what earlier processes left in the cache, and in a profile |

#[cfg(feature = "compiler")]
mod blueprint;
mod guard;
mod history;
mod kernel;
mod ledger;
mod misses;
mod observe;
mod on_demand;
mod roster;
mod search;
#[cfg(test)]
mod tests;
mod tuner;
mod variant;
mod words;

#[cfg(feature = "compiler")]
pub use blueprint::{blueprint_fits, blueprint_for, example_block};
#[cfg(feature = "compiler")]
pub use history::{History, Standing};
pub use kernel::{Origin, Variants, Wide};
#[cfg(feature = "compiler")]
pub use roster::Policy;
#[cfg(feature = "compiler")]
pub use variant::specificity;
pub use words::Hint;
