//! Questions about a kernel that change nothing in it.

mod affine;
mod counted;
pub mod first_writes;
mod float_bounds;
pub mod induction;
mod needed;
mod origins;
mod profile;
mod range;
pub mod speed_notes;
mod steps;
mod typical;
mod uniformity;
pub mod waiting;

pub use affine::Affine;
pub use counted::Counted;
pub use needed::needed_values;
pub use origins::Origins;
pub use profile::Profile;
pub use range::Range;
pub use steps::most_steps;
pub use typical::MadeUp;
pub use uniformity::{ALL_AXES, Axes, Delta, Rules, Scope, Uniformity, propagate};
