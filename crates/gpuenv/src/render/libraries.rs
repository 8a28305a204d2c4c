//! The single libraries that `doctor -v` lists.

use console::style;
use gpuenv_engine::Diagnosis;
use gpuenv_model::kernels::Verdict;

use super::text::table;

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
