//! Lists the AMD code in a `.hip_fatbin` section.
//!
//! The section holds one *offload bundle* for each source file, with zeros between them. A bundle
//! starts with a table that names the target of each piece of code, and may be compressed as a whole.
//! Only that table is read. The formats are in LLVM's `ClangOffloadBundler.rst`.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use gpuenv_model::rocm::AmdCode;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const ZLIB: u64 = 0;
const ZSTD: u64 = 1;

/// Real bundles have a few dozen entries, and names of under 80 bytes.
const MAX_ENTRIES: u64 = 1024;
const MAX_NAME_LENGTH: u64 = 256;
const MAX_TARGETS: usize = 1024;
const MAX_BUNDLES: usize = 100_000;

/// LLVM compresses with a window of up to 128 MiB.
const MAX_WINDOW_LOG: u32 = 28;

/// What could not be understood makes the list incomplete, so that it gives no false verdict.
pub fn read_bundles(file: &mut (impl Read + Seek), offset: u64, size: u64) -> AmdCode {
    let mut code = AmdCode::default();
    code.incomplete |= read_all(file, offset, size, &mut code).is_none();
    code
}

fn read_all(
    file: &mut (impl Read + Seek),
    mut position: u64,
    size: u64,
    code: &mut AmdCode,
) -> Option<()> {
    let end = position.checked_add(size)?;
    for _ in 0..MAX_BUNDLES {
        file.seek(SeekFrom::Start(position)).ok()?;
        let mut rest = BufReader::new(file.by_ref().take(end - position));
        position += skip_zeros(&mut rest)?;
        if position == end {
            return Some(());
        }
        let mut magic = [0; COMPRESSED.len()];
        rest.read_exact(&mut magic).ok()?;
        let length = if magic == COMPRESSED {
            read_compressed(rest, code)?
        } else {
            read_table(magic.chain(rest), code)?
        };
        position = position
            .checked_add(length)
            .filter(|next| *next <= end && code.targets.len() <= MAX_TARGETS)?;
    }
    None
}

fn skip_zeros(input: &mut impl BufRead) -> Option<u64> {
    let mut skipped = 0;
    loop {
        let zeros = input
            .fill_buf()
            .ok()?
            .iter()
            .take_while(|byte| **byte == 0)
            .count();
        if zeros == 0 {
            return Some(skipped);
        }
        input.consume(zeros);
        skipped += zeros as u64;
    }
}

/// Starts after the magic bytes, and returns the bundle's size. Version 1 does not state that.
fn read_compressed(mut input: impl BufRead, code: &mut AmdCode) -> Option<u64> {
    let (version, method) = (number(&mut input, 2)?, number(&mut input, 2)?);
    let width = match version {
        2 => 4,
        3 => 8,
        _ => return None,
    };
    let (total_size, _plain_size, _hash) = (
        number(&mut input, width)?,
        number(&mut input, width)?,
        number(&mut input, 8)?,
    );
    let header_size = 16 + 2 * width as u64;
    let data = input.take(total_size.checked_sub(header_size)?);
    match method {
        ZLIB => read_table(flate2::bufread::ZlibDecoder::new(data), code)?,
        ZSTD => {
            let mut decoder = zstd::Decoder::with_buffer(data).ok()?;
            decoder.window_log_max(MAX_WINDOW_LOG).ok()?;
            read_table(decoder, code)?
        }
        _ => return None,
    };
    Some(total_size)
}

/// Returns the size of the plain bundle.
fn read_table(mut input: impl Read, code: &mut AmdCode) -> Option<u64> {
    if bytes(&mut input, PLAIN.len() as u64)? != PLAIN {
        return None;
    }
    let count = number(&mut input, 8).filter(|count| *count <= MAX_ENTRIES)?;
    let (mut table_end, mut code_end) = (PLAIN.len() as u64 + 8, 0);
    for _ in 0..count {
        let (offset, size) = (number(&mut input, 8)?, number(&mut input, 8)?);
        let name_length = number(&mut input, 8).filter(|length| *length <= MAX_NAME_LENGTH)?;
        let name = String::from_utf8(bytes(&mut input, name_length)?).ok()?;
        table_end += 24 + name_length;
        code_end = offset.checked_add(size)?.max(code_end);

        // A name is a kind, a triple and a target, as in `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
        // Anything else, such as SPIR-V that is compiled at run time, may serve any device.
        match name
            .find("-gfx")
            .and_then(|start| name[start + 1..].parse().ok())
        {
            Some(target) if size > 0 => drop(code.targets.insert(target)),
            _ => code.incomplete |= !name.starts_with("host-"),
        }
    }
    Some(table_end.max(code_end))
}

fn bytes(input: &mut impl Read, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes).ok().map(|()| bytes)
}

/// A little-endian number of `width` bytes.
fn number(input: &mut impl Read, width: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    input
        .read_exact(&mut bytes[..width])
        .ok()
        .map(|()| u64::from_le_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    fn plain(targets: &[&str]) -> Vec<u8> {
        let mut bundle = [PLAIN, &(targets.len() as u64).to_le_bytes()].concat();
        for target in targets {
            let name = format!("hipv4-amdgcn-amd-amdhsa--{target}");
            bundle.extend(
                [500, 12, name.len() as u64]
                    .iter()
                    .flat_map(|number| number.to_le_bytes())
                    .chain(name.bytes()),
            );
        }
        bundle.resize(512, 1);
        bundle
    }

    fn compressed(version: u8, width: usize, bundle: &[u8]) -> Vec<u8> {
        let data = zstd::encode_all(bundle, 1).unwrap();
        let [total, plain] =
            [data.len() + 16 + 2 * width, bundle.len()].map(|size| (size as u64).to_le_bytes());
        [
            COMPRESSED,
            &[version, 0, 1, 0],
            &total[..width],
            &plain[..width],
            &[0; 8],
            &data,
        ]
        .concat()
    }

    fn section() -> Vec<u8> {
        [
            plain(&["gfx90a:xnack-"]),
            vec![0; 9000],
            compressed(2, 4, &plain(&["gfx942"])),
            vec![0; 3],
            compressed(3, 8, &plain(&["gfx11-generic"])),
            vec![0],
        ]
        .concat()
    }

    fn read(section: &[u8]) -> AmdCode {
        read_bundles(&mut Cursor::new(section), 0, section.len() as u64)
    }

    #[test]
    fn every_form_of_bundle_is_read() {
        let code = read(&section());
        assert_eq!(
            (code.names().join(" "), code.incomplete),
            ("gfx90a:xnack- gfx942 gfx11-generic".into(), false)
        );
    }

    #[test]
    fn what_is_not_understood_gives_no_verdict() {
        let enormous = [PLAIN, &u64::MAX.to_le_bytes()].concat();
        for more in [
            compressed(1, 4, &plain(&["gfx950"])),
            plain(&["amdgcnspirv"]),
            plain(&["gfx13-generic"]),
            enormous,
            plain(&["gfx900"])[..400].to_vec(),
        ] {
            assert_eq!(
                read(&[plain(&["gfx942"]), more].concat()).serves(&"gfx950".parse().unwrap()),
                None
            );
        }
    }

    #[test]
    fn no_damaged_byte_adds_a_bundles_worth_of_targets() {
        let sound = section();
        for position in (0..100).chain(9500..sound.len()) {
            for byte in [0, 0xff] {
                let mut damaged = sound.clone();
                damaged[position] = byte;
                assert!(read(&damaged).targets.len() <= 3);
            }
        }
    }
}
