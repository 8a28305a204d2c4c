//! Puts the engine's data into words and into JSON. Nothing here prints.

mod causes;
mod diagnosis;
mod launch;
mod package;
mod plan;
mod report;
mod text;
mod wheels;

pub(crate) use diagnosis::{diagnosis_json, diagnosis_text, unserving_libraries_text};
pub(crate) use launch::{launch_json, launch_text};
pub(crate) use package::{
    ListedHash, add_fields, explicit_list, package_json, variant_label, virtual_package,
    wheel_json, whole_record_json,
};
pub(crate) use plan::{consequences, locked_target_line, plan_text};
pub(crate) use report::{ChangeReport, error_json};
pub(crate) use text::{cleanup, count, size, table};
