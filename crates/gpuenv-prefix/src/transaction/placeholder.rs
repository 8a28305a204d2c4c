//! Copies a file with the prefix that it was built in replaced by the environment's.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::Path,
    process::Command,
};

use gpuenv_store::cache::contents::Placeholder;
use rattler::install::link::{copy_and_replace_cstring_placeholder, copy_and_replace_placeholders};
use rattler_conda_types::{Subdir, package::FileMode};
use rattler_digest::{HashingWriter, Sha256, compute_file_digest};

use super::launchers::shebang::{refuse_code_in_path, relocate};

/// Binaries are rewritten in pieces of about this size, so that a large one needs little memory.
const PIECE_SIZE: u64 = 4 << 20;
/// A piece runs on to the end of its last string, which usually fits into this many more bytes.
const PIECE_SLACK: usize = 4096;
const WRITE_BUFFER_SIZE: usize = 64 << 10;

pub(super) struct PrefixReplacement<'a> {
    pub placeholder: &'a Placeholder,
    pub prefix: &'a str,
    pub platform: Subdir,
    /// The program that signs macOS binaries, if this system has one.
    pub signer: Option<&'a str>,
}

impl PrefixReplacement<'_> {
    /// Returns the hash of the new file. `size` is that of `source`.
    pub(super) fn copy(
        &self,
        source: &Path,
        size: u64,
        destination: &Path,
    ) -> io::Result<[u8; 32]> {
        let input = File::open(source)?;
        let output = File::create_new(destination)?;
        let permissions = input.metadata()?.permissions();
        let mut input = BufReader::new(input);
        let output = BufWriter::with_capacity(WRITE_BUFFER_SIZE, output);
        let mut output = HashingWriter::<_, Sha256>::new(output);
        let mut buffer = Vec::with_capacity(size.min(PIECE_SIZE) as usize + PIECE_SLACK);

        let is_binary = self.placeholder.is_in_binary;
        if is_binary && !self.platform.is_windows() {
            self.replace_in_pieces(&mut input, &mut buffer, &mut output)?;
        } else if self.platform.is_unix() {
            input.read_to_end(&mut buffer)?;
            self.replace_in_unix_text(&buffer, &mut output)?;
        } else {
            input.read_to_end(&mut buffer)?;
            self.replace_in_whole_file(&buffer, &mut output)?;
        }
        let (mut output, mut hash) = output.finalize();
        output.flush()?;
        drop(output);

        if let Some(signer) = self.signer
            && self.platform.is_osx()
            && is_signable(destination)?
            // A file that is as it was keeps its signature, which may be its maker's own.
            && hash != compute_file_digest::<Sha256>(source)?
        {
            sign_again(signer, destination)?;
            hash = compute_file_digest::<Sha256>(destination)?;
        }
        // This comes last, because a read-only file cannot be signed.
        fs::set_permissions(destination, permissions)?;
        Ok(hash.into())
    }

    fn replace_in_pieces(
        &self,
        input: &mut BufReader<File>,
        piece: &mut Vec<u8>,
        output: &mut impl Write,
    ) -> io::Result<()> {
        let placeholder = self.placeholder.text.as_str();
        loop {
            piece.clear();
            input.by_ref().take(PIECE_SIZE).read_to_end(piece)?;
            // A piece ends with a NUL, so that no string is cut in two.
            input.read_until(0, piece)?;
            if piece.is_empty() {
                return Ok(());
            }
            copy_and_replace_cstring_placeholder(piece, &mut *output, placeholder, self.prefix)?;
        }
    }

    fn replace_in_unix_text(&self, text: &[u8], output: &mut impl Write) -> io::Result<()> {
        let placeholder = self.placeholder.text.as_str();
        let (shebang, body) = relocate(text, placeholder, self.prefix);
        refuse_code_in_path(body, placeholder, self.prefix)?;
        output.write_all(shebang.as_bytes())?;
        self.replace_in_whole_file(body, output)
    }

    fn replace_in_whole_file(&self, bytes: &[u8], output: &mut impl Write) -> io::Result<()> {
        let prefix = if self.platform.is_windows() {
            &self.prefix.replace('\\', "/")
        } else {
            self.prefix
        };
        let mode = if self.placeholder.is_in_binary {
            FileMode::Binary
        } else {
            FileMode::Text
        };
        let placeholder = self.placeholder.text.as_str();
        copy_and_replace_placeholders(bytes, output, placeholder, prefix, &self.platform, mode)?;
        Ok(())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::{fs::Permissions, os::unix::fs::PermissionsExt};

    use rattler_digest::compute_bytes_digest;

    use super::*;

    const SIGNER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/stand-ins/codesign");
    const READ_ONLY: u32 = 0o555;

    fn program(rest: &str) -> Vec<u8> {
        [b"\xcf\xfa\xed\xfe", rest.as_bytes()].concat()
    }

    /// Installs a read-only binary for macOS, with `/new` for `/old`, and returns its content.
    fn install(signer: &str, content: &[u8]) -> io::Result<Vec<u8>> {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("source");
        let destination = folder.path().join("destination");
        fs::write(&source, content).unwrap();
        fs::set_permissions(&source, Permissions::from_mode(READ_ONLY)).unwrap();
        let replacement = PrefixReplacement {
            placeholder: &Placeholder {
                text: "/old".to_owned(),
                is_in_binary: true,
            },
            prefix: "/new",
            platform: Subdir::OsxArm64,
            signer: Some(signer),
        };
        let hash = replacement.copy(&source, content.len() as u64, &destination)?;

        let installed = fs::read(&destination).unwrap();
        assert_eq!(hash[..], compute_bytes_digest::<Sha256>(&installed)[..]);
        let mode = fs::metadata(&destination).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, READ_ONLY);
        Ok(installed)
    }

    #[test]
    fn an_edited_program_is_signed_and_keeps_its_entitlements() {
        let installed = install(SIGNER, &program("/old/lib\0ENTITLED")).unwrap();
        assert_eq!(installed, program("/new/lib\0ENTITLED signed"));
    }

    #[test]
    fn a_program_that_cannot_be_signed_is_an_error() {
        let content = program("/old/lib\0MALFORMED");
        let refusal = install(SIGNER, &content).unwrap_err().to_string();
        assert!(refusal.contains("failed strict validation"), "{refusal}");
        let absence = install("/no/codesign", &content).unwrap_err().to_string();
        assert!(absence.starts_with("/no/codesign could not"), "{absence}");
    }

    #[test]
    fn an_archive_and_an_unchanged_program_are_not_signed() {
        let archive = install(SIGNER, b"!<arch>\n/old\0").unwrap();
        assert_eq!(archive, b"!<arch>\n/new\0");
        let unchanged = program("no prefix\0");
        assert_eq!(install(SIGNER, &unchanged).unwrap(), unchanged);
    }
}

// Signs a macOS binary again. An edit breaks its signature, without which Apple's processors do
// not run it.

/// The program that signs, on the one system that has it.
pub(super) const CODESIGN: Option<&str> = if cfg!(target_os = "macos") {
    Some("/usr/bin/codesign")
} else {
    None
};

/// Whether the file is a Mach-O program or library. Archives and data have no signature.
pub(super) fn is_signable(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(4).read_to_end(&mut start)?;
    let is_thin = matches!(start[..], [0xce | 0xcf, 0xfa, 0xed, 0xfe]);
    let is_universal = matches!(start[..], [0xca, 0xfe, 0xba, 0xbe | 0xbf]);
    // Java's classes, and archives for several processors, start as universal programs do.
    let extension = path.extension().unwrap_or_default();
    Ok(is_thin || (is_universal && extension != "class" && extension != "a"))
}

/// Gives a writable binary an ad hoc signature, which is one without a certificate.
pub(super) fn sign_again(signer: &str, binary: &Path) -> io::Result<()> {
    let output = Command::new(signer)
        .args(["--sign", "-", "--force"])
        // A debugger or a hypervisor does not work without its entitlements. The old requirements
        // are not kept, because they may ask for the old certificate.
        .arg("--preserve-metadata=identifier,entitlements")
        .arg(binary)
        .output()
        .map_err(|cause| io::Error::other(format!("{signer} could not be run: {cause}")))?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!(
        "{signer} could not sign it ({}): {}",
        output.status,
        complaint.trim()
    )))
}
