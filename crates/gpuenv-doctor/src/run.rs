//! Runs the checks and gathers their findings.

use gpuenv_store::DiskError;

use crate::{
    c_library, compiler, driver, examination::Examination, extensions, files, finding::Report,
    hardware, inventory, libraries, loader::Loader, mixed_cuda,
};

impl Examination<'_> {
    /// Runs every check. It fails only if the record of a conda package cannot be read.
    pub fn run(&self) -> Result<Report, DiskError> {
        let loader = self
            .base_image
            .map_or_else(Loader::of_this_machine, |image| {
                Loader::of_image(image.libraries)
            });
        let packages = inventory::read_packages(self.environment, self.records)?;

        let mut findings = Vec::new();
        if let Some(finding) = mixed_cuda::check(self, &packages) {
            findings.push(finding);
        }
        findings.extend(hardware::check(self, &packages));
        findings.extend(libraries::check(self, &loader, &packages));
        findings.extend(
            self.probed_driver
                .as_ref()
                .and_then(|file| driver::check(self, &loader, file)),
        );
        findings.extend(crate::loading::check(self, &loader, &packages));
        findings.extend(crate::requirements::check(self)?);
        findings.extend(c_library::check(self, &packages));
        findings.extend(compiler::check(self, &packages));
        findings.extend(extensions::check(self, &packages));
        // What goes into an image has only just been installed.
        if self.base_image.is_none() {
            findings.extend(files::check(self, &packages));
        }
        findings.sort_by_key(|finding| finding.severity);

        let kernels = packages
            .into_iter()
            .filter(|package| {
                !package.note.kernels.is_empty() || !package.note.kernels.amd.is_absent()
            })
            .map(|package| (package.name, package.note.kernels))
            .collect();
        Ok(Report { kernels, findings })
    }
}
