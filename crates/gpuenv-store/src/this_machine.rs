//! What tells this host and this boot from others.

use std::fs;

pub(crate) fn host_name() -> String {
    kernel_value("hostname").unwrap_or_else(|| "this machine".to_owned())
}

/// It changes at each start of the system. Only Linux has one.
pub(crate) fn boot_id() -> Option<String> {
    kernel_value("random/boot_id")
}

fn kernel_value(name: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?;
    Some(text.trim().to_owned())
}
