//! The comments `#!final`, `#!top` and `#!bottom`, by which a file limits the stronger ones.
//!
//! The YAML library drops comments, so these are read from the lines.

use super::{keys::Key, lines::lines_of_setting};
use crate::yaml;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flag {
    /// No stronger source may change the setting, or this entry of a table.
    Final,
    /// The item stays first in its list.
    Top,
    /// The item stays last in its list.
    Bottom,
}

impl Flag {
    const ALL: [Self; 3] = [Self::Final, Self::Top, Self::Bottom];

    fn comment(self) -> &'static str {
        match self {
            Self::Final => "#!final",
            Self::Top => "#!top",
            Self::Bottom => "#!bottom",
        }
    }

    /// The line's content and its flag, if it has one.
    fn split_off(line: &str) -> Option<(&str, Self)> {
        Self::ALL.into_iter().find_map(|flag| {
            let (content, _) = line.split_once(flag.comment())?;
            content
                .ends_with(char::is_whitespace)
                .then_some((content.trim(), flag))
        })
    }
}

/// The flags of one setting in one file.
#[derive(Debug, Default)]
pub(super) struct Flags {
    pub is_final: bool,
    /// Items of a list, and names of a table's entries, as they are written.
    parts: Vec<(String, Flag)>,
}

impl Flags {
    pub(super) fn read(text: &str, key: Key) -> Self {
        let lines: Vec<&str> = text.lines().collect();
        let mut flags = Self::default();
        for (index, line) in lines[lines_of_setting(&lines, key)].iter().enumerate() {
            let Some((content, flag)) = Flag::split_off(line) else {
                continue;
            };
            let closes_the_value = content.ends_with([']', '}']) && !content.contains(": ");
            let is_below_the_key = index == 1 && content.is_empty();
            if index == 0 || is_below_the_key || closes_the_value {
                flags.is_final |= flag == Flag::Final;
            } else if !yaml::is_blank_or_comment(line) {
                flags.parts.push((part_in(content).to_owned(), flag));
            }
        }
        flags
    }

    /// The items or entries that have this flag.
    pub(super) fn parts_with(&self, wanted: Flag) -> impl Iterator<Item = &str> {
        self.parts
            .iter()
            .filter(move |(_, flag)| *flag == wanted)
            .map(|(part, _)| part.as_str())
    }

    /// Puts the flags back on a setting that was written anew.
    pub(super) fn restore_in(&self, rendered: &str) -> String {
        let mut text = String::new();
        for (index, line) in rendered.lines().enumerate() {
            let flag = if index == 0 {
                self.is_final.then_some(Flag::Final)
            } else {
                let part = part_in(line.trim());
                let flagged = self.parts.iter().find(|(known, _)| known == part);
                flagged.map(|(_, flag)| *flag)
            };
            text.push_str(line);
            if let Some(flag) = flag {
                text.push(' ');
                text.push_str(flag.comment());
            }
            text.push('\n');
        }
        text
    }
}

/// The item in `- ITEM`, or the name in `NAME: VALUE`.
fn part_in(content: &str) -> &str {
    let part = match (content.strip_prefix("- "), content.split_once(": ")) {
        (Some(item), _) => item,
        (None, Some((name, _))) => name,
        (None, None) => content.trim_end_matches(':'),
    };
    part.trim().trim_matches(['"', '\''])
}
