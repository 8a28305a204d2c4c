//! Lets a plan give each cause once. Later packages with that cause refer to the first.

#[derive(Default)]
pub(super) struct Causes {
    /// Each cause so far, with the package on whose line it stands.
    given: Vec<(String, String)>,
}

impl Causes {
    /// The reason to print on this package's line.
    pub(super) fn once(&mut self, package: &str, reason: &str) -> String {
        // This refers to another line already.
        if reason.starts_with("follows ") {
            return reason.to_owned();
        }
        // In "2.16.0 needs CUDA 13.0", the version is the package's own and the rest is the cause.
        let cause = match reason.split_once(' ') {
            Some((version, rest)) if version.starts_with(|c: char| c.is_ascii_digit()) => rest,
            _ => reason,
        };
        let Some((_, first)) = self.given.iter().find(|(given, _)| given == cause) else {
            self.given.push((cause.to_owned(), package.to_owned()));
            return reason.to_owned();
        };
        format!("as for {first}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_stands_on_its_first_line_only() {
        let mut causes = Causes::default();
        let lines = [
            ("torch", "2.16.0 needs CUDA 13.0"),
            ("timm", "follows torch"),
            ("lightning", "follows torch"),
            ("torchvision", "0.29.2 needs CUDA 13.0"),
        ];
        assert_eq!(
            lines.map(|(package, reason)| causes.once(package, reason)),
            [
                "2.16.0 needs CUDA 13.0",
                "follows torch",
                "follows torch",
                "as for torch"
            ]
        );
    }
}
