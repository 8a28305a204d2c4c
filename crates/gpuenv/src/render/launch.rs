//! What `doctor --launch` has shown.

use console::style;
use gpuenv_engine::{Check, CheckCode, CheckStatus, DeviceReport, LaunchReport};
use serde_json::{Value, json};

use super::text::{count, table};

pub(crate) fn launch_json(report: &LaunchReport) -> Value {
    let mut json = json!(report);
    json["ok"] = report.passed().into();
    json
}

pub(crate) fn launch_text(report: &LaunchReport) -> String {
    if let Some(problem) = &report.problem {
        let label = style("Nothing was launched:").red().bold();
        return format!(
            "{label} {problem}\n  \
             hint: launch on a machine with a GPU; `gpuenv gpu` shows what this one has"
        );
    }
    let mut text = String::new();
    if let Some(cuda) = report.cuda {
        text += &format!("{}  supports CUDA {cuda}", style("Driver").bold());
        if let Some(library) = &report.library {
            text += &format!(" ({library})");
        }
        text += "\n\n";
    }
    for device in &report.devices {
        text += &format!("{}\n\n", device_text(device));
    }
    let mut checks = report.devices.iter().flat_map(|device| &device.checks);
    if checks.any(|check| check.code == CheckCode::Disagreement) {
        text += "Where gpuenv and the driver disagree, the driver is right. \
                 Please report it, with the output of `--json`.\n";
    }
    text + &closing_sentence(report)
}

fn device_text(device: &DeviceReport) -> String {
    let heading = style(format!("Device {}", device.ordinal)).bold();
    let rows: Vec<_> = device.checks.iter().map(check_row).collect();
    format!(
        "{heading}  {} ({})\n{}",
        device.name,
        device
            .compute_capability
            .map_or_else(|| "AMD".into(), |capability| capability.sm()),
        table(&rows)
    )
}

fn check_row(check: &Check) -> Vec<String> {
    let kind: &str = check.kind.into();
    let code: &str = check.code.into();
    let status = match check.status {
        CheckStatus::Passed => style("ok".to_owned()).green(),
        CheckStatus::Warning => style(format!("warning[{code}]")).yellow(),
        CheckStatus::Failed => style(format!("error[{code}]")).red().bold(),
    };
    vec![
        format!("  {kind}"),
        check.name.clone(),
        status.to_string(),
        check.message.clone(),
    ]
}

fn closing_sentence(report: &LaunchReport) -> String {
    if !report.passed() {
        return format!("{} failed.", count(report.failure_count(), "check"));
    }
    let devices = count(report.devices.len(), "device");
    let only_the_kernel = |device: &DeviceReport| device.checks.len() == 1;
    if report.devices.iter().all(only_the_kernel) {
        format!("Launched on {devices}. The environment has no GPU code or framework to try.")
    } else {
        format!("Launched on {devices}.")
    }
}
