//! Debug switches, which steer ordinary programs down rare paths.

use std::env;

use super::variants::Policy;
use crate::compiler::Settings;

/// The choices that a comma-separated list of switches makes.
#[derive(Clone, Debug, Default)]
pub struct Switches {
    /// What the compiler is told.
    pub settings: Settings,
    /// When variants are made.
    pub policy: Policy,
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

    fn set(&mut self, word: &str) -> Result<(), String> {
        match word {
            "" => {}
            "simd8" => self.settings.simd_width = Some(8),
            "simd16" => self.settings.simd_width = Some(16),
            "simd32" => self.settings.simd_width = Some(32),
            "spill" => self.settings.force_spills = true,
            "pack" => self.settings.force_packing = true,
            "generic" => self.policy = Policy::Generic,
            "specialised" => self.policy = Policy::Specialised,
            _ => {
                return Err(format!(
                    "unknown switch `{word}` in {}; the switches are simd8, simd16, simd32, spill, \
                     pack, generic and specialised",
                    Self::VARIABLE
                ));
            }
        }
        Ok(())
    }
}
