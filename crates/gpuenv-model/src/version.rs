//! The two-part numbers of CUDA: releases and compute capabilities.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// The first release whose toolkits run on every driver of the same major version.
const FIRST_MAJOR_WITH_COMPATIBLE_MINORS: u8 = 11;

/// Defines a `MAJOR.MINOR` type. There are two, so that one cannot be passed for the other.
macro_rules! major_minor {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "String")]
        pub struct $name {
            pub major: u8,
            pub minor: u8,
        }

        impl $name {
            pub const fn new(major: u8, minor: u8) -> Self {
                Self { major, minor }
            }

            /// Reads the form without a dot, such as `118`. The last digit is the minor number.
            pub fn from_digits(digits: u32) -> Option<Self> {
                let major = u8::try_from(digits / 10).ok()?;
                let minor = (digits % 10) as u8;
                Some(Self::new(major, minor))
            }

            /// The form without a dot.
            pub fn digits(self) -> u32 {
                u32::from(self.major) * 10 + u32::from(self.minor)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}.{}", self.major, self.minor)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let (major, minor) = text.split_once('.').unwrap_or((text, "0"));
                match (major.parse(), minor.parse()) {
                    (Ok(major), Ok(minor)) => Ok(Self::new(major, minor)),
                    _ => Err(format!("`{text}` is not of the form MAJOR.MINOR")),
                }
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> String {
                value.to_string()
            }
        }
    };
}

major_minor! {
    /// A toolkit's version, the CUDA version that a driver reports, or a PTX ISA version.
    CudaVersion
}

major_minor! {
    /// A device's compute capability. Its major number is the device's generation.
    Capability
}

impl Capability {
    /// NVIDIA's name for it, such as `sm_86`.
    pub fn sm(self) -> String {
        format!("sm_{}", self.digits())
    }
}

impl CudaVersion {
    pub const MIN: Self = Self::new(0, 0);
    pub const MAX: Self = Self::new(u8::MAX, u8::MAX);

    /// An upper bound for all versions with this major number.
    pub const fn end_of_major(self) -> Self {
        Self::new(self.major, u8::MAX)
    }

    /// The highest version below this one, or [`Self::MIN`] if there is none.
    pub fn previous(self) -> Self {
        if self.minor > 0 {
            Self::new(self.major, self.minor - 1)
        } else if self.major > 0 {
            Self::new(self.major - 1, u8::MAX)
        } else {
            Self::MIN
        }
    }

    /// The newest toolkit that is compatible with this version.
    pub fn newest_compatible(self) -> Self {
        if self.major < FIRST_MAJOR_WITH_COMPATIBLE_MINORS {
            self
        } else {
            self.end_of_major()
        }
    }

    /// The oldest driver that runs this toolkit.
    pub fn oldest_driver(self) -> Self {
        if self.major < FIRST_MAJOR_WITH_COMPATIBLE_MINORS {
            self
        } else {
            Self::new(self.major, 0)
        }
    }
}

/// The toolkits that a build works with, both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CudaRange {
    pub low: CudaVersion,
    pub high: CudaVersion,
}

impl CudaRange {
    pub const ANY: Self = Self {
        low: CudaVersion::MIN,
        high: CudaVersion::MAX,
    };

    pub fn exactly(version: CudaVersion) -> Self {
        Self {
            low: version,
            high: version,
        }
    }

    /// The toolkit that a build was made with, and the later ones that are compatible with it.
    pub fn built_with(toolkit: CudaVersion) -> Self {
        Self {
            low: toolkit,
            high: toolkit.newest_compatible(),
        }
    }

    pub fn whole_major(major: u8) -> Self {
        Self {
            low: CudaVersion::new(major, 0),
            high: CudaVersion::new(major, u8::MAX),
        }
    }

    /// The toolkit that the build was made with, when the range tells.
    pub fn toolkit(self) -> Option<CudaVersion> {
        if self.low > CudaVersion::MIN {
            Some(self.low)
        } else {
            None
        }
    }

    pub fn contains(self, version: CudaVersion) -> bool {
        self.low <= version && version <= self.high
    }

    /// The versions that are in both ranges, if there are any.
    pub fn intersect(self, other: Self) -> Option<Self> {
        let shared = Self {
            low: self.low.max(other.low),
            high: self.high.min(other.high),
        };
        if shared.low <= shared.high {
            Some(shared)
        } else {
            None
        }
    }

    /// The smallest range that holds both ranges.
    pub fn hull(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }
}
