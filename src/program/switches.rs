//! Debug switches, which steer ordinary programs down rare paths.

use std::env;

use super::variants::Policy;
use crate::binary::Choice;
use crate::binary::block::MAX_GLOBAL_END;
use crate::compiler::{Checking, Settings};

/// The choices that a comma-separated list of switches makes.
#[derive(Clone, Debug, Default)]
pub struct Switches {
    /// What the compiler is told.
    pub settings: Settings,
    /// When variants are made.
    pub policy: Policy,
    /// Grids that end beyond this are wide, and run in windows of this side.
    pub window: Option<u32>,
}

impl Switches {
    const VARIABLE: &str = "CRULLER_DEBUG";

    /// Reads the environment's switches, and then those in `extra`.
    pub fn read(extra: &str) -> Result<Self, String> {
        let environment = env::var_os(Self::VARIABLE).unwrap_or_default();
        let environment = environment.to_string_lossy();
        let mut switches = Self::default();
        for word in environment.split(',').chain(extra.split(',')) {
            switches.set(word.trim())?;
        }
        Ok(switches)
    }

    /// Whether a build makes each kernel's generic variant, rather than its base one.
    pub fn builds_generic(&self) -> bool {
        matches!(self.policy, Policy::Generic | Policy::Specialised | Policy::Classes)
    }

    fn set(&mut self, word: &str) -> Result<(), String> {
        match word {
            "" => {}
            "simd8" => self.settings.simd_width = Some(8),
            "simd16" => self.settings.simd_width = Some(16),
            "simd32" => self.settings.simd_width = Some(32),
            "spill" => self.settings.force_spills = true,
            "hasty" => self.settings.hasty = true,
            "check-all" => self.settings.checking = Checking::All,
            "no-preconditions" => self.settings.checking = Checking::Unproved,
            "pack" => self.settings.force_packing = true,
            _ if let Some(choice) = Choice::named(word) => self.settings.choices.push(choice),
            _ if let Some(Ok(side @ 1..=MAX_GLOBAL_END)) =
                word.strip_prefix("window").map(str::parse) =>
            {
                self.window = Some(side)
            }
            "untuned" => self.policy = Policy::Untuned,
            "generic" => self.policy = Policy::Generic,
            "usual" => self.policy = Policy::Bundled,
            "classes" => self.policy = Policy::Classes,
            "specialised" => self.policy = Policy::Specialised,
            _ => {
                return Err(format!(
                    "unknown switch `{word}` in {}; the switches are simd8, simd16, simd32, spill, \
                     hasty, check-all, no-preconditions, pack, lanesN, tileXxY, groupXxY, unrollN, adjacent, apart, stream, prefetch, no-prefetch, \
                     tally, no-tally, gather, no-gather, near, far, interleave, in-step, registers, windowN, untuned, generic, usual, \
                     classes and specialised",
                    Self::VARIABLE
                ));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mutated_switches_are_read_or_refused() {
        let sample = "simd8, lanes4,tile2x4,tile1x2x3,group4x1,unroll16,in-step,window8,generic";
        crate::mutate::fuzz_text(&[sample], |text| Switches::read(text).is_ok());
    }
}
