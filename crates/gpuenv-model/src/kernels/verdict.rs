//! How well a device can run some GPU code.

use std::fmt;

use serde::Serialize;

/// How well a device can run some GPU code. The variants are ordered from worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It would fail.
    None,
    /// The driver can compile its PTX, which makes the first start slow.
    Jit,
    /// It has machine code for the device.
    Native,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Jit => "jit",
            Self::Native => "native",
        })
    }
}
