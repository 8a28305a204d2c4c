//! The names of Python distributions.

/// A distribution's name in lower case, with single hyphens between its parts (PEP 503).
pub fn normal_name(name: &str) -> String {
    name.split(['-', '_', '.'])
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("-")
        .to_lowercase()
}

/// Splits the name of a metadata folder.
pub fn name_and_version(folder_name: &str) -> Option<(&str, &str)> {
    let stem = folder_name
        .strip_suffix(".dist-info")
        .or(folder_name.strip_suffix(".egg-info"))?;
    let mut parts = stem.split('-');
    let name = parts.next()?;
    Some((name, parts.next()?))
}

/// The normal name of the distribution that a metadata folder of this name describes.
pub fn distribution_name(folder_name: &str) -> Option<String> {
    let (name, _) = name_and_version(folder_name)?;
    Some(normal_name(name))
}
