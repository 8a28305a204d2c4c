//! The values of the `link_mode` setting.

use serde::{Deserialize, Serialize};

/// Which of the cache's files environments share.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkSetting {
    #[default]
    Auto,
    Hardlink,
    Copy,
}
