//! What a tab may pledge. A browser reveals no GPU's memory, and a phone's ends a tab that takes
//! too much, without a warning.

use super::GB;

/// What a computer's GPU is asked to hold, to earn it as its default.
pub const TRIAL_BYTES: u64 = 4 * GB;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Platform {
    Computer,
    /// An iPhone or an iPad.
    Ios,
    /// With `navigator.deviceMemory`, where the browser has it.
    Android {
        ram_gb: Option<f64>,
    },
}

#[derive(Debug, Clone, Copy)]
pub enum Executor {
    Cpu,
    Gpu { largest_buffer: u64, has_passed_trial: bool },
}

/// In bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub default: u64,
    pub most: u64,
}

impl Platform {
    pub fn of(user_agent: &str, has_touch: bool, ram_gb: Option<f64>) -> Self {
        let names = |word| user_agent.contains(word);
        if names("Android") {
            Self::Android { ram_gb }
        } else if names("iPhone") || names("iPad") || (names("Macintosh") && has_touch) {
            Self::Ios
        } else {
            Self::Computer
        }
    }

    /// A phone has its own bounds on either executor.
    pub fn bounds(self, executor: Executor) -> Bounds {
        let (default, most) = match (self, executor) {
            (Self::Ios, _) => (GB / 2, GB),
            (Self::Android { ram_gb: Some(..=2.0) }, _) => (GB / 2, GB / 2),
            (Self::Android { ram_gb: Some(8.0..) }, _) => (GB / 2, 2 * GB),
            (Self::Android { .. }, _) => (GB / 2, GB),
            (Self::Computer, Executor::Cpu) => (GB, 3 * GB),
            (Self::Computer, Executor::Gpu { largest_buffer, has_passed_trial }) => {
                ((largest_buffer / 2).max(if has_passed_trial { TRIAL_BYTES } else { 0 }), 64 * GB)
            }
        };
        Bounds { default: default.min(most), most }
    }
}

impl Bounds {
    /// The pledge for a wish of `gb`, with a notice where it is less.
    pub fn grant(self, gb: Option<f32>) -> (u64, Option<String>) {
        match gb.map(super::bytes) {
            None => (self.default, None),
            Some(bytes) if bytes <= self.most => (bytes, None),
            Some(_) => {
                let most = self.most as f64 / GB as f64;
                let notice = format!(
                    "A tab on this device can lend at most {most} GB, so that is its pledge."
                );
                (self.most, Some(notice))
            }
        }
    }
}
