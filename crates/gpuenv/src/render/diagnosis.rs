//! What `doctor` has found.

use console::style;
use gpuenv_doctor::{Finding, Severity};
use gpuenv_engine::Diagnosis;
use gpuenv_model::{
    Target,
    kernels::{Kernels, Verdict},
};
use serde_json::{Value, json};

use super::text::{count, table};

pub(crate) fn diagnosis_json(diagnosis: &Diagnosis) -> Value {
    let target = &diagnosis.target.target;
    let mut packages = Vec::new();
    for (package, kernels) in &diagnosis.report.kernels {
        // `None` is the least, so one device without a verdict leaves none.
        let worst = kernels.verdicts(target).into_iter().min().flatten();
        packages.push(json!({
            "package": package,
            "sass": kernels.sass(),
            "ptx": kernels.ptx(),
            "amd": kernels.amd.names(),
            "verdict": worst,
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
        text += " (the environment's saved target; this machine has no GPU)";
    }
    text += "\n\n";
    if !report.kernels.is_empty() {
        let target = &diagnosis.target.target;
        text += &format!("{}\n", kernel_table(&report.kernels, target));
        if !target.knows_devices() {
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
fn kernel_table(packages: &[(String, std::sync::Arc<Kernels>)], target: &Target) -> String {
    let mut heading = vec!["Package".to_owned()];
    heading.extend(target.device_names());
    heading.extend(["Machine code".into(), "PTX".into()]);
    let mut rows = vec![
        heading
            .into_iter()
            .map(|cell| style(cell).bold().to_string())
            .collect(),
    ];

    for (package, kernels) in packages {
        let mut row = vec![package.clone()];
        row.extend(kernels.verdicts(target).into_iter().map(verdict_cell));
        // Of a package with both vendors' code, the target's is shown.
        let shows_amd =
            kernels.is_empty() || (matches!(target, Target::Rocm(_)) && !kernels.amd.is_absent());
        row.extend(if shows_amd {
            [kernels.amd.names().join(" "), String::new()]
        } else {
            [kernels.sass().join(" "), kernels.ptx().join(" ")]
        });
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
