//! What `doctor` has found.

use console::style;
use gpuenv_doctor::{Finding, Severity};
use gpuenv_engine::Diagnosis;
use gpuenv_model::{
    Gpu,
    kernels::{Kernels, Verdict},
};
use serde_json::{Value, json};

use super::text::{count, table};

pub(crate) fn diagnosis_json(diagnosis: &Diagnosis) -> Value {
    let target = &diagnosis.target.target;
    let mut packages = Vec::new();
    for (package, kernels) in &diagnosis.report.kernels {
        let worst = target.gpu().and_then(|gpu| kernels.verdict(gpu));
        packages.push(json!({
            "package": package,
            "sass": kernels.sass(),
            "ptx": kernels.ptx(),
            "verdict": worst.map(|(verdict, _)| verdict),
        }));
    }
    json!({
        "ok": diagnosis.error_count() == 0,
        "target": target,
        "kernels": packages,
        "findings": diagnosis.report.findings,
    })
}

pub(crate) fn diagnosis_text(diagnosis: &Diagnosis) -> String {
    let report = &diagnosis.report;
    let mut text = format!("{}  {}", style("Target").bold(), diagnosis.target);
    if diagnosis.target_is_remembered {
        text += " (none here; this is what the environment was made for)";
    }
    text += "\n\n";
    if !report.kernels.is_empty() {
        let gpu = diagnosis.target.target.gpu_with_devices();
        text += &format!("{}\n", kernel_table(&report.kernels, gpu));
        if gpu.is_none() {
            text += "Name a device, as in `--gpu 12.4,a100`, to have these judged.\n";
        }
        text += "\n";
    }
    if report.findings.is_empty() {
        return text + "No problems found.";
    }
    for finding in &report.findings {
        text += &finding_text(finding);
    }
    let errors = diagnosis.error_count();
    let warnings = report.findings.len() - errors;
    format!(
        "{text}\n{}, {}.",
        count(errors, "error"),
        count(warnings, "warning")
    )
}

/// A row for each package, with a verdict for each device.
fn kernel_table(packages: &[(String, std::sync::Arc<Kernels>)], gpu: Option<&Gpu>) -> String {
    let mut heading = vec!["Package".to_owned()];
    if let Some(gpu) = gpu {
        heading.extend(gpu.devices.iter().map(|device| device.sm()));
    }
    heading.extend(["Machine code".into(), "PTX".into()]);
    let mut rows = vec![
        heading
            .into_iter()
            .map(|cell| style(cell).bold().to_string())
            .collect(),
    ];

    for (package, kernels) in packages {
        let mut row = vec![package.clone()];
        if let Some(gpu) = gpu {
            row.extend(
                gpu.devices
                    .iter()
                    .map(|device| verdict_cell(kernels.verdict_on(gpu.driver, *device))),
            );
        }
        row.extend([kernels.sass().join(" "), kernels.ptx().join(" ")]);
        rows.push(row);
    }
    table(&rows)
}

fn verdict_cell(verdict: Option<Verdict>) -> String {
    let Some(verdict) = verdict else {
        return "?".into();
    };
    let styled = match verdict {
        Verdict::Native => style(verdict).green(),
        Verdict::Jit => style(verdict).yellow(),
        Verdict::None => style(verdict).red().bold(),
    };
    styled.to_string()
}

fn finding_text(finding: &Finding) -> String {
    let label = match finding.severity {
        Severity::Error => style(format!("error[{}]:", finding.code)).red(),
        Severity::Warning => style(format!("warning[{}]:", finding.code)).yellow(),
    };
    format!(
        "{} {}\n  fix: {}\n",
        label.bold(),
        finding.message,
        finding.hint
    )
}

/// A row for each library that cannot run on a device, in a package that can.
pub(crate) fn unserving_libraries_text(diagnosis: &Diagnosis) -> Option<String> {
    let gpu = diagnosis.target.target.gpu_with_devices()?;
    let heading = ["Package", "Library", "Fails on", "Machine code", "PTX"];
    let mut rows = vec![heading.map(|cell| style(cell).bold().to_string()).to_vec()];
    for (package, kernels) in &diagnosis.report.kernels {
        for (library, code) in kernels.libraries() {
            let devices = gpu.devices.iter().filter(|&&device| {
                code.verdict_on(gpu.driver, device) == Some(Verdict::None)
                    && kernels.verdict_on(gpu.driver, device) > Some(Verdict::None)
            });
            let devices: Vec<_> = devices.map(|device| device.sm()).collect();
            if !devices.is_empty() {
                rows.push(vec![
                    package.clone(),
                    library.to_owned(),
                    devices.join(" "),
                    code.sass().join(" "),
                    code.ptx().join(" "),
                ]);
            }
        }
    }
    (rows.len() > 1).then(|| {
        format!(
            "\nLibraries that do not run on every device:\n\n{}",
            table(&rows)
        )
    })
}
