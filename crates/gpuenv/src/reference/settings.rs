//! The table of settings, from the one by which they are read.

use gpuenv_manifest::{SettingDescription, describe_settings};

use super::markdown::{code_list, table};

pub(super) fn markdown() -> String {
    let rows = describe_settings().into_iter().map(row);
    table(["Setting", "Value", "Default", "Meaning"], rows)
}

fn row(setting: SettingDescription) -> [String; 4] {
    let names = code_list([setting.name].into_iter().chain(setting.aliases));
    let meaning = setting.meaning.to_owned();
    [names, setting.kind, setting.default, meaning]
}
