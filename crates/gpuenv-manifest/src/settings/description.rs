//! What the manual says of each setting.

use std::time::Duration;

use super::{
    defaults,
    keys::{self, Key, Shape},
    load::Settings,
};

/// One setting that gpuenv reads. The texts are Markdown, and empty where there is nothing to say.
#[derive(Debug)]
pub struct SettingDescription {
    pub name: &'static str,
    /// The other names that conda has for it.
    pub aliases: Vec<&'static str>,
    /// The kind of value that it takes.
    pub kind: String,
    pub default: String,
    pub meaning: &'static str,
}

/// Every setting that gpuenv reads, in the order of their names.
pub fn describe_settings() -> Vec<SettingDescription> {
    let unconfigured = serde_json::to_value(Settings::default()).unwrap_or_default();
    let describe = |&key: &Key| {
        let value = &unconfigured[key.name];
        let default = match (default_time(key), value.as_bool(), value.as_str()) {
            (Some(time), ..) => time.as_secs().to_string(),
            (_, Some(is_on), _) => format!("`{is_on}`"),
            (.., Some(word)) => format!("`{word}`"),
            _ => String::new(),
        };
        SettingDescription {
            name: key.name,
            aliases: key.aliases().collect(),
            kind: kind_of(key.shape),
            default,
            meaning: key.meaning,
        }
    };
    keys::KEYS.iter().map(describe).collect()
}

fn default_time(key: Key) -> Option<Duration> {
    match key.name {
        "local_repodata_ttl" => Some(defaults::INDEX_LIFETIME),
        "probe_timeout" => Some(defaults::PROBE_TIMEOUT),
        "remote_read_timeout_secs" => Some(defaults::READ_TIMEOUT),
        _ => None,
    }
}

fn kind_of(shape: Shape) -> String {
    match shape {
        Shape::Text | Shape::Scalar => "text".to_owned(),
        Shape::Switch => "switch".to_owned(),
        Shape::Seconds => "seconds".to_owned(),
        Shape::List(keys::PATH_SEPARATOR) => "list of folders".to_owned(),
        Shape::List(separator) => format!("list (`{separator}`)"),
        Shape::Table => "table".to_owned(),
        Shape::ListTable => "table of lists".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_described_settings_are_the_fields_that_the_code_reads() {
        let configuration = serde_json::to_value(Settings::default()).unwrap();
        let mut fields: Vec<_> = configuration.as_object().unwrap().keys().collect();
        fields.sort();
        let described: Vec<_> = describe_settings().iter().map(|each| each.name).collect();
        assert_eq!(fields, described);
    }
}
