//! The tokens that a request wants set aside.

/// The minute is reserved by what a request is expected to use. The week must never be passed, so
/// it is reserved by the most that the request can use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Demand {
    /// Of the prompt.
    pub estimate: u64,
    /// The token limit of a choice.
    pub limit: u64,
    /// The most that the prompt can be: its count, or else the window.
    pub prompt: u64,
    /// The most that a choice can be, reasoning included.
    pub each: u64,
    pub choices: u64,
}

impl Demand {
    pub fn expected(self) -> u64 {
        self.estimate + self.limit * self.choices
    }

    pub fn output(self) -> u64 {
        self.each * self.choices
    }

    pub fn most(self) -> u64 {
        self.prompt + self.output()
    }

    /// With its choices cut to fit, unless that leaves them no token.
    pub(super) fn within(self, tokens: u64) -> Option<Self> {
        match tokens.checked_sub(self.prompt)? / self.choices {
            each if each >= self.each => Some(self),
            0 => None,
            each => Some(Self { each, limit: self.limit.min(each), ..self }),
        }
    }
}
