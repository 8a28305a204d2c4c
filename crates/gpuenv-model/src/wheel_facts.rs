//! What the metadata of some wheels hides: the CUDA that they need and the devices that they serve.
//!
//! `scripts/wheel_facts` reads these rows from real wheels, so that no download is needed to know.

pub use crate::facts::WheelRow;
use crate::{
    facts::{FACTS, Facts},
    gpu::Gpu,
    kernels::Architecture,
    version::Capability,
};

impl Facts {
    /// Grouped by project, oldest first.
    pub fn wheel_rows(&self) -> &[WheelRow] {
        &self.wheel_rows
    }
}

impl WheelRow {
    /// The first device for which these releases are known to have neither machine code nor PTX
    /// that the driver reads.
    pub fn unserved_device(&self, gpu: &Gpu) -> Option<Capability> {
        let machine_code = self.machine_code.as_deref()?;
        let ptx = self.ptx.as_deref()?;
        let driver_reads_ptx = self
            .cuda
            .is_none_or(|toolkit| gpu.driver >= FACTS.driver_for_ptx_of(toolkit));
        let serves = |device: Capability| {
            let is_native = architectures(machine_code)
                .any(|code| code.runs_as_machine_code(gpu.driver, device));
            let has_ptx = architectures(ptx).any(|code| code.compiles_for(device));
            is_native || (has_ptx && driver_reads_ptx)
        };
        gpu.devices.iter().copied().find(|device| !serves(*device))
    }
}

fn architectures(digits: &[u32]) -> impl Iterator<Item = Architecture> {
    digits
        .iter()
        .copied()
        .filter_map(Capability::from_digits)
        .map(Architecture::plain)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::target::Target;

    fn unserved(fields: &str, target: &str) -> Option<u32> {
        let row: WheelRow =
            toml::from_str(&format!("project = 'a'\nfrom = '1'\n{fields}")).unwrap();
        let target: Target = target.parse().unwrap();
        row.unserved_device(target.gpu().unwrap())
            .map(Capability::digits)
    }

    /// The numbers in a version, so that `0.4.0.post1` sorts between `0.4.0` and `0.4.1`.
    fn numbers(version: &str) -> Vec<u32> {
        version
            .split('.')
            .map(|part| part.trim_start_matches("post").parse().unwrap())
            .collect()
    }

    #[test]
    fn machine_code_serves_the_rest_of_its_generation() {
        let fields = "cuda = '12.8'\nmachine_code = [70, 86]\nptx = []";
        let cases = [
            ("12.4,sm_75,sm_89", None),
            ("12.4", None),
            ("12.4,sm_61", Some(61)),
            ("12.4,sm_70,sm_80,sm_90", Some(80)),
            ("13.0,sm_90", Some(90)),
        ];
        for (target, expected) in cases {
            assert_eq!(unserved(fields, target), expected, "{target}");
        }
    }

    #[test]
    fn ptx_serves_later_devices_if_the_driver_reads_it() {
        let fields = "cuda = '12.6'\nmachine_code = [80]\nptx = [80]";
        let cases = [
            ("12.6,sm_90", None),
            // CUDA 12.5 and 12.6 share one version of PTX.
            ("12.5,sm_90", None),
            ("12.4,sm_90", Some(90)),
            ("12.6,sm_75", Some(75)),
        ];
        for (target, expected) in cases {
            assert_eq!(unserved(fields, target), expected, "{target}");
        }
    }

    #[test]
    fn code_that_was_not_read_rules_out_nothing() {
        assert_eq!(unserved("cuda = '12.8'", "12.8,sm_50"), None);
        assert_eq!(unserved("machine_code = [80]", "12.8,sm_50"), None);
    }

    #[test]
    fn rows_are_grouped_by_project_and_oldest_first() {
        let mut projects = BTreeSet::new();
        for rows in FACTS.wheel_rows().chunk_by(|a, b| a.project == b.project) {
            let project = &rows[0].project;
            assert!(projects.insert(project), "{project}");
            assert!(rows.is_sorted_by_key(|row| numbers(&row.from)), "{project}");
        }
        assert!(!projects.is_empty());
    }
}
