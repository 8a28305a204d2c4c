//! The fuzzer's way into the readers, which otherwise take paths.

use std::path::Path;

use rattler_conda_types::Subdir;

use crate::{
    input::InputReader,
    lock, pip, requirements,
    settings::{
        condarc,
        edit::{Edit, edited},
    },
    spec_list, text,
};

/// Gives the bytes to every reader and drops the results. It touches no file.
#[doc(hidden)]
pub fn fuzz_readers(bytes: &[u8]) {
    let Ok(text) = text::from_bytes(bytes, text::MAX_FILE_SIZE) else {
        return;
    };

    let folder = Path::new("/fuzz");
    // The extension decides between an environment file and a list of specs.
    for path in ["/fuzz/environment.yml", "/fuzz/specs.txt"] {
        let _ = InputReader::new(Subdir::Linux64, &[]).parse(&text, Path::new(path), folder);
    }
    // These two are called directly as well, so that an input needs no marker to reach them.
    let _ = spec_list::parse_explicit(&text, folder);
    let _ = lock::read::parse(&text, folder);

    let _ = condarc::parse(&text);
    let _ = edited(&text, "channels", Edit::Prepend("fuzz"));

    requirements::fuzz::fuzz_readers(&text);
    for line in spec_list::entries(&text) {
        let _ = pip::requirement_name(line);
        let _ = pip::OptionLine::parse(line);
    }
}
