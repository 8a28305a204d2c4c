//! Reads CUDA versions and their ranges out of conda's versions, version specs and build strings.

use gpuenv_model::{CudaRange, CudaVersion};
use rattler_conda_types::{
    EqualityOperator, LogicalOperator, RangeOperator, StrictRangeOperator, Version, VersionSpec,
};

/// The first two numbers of a version.
pub(crate) fn major_minor(version: &Version) -> CudaVersion {
    let mut numbers = version.segments().map(|segment| {
        let first = segment.components().next();
        let number = first.and_then(|component| component.as_number());
        u8::try_from(number.unwrap_or(0)).unwrap_or(u8::MAX)
    });
    let major = numbers.next().unwrap_or(0);
    let minor = numbers.next().unwrap_or(0);
    CudaVersion::new(major, minor)
}

/// The smallest range that holds every toolkit which a version spec admits.
pub(crate) fn range_of_spec(spec: &VersionSpec) -> CudaRange {
    match spec {
        VersionSpec::Range(RangeOperator::Greater | RangeOperator::GreaterEquals, bound) => {
            CudaRange {
                low: major_minor(bound),
                high: CudaVersion::MAX,
            }
        }
        VersionSpec::Range(RangeOperator::LessEquals, bound) => CudaRange {
            low: CudaVersion::MIN,
            high: major_minor(bound),
        },
        VersionSpec::Range(RangeOperator::Less, bound) => CudaRange {
            low: CudaVersion::MIN,
            high: last_toolkit_below(bound),
        },
        VersionSpec::StrictRange(StrictRangeOperator::StartsWith, version) => {
            let version: &Version = version.as_ref();
            range_of_prefix(version, version.segment_count())
        }
        VersionSpec::StrictRange(StrictRangeOperator::Compatible, version) => {
            // `~=` leaves the last segment free.
            let version: &Version = version.as_ref();
            range_of_prefix(version, version.segment_count().saturating_sub(1))
        }
        VersionSpec::Exact(EqualityOperator::Equals, version) => {
            CudaRange::exactly(major_minor(version))
        }
        VersionSpec::Group(LogicalOperator::And, parts) => parts
            .iter()
            .map(range_of_spec)
            .try_fold(CudaRange::ANY, CudaRange::intersect)
            .unwrap_or(CudaRange::ANY),
        VersionSpec::Group(LogicalOperator::Or, parts) => parts
            .iter()
            .map(range_of_spec)
            .reduce(CudaRange::hull)
            .unwrap_or(CudaRange::ANY),
        _ => CudaRange::ANY,
    }
}

/// The newest toolkit that `<bound` admits. `<11.2.5` admits 11.2, and `<11.2` does not.
fn last_toolkit_below(bound: &Version) -> CudaVersion {
    let toolkit = major_minor(bound);
    let first_release = toolkit.to_string().parse::<Version>();
    if first_release.is_ok_and(|release| release < *bound) {
        toolkit
    } else {
        toolkit.previous()
    }
}

/// The toolkits from `version` on that share its first `fixed_segments` segments.
fn range_of_prefix(version: &Version, fixed_segments: usize) -> CudaRange {
    let low = major_minor(version);
    let high = if fixed_segments < 2 {
        low.end_of_major()
    } else {
        low
    };
    CudaRange { low, high }
}

/// Reads `cuda12.1`, `cuda129`, `cu92` or `cuda12` out of a build string.
pub(crate) fn range_in_build_string(text: &str) -> Option<CudaRange> {
    for (index, found) in text.match_indices("cu") {
        let rest = &text[index + found.len()..];
        let rest = rest.strip_prefix("da").unwrap_or(rest);
        if let Some(range) = leading_range(rest) {
            return Some(range);
        }
    }
    None
}

/// Reads the `12.1`, `129`, `92` or `12` that a text starts with.
fn leading_range(text: &str) -> Option<CudaRange> {
    let digits = leading_digits(text);
    let number: u32 = digits.parse().ok()?;
    match number {
        // A small number is a major version, and a minor one may follow it after a dot.
        5..50 => {
            let major = number as u8;
            let after_dot = text[digits.len()..].strip_prefix('.');
            let minor = after_dot.and_then(|rest| leading_digits(rest).parse::<u8>().ok());
            match minor {
                Some(minor) => Some(CudaRange::built_with(CudaVersion::new(major, minor))),
                None => Some(CudaRange::whole_major(major)),
            }
        }
        // In a larger number, the last digit is the minor version.
        50..1000 => CudaVersion::from_digits(number).map(CudaRange::built_with),
        _ => None,
    }
}

fn leading_digits(text: &str) -> &str {
    let count = text.bytes().take_while(u8::is_ascii_digit).count();
    &text[..count]
}

#[cfg(test)]
mod tests {
    use rattler_conda_types::ParseStrictness;

    use super::*;

    fn shown(range: CudaRange) -> String {
        format!("{}-{}", range.low, range.high).replace(".255", ".x")
    }

    #[test]
    fn build_strings_give_ranges() {
        let cases = [
            ("py3.9_cuda12.1_cudnn8.9.2_0", Some("12.1-12.x")),
            ("cuda118py310habec9e3_0", Some("11.8-11.x")),
            ("py37_cu92", Some("9.2-9.2")),
            ("cuda12_py311_250101", Some("12.0-12.x")),
            ("nompi_cuda_200", None),
            ("cudnn8_0", None),
        ];
        for (build, range) in cases {
            let found = range_in_build_string(build).map(shown);
            assert_eq!(found.as_deref(), range, "{build}");
        }
    }

    #[test]
    fn version_specs_give_ranges() {
        let cases = [
            (">=12.9,<13.0a0", "12.9-12.x"),
            (">=11.2.2,<11.2.5", "11.2-11.2"),
            ("11.0|11.0.*", "11.0-11.0"),
            ("12.*", "12.0-12.x"),
            (">=12.0,<=12.8", "12.0-12.8"),
            ("~=12.4", "12.4-12.x"),
        ];
        for (text, range) in cases {
            let spec = VersionSpec::from_str(text, ParseStrictness::Lenient).unwrap();
            assert_eq!(shown(range_of_spec(&spec)), range);
        }
    }
}
