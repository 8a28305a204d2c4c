//! What a piece of GPU code was compiled for, and which devices that covers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    facts::FACTS,
    version::{Capability, CudaVersion},
};

/// How far beyond its own capability a piece of code is meant to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reach {
    /// Machine code runs on later devices of the same generation, and PTX on all later devices.
    Plain,
    /// An `a` target, which runs on that very capability only.
    Exact,
    /// An `f` target, which stays within its generation even as PTX.
    Family,
}

/// What a piece of code was compiled for: `86`, `120a`, `100f`.
// The fields have no names because the cache stores this type as a JSON array.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Architecture(Capability, Reach);

impl Architecture {
    pub fn new(built_for: Capability, reach: Reach) -> Self {
        Self(built_for, reach)
    }

    /// Neither an `a` nor an `f` target.
    pub fn plain(built_for: Capability) -> Self {
        Self(built_for, Reach::Plain)
    }

    /// Whether machine code of this architecture runs on the device.
    pub(crate) fn runs_as_machine_code(self, driver: CudaVersion, device: Capability) -> bool {
        let Self(built_for, reach) = self;
        if built_for == device {
            return true;
        }
        reach != Reach::Exact
            && self.precedes_in_generation(device)
            && !FACTS.jetson.devices.contains(&built_for)
            && FACTS.jetson.runs_desktop_code(driver, device)
    }

    fn precedes_in_generation(self, device: Capability) -> bool {
        let Self(built_for, _) = self;
        built_for.major == device.major && built_for < device
    }

    /// Whether PTX of this architecture can be compiled for the device.
    pub(crate) fn compiles_for(self, device: Capability) -> bool {
        let Self(built_for, reach) = self;
        match reach {
            Reach::Plain => built_for <= device,
            Reach::Exact => built_for == device,
            // A Jetson is a family of its own.
            Reach::Family => {
                let jetsons = &FACTS.jetson.devices;
                let involves_jetson = jetsons.contains(&built_for) || jetsons.contains(&device);
                built_for == device || (self.precedes_in_generation(device) && !involves_jetson)
            }
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(built_for, reach) = *self;
        let suffix = match reach {
            Reach::Plain => "",
            Reach::Exact => "a",
            Reach::Family => "f",
        };
        write!(f, "{}{suffix}", built_for.digits())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capability(digits: u32) -> Capability {
        Capability::from_digits(digits).unwrap()
    }

    #[test]
    fn machine_code_does_not_pass_between_jetsons_and_other_devices() {
        let cases = [
            (50, 52, "12.6", true),
            (50, 53, "12.6", false),
            (61, 62, "12.6", false),
            (70, 72, "13.2", false),
            (72, 75, "12.6", false),
            (87, 87, "12.6", true),
            (86, 87, "13.1", false),
            (86, 87, "13.2", true),
            (87, 89, "13.2", false),
            (100, 101, "13.2", false),
            (100, 103, "12.9", true),
        ];
        for (code, device, driver, runs) in cases {
            let machine_code = Architecture::plain(capability(code));
            assert_eq!(
                machine_code.runs_as_machine_code(driver.parse().unwrap(), capability(device)),
                runs,
                "{code} on {device} with {driver}"
            );
        }
    }

    #[test]
    fn ptx_serves_a_jetson_unless_it_is_for_another_family() {
        assert!(Architecture::plain(capability(80)).compiles_for(capability(87)));
        let family = Architecture::new(capability(100), Reach::Family);
        assert!(family.compiles_for(capability(103)));
        assert!(!family.compiles_for(capability(101)));
    }
}
