//! LLVM's name for an AMD device, or for the code that is meant for one.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::facts::ROCM;

/// A processor or a generic family, with any features: `gfx942`, `gfx90a:xnack-` or `gfx11-generic`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TargetId {
    pub processor: String,
    /// `None` stands for either setting.
    sramecc: Option<bool>,
    xnack: Option<bool>,
}

impl TargetId {
    /// A device by its processor or by its card's name.
    pub fn of_device(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let id: Self = ROCM
            .processor_of_card(&text)
            .unwrap_or(&text)
            .parse()
            .ok()?;
        id.version().is_some().then_some(id)
    }

    /// The processor with this version, as `9.0.10` is gfx90a.
    pub fn of_version([major, minor, stepping]: [u32; 3]) -> Option<Self> {
        Self::of_device(&format!("gfx{major}{minor:x}{stepping:x}"))
            .filter(|id| id.version() == Some([major, minor, stepping]))
    }

    /// `None` for a generic family.
    pub fn version(&self) -> Option<[u32; 3]> {
        let digits = self.processor.strip_prefix("gfx")?;
        let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
        let rest = u32::from_str_radix(rest, 16).ok()?;
        Some([
            major.parse().ok().filter(|major| (6..20).contains(major))?,
            rest / 16,
            rest % 16,
        ])
    }

    /// Whether code with this name runs on the device.
    pub(super) fn runs_on(&self, device: &Self) -> bool {
        let agree = |own: Option<bool>, other: Option<bool>| {
            own.zip(other).is_none_or(|(own, other)| own == other)
        };
        let is_of_family = ROCM
            .generic_families
            .get(&self.processor)
            .is_some_and(|family| family.contains(&device.processor));
        (self.processor == device.processor || is_of_family)
            && agree(self.sramecc, device.sramecc)
            && agree(self.xnack, device.xnack)
    }

    /// A family that the facts lack may hold any device.
    pub(super) fn is_unknown_family(&self) -> bool {
        self.version().is_none() && !ROCM.generic_families.contains_key(&self.processor)
    }

    /// What to add to the news that there is no code for this device.
    pub fn override_advice(&self) -> String {
        let known = &ROCM.version_override;
        if !known.processors.contains(&self.processor) {
            return String::new();
        }
        format!(
            "; with {} set and `--gpu {}`, this card runs that processor's code",
            known.setting, known.code
        )
    }
}

impl FromStr for TargetId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MAX_NAME_LENGTH: usize = 24;
        const REFUSAL: &str = "it is not an AMD processor";
        let mut parts = text.split(':');
        let is_name = |name: &&str| {
            name.starts_with("gfx")
                && name.len() <= MAX_NAME_LENGTH
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let mut id = Self {
            processor: parts.next().filter(is_name).ok_or(REFUSAL)?.to_owned(),
            sramecc: None,
            xnack: None,
        };
        for feature in parts {
            match feature {
                "sramecc+" | "sramecc-" => id.sramecc = Some(feature.ends_with('+')),
                "xnack+" | "xnack-" => id.xnack = Some(feature.ends_with('+')),
                _ => return Err(REFUSAL),
            }
        }
        Ok(id)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        for (name, setting) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(is_on) = setting {
                write!(f, ":{name}{}", if is_on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for TargetId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<TargetId> for String {
    fn from(id: TargetId) -> String {
        id.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cards_are_known_as_people_and_the_kernel_name_them() {
        for (name, processor) in [
            ("MI300X", "gfx942"),
            ("AMD Instinct MI300A", "gfx942"),
            ("AMD Radeon RX 7900 XTX", "gfx1100"),
            ("Radeon AI PRO R9700", "gfx1201"),
            ("Ryzen AI Max", "gfx1151"),
            ("GFX90A", "gfx90a"),
        ] {
            assert_eq!(TargetId::of_device(name).unwrap().processor, processor);
        }
        for name in [
            "mi3000",
            "gfx",
            "gfx9999",
            "gfx11-generic",
            "gfx942:fast+",
            "gfx9é",
            "a100",
        ] {
            assert_eq!(TargetId::of_device(name), None, "{name}");
        }
        assert_eq!(
            TargetId::of_version([9, 0, 10]).unwrap().processor,
            "gfx90a"
        );
        assert_eq!(TargetId::of_version([1, 16, 0]), None);
    }

    #[test]
    fn code_runs_on_its_processor_or_family_where_the_features_agree() {
        for (code, device, runs) in [
            ("gfx90a:xnack-", "gfx90a", true),
            ("gfx90a", "gfx90a:xnack+", true),
            ("gfx90a:xnack-", "gfx90a:sramecc+:xnack+", false),
            ("gfx1100", "gfx1101", false),
            ("gfx11-generic", "gfx1151", true),
            ("gfx9-generic", "gfx90a", false),
        ] {
            assert_eq!(
                code.parse::<TargetId>()
                    .unwrap()
                    .runs_on(&device.parse().unwrap()),
                runs,
                "{code} on {device}"
            );
        }
    }
}
