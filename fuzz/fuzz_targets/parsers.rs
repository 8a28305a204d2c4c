//! Gives each input to the parsers of indexes, of an environment's own files, and of binaries.
//!
//! The results are dropped: what is tested is that no input makes a parser panic or hang.
#![no_main]

use std::io::Cursor;

use gpuenv_gpu::{amd::bundle::read_bundles, elf, fatbin::read_fatbin};
use gpuenv_index::{Block, IndexFile, Source, read_repodata};
use gpuenv_model::Target;
use gpuenv_prefix::{history::History, state::State};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    read_as_index(bytes);
    read_as_block(bytes);
    read_as_environment_files(bytes, &text);
    read_as_target(&text);
    read_as_binary(bytes);
});

fn read_as_index(bytes: &[u8]) {
    if let Ok(index) = read_repodata(bytes) {
        for (_, block) in index.finish() {
            read_as_block(&block);
        }
    }
    if let Ok(index) = IndexFile::open(bytes) {
        for name in index.names() {
            let _ = index.get(name);
        }
    }
}

fn read_as_block(bytes: &[u8]) {
    let Ok(block) = Block::decode(bytes) else {
        return;
    };
    let source = Source {
        channel: "file:///c/".into(),
        priority: 0,
        subdir: "noarch".into(),
        packages: "file:///c/noarch/".parse().unwrap(),
    };
    for listing in &block.listings {
        let _ = block.record("name", listing, &source);
    }
}

/// The journal, the state and the history.
fn read_as_environment_files(bytes: &[u8], text: &str) {
    gpuenv_prefix::fuzz_journal(bytes);
    let _ = State::parse(bytes);
    History::parse(text).packages(usize::MAX);
}

/// A target that parses must also survive being written and read again.
fn read_as_target(text: &str) {
    if let Ok(target) = text.parse::<Target>() {
        assert_eq!(target.to_string().parse(), Ok(target));
    }
}

/// A bare section of either vendor's code, and a whole ELF file.
fn read_as_binary(bytes: &[u8]) {
    let machine: Target = "12.4,t4,h100".parse().unwrap();
    let gpu = machine.gpu().unwrap();
    if let Some(kernels) = read_fatbin(&mut Cursor::new(bytes), 0, bytes.len() as u64) {
        kernels.verdict(gpu);
    }
    read_bundles(&mut Cursor::new(bytes), 0, bytes.len() as u64).explain_unserved(&["gfx942".parse().unwrap()]);
    if let Some(binary) = elf::read(Cursor::new(bytes)) {
        binary.kernels.verdict(gpu);
    }
}
