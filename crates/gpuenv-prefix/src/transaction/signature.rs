//! Signs a macOS binary again. An edit breaks its signature, without which Apple's processors do
//! not run it.

use std::{
    fs::File,
    io::{
        Read, {self},
    },
    path::Path,
    process::Command,
};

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
