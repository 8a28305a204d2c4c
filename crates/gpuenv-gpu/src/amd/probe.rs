//! Finds an AMD GPU in the files of the kernel's driver. It loads no library, and needs no ROCm.

use std::{env, fs, path::Path};

use gpuenv_model::rocm::{ROCM, TargetId};
use serde::{Deserialize, Serialize};

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// Programs reach the GPU through this file.
const DEVICE_FILE: &str = "/dev/kfd";

/// With it, the runtime takes every device for another processor.
const OVERRIDE_VARIABLE: &str = "HSA_OVERRIDE_GFX_VERSION";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AmdDevice {
    pub processor: TargetId,
    pub compute_units: u32,
}

/// The usable devices, the one with most compute units first, or why they cannot be used.
pub fn probe() -> Result<Vec<AmdDevice>, String> {
    let overridden = env::var(OVERRIDE_VARIABLE).ok().and_then(|text| {
        let numbers: Vec<u32> = text
            .split('.')
            .map(|number| number.trim().parse().ok())
            .collect::<Option<_>>()?;
        TargetId::of_version(numbers.try_into().ok()?)
    });
    let mut nodes =
        Vec::from_iter(gpuenv_store::disk::entries(Path::new(NODES)).map(|node| node.path()));
    nodes.sort();
    // A container may not read the nodes of the devices that it was not given.
    let mut devices = Vec::from_iter(
        nodes
            .iter()
            .filter_map(|node| read_node(&fs::read_to_string(node.join("properties")).ok()?)),
    );
    for device in &mut devices {
        device.processor = overridden
            .clone()
            .unwrap_or_else(|| device.processor.clone());
    }
    devices.retain(|device| {
        !ROCM
            .unsupported_integrated
            .contains(&device.processor.processor)
    });
    devices.sort_by_key(|device| {
        std::cmp::Reverse((device.compute_units, device.processor.version()))
    });

    match devices
        .first()
        .map(|_| fs::File::options().write(true).open(DEVICE_FILE))
    {
        Some(Err(error)) => Err(format!(
            "there is an AMD GPU, but {DEVICE_FILE} cannot be opened ({error}); \
             that takes the group `render`, or `--device {DEVICE_FILE}` for a \
             container"
        )),
        _ => Ok(devices),
    }
}

/// `None` for a CPU, whose version is 0.
fn read_node(properties: &str) -> Option<AmdDevice> {
    let number = |name: &str| {
        properties.lines().find_map(|line| {
            line.strip_prefix(name)?
                .strip_prefix(' ')?
                .trim()
                .parse::<u32>()
                .ok()
        })
    };
    let version = number("gfx_target_version")?;
    Some(AmdDevice {
        processor: TargetId::of_version([version / 10_000, version / 100 % 100, version % 100])?,
        compute_units: number("simd_count")? / number("simd_per_cu").unwrap_or(1).max(1),
    })
}
