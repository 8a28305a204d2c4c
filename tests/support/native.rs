//! Shared libraries, made with the C compiler: stand-in drivers, and binaries that list kernels.

use super::{outcome::Outcome, sandbox::Sandbox};

/// Compiles C source into a shared library, and returns its bytes.
pub(crate) fn compile_library(sandbox: &Sandbox, source: &str, flags: &[&str]) -> Vec<u8> {
    assert!(which::which("cc").is_ok(), "the tests need a C compiler");
    sandbox.write("cc/source.c", source);
    let mut command = sandbox.program("cc");
    command
        .args(["-w", "-shared", "-fPIC", "cc/source.c", "-o", "cc/out.so"])
        .args(flags);
    let outcome = Outcome::of(&mut command);
    assert_eq!(outcome.status, Some(0), "{}", outcome.text());
    sandbox.read_bytes("cc/out.so")
}

/// A stand-in for NVIDIA's `libcuda.so.1`.
pub(crate) struct Driver {
    /// As CUDA numbers it: 12040 is 12.4. With 0, the library answers as NVIDIA's link stub does.
    pub version: u32,
    /// The compute capability of each device: 86 is 8.6.
    pub devices: &'static [u32],
    /// A C statement that `cuInit` runs first.
    pub on_init: &'static str,
}

impl Driver {
    /// A driver that works, with one device of compute capability 8.0.
    pub(crate) fn working(version: u32) -> Self {
        Self {
            version,
            devices: &[80],
            on_init: "",
        }
    }

    /// A driver whose `cuInit` runs this C statement, which may fail, crash or hang.
    pub(crate) fn faulty(version: u32, on_init: &'static str) -> Self {
        Self {
            on_init,
            ..Self::working(version)
        }
    }

    pub(crate) fn link_stub() -> Self {
        Self::working(0)
    }

    /// Puts the library into a folder of the sandbox.
    pub(crate) fn install(&self, sandbox: &Sandbox, folder: &str) {
        let version = format!("-DVERSION={}", self.version);
        let devices = format!("-DDEVICES={}", comma_separated(self.devices));
        let on_init = format!("-DON_INIT={}", self.on_init);
        let library = compile_library(
            sandbox,
            include_str!("c/driver.c"),
            &[version.as_str(), devices.as_str(), on_init.as_str()],
        );
        sandbox.write(&format!("{folder}/libcuda.so.1"), library);
    }
}

/// Makes the loader refuse, for the sandbox's commands, every driver that lies outside it.
pub(crate) fn hide_outside_drivers(sandbox: &mut Sandbox) {
    let folder = sandbox.expand("-DSANDBOX=\"{root}/\"");
    let source = include_str!("c/hide_drivers.c");
    let library = compile_library(sandbox, source, &[folder.as_str()]);
    sandbox.write("hide-drivers.so", library);
    sandbox.set("LD_AUDIT", "{root}/hide-drivers.so");
}

/// Makes the sandbox's commands see `FOLDER/dev` as `/dev`, and so on for whatever is in the folder.
pub(crate) fn stand_in_for_system_files(sandbox: &mut Sandbox, folder: &str) {
    let machine = format!("-DMACHINE=\"{}\"", sandbox.path(folder).display());
    let source = include_str!("c/other_machine.c");
    let library = compile_library(sandbox, source, &[machine.as_str()]);
    sandbox.write("other-machine.so", library);
    sandbox.set("LD_PRELOAD", "{root}/other-machine.so");
}

/// A library that the loader can open only if it finds another of this name.
pub(crate) fn library_needing(sandbox: &Sandbox, needed: &str) -> Vec<u8> {
    let name = format!("-Wl,-soname,{needed}");
    let other = compile_library(sandbox, "int other;", &[name.as_str()]);
    sandbox.write("cc/other.so", other);
    compile_library(sandbox, "int own;", &["-Wl,--no-as-needed", "cc/other.so"])
}

// The layout of a fatbin, which is how a binary holds its CUDA kernels, in 32-bit words.
const FATBIN_MAGIC: u32 = 0xBA55_ED50;
/// Version 1 in the low half, and a header of 16 bytes in the high half.
const FATBIN_VERSION_AND_HEADER_SIZE: u32 = 0x10_0001;
const ENTRY_BYTES: u32 = 64;
const KIND_PTX: u32 = 1;
const KIND_MACHINE_CODE: u32 = 2;
const ISA_8_8: u32 = 0x8_0008;

/// A library with machine code for some compute capabilities, and PTX of ISA 8.8 for others.
pub(crate) fn kernel_library(sandbox: &Sandbox, machine_code: &[u32], ptx: &[u32]) -> Vec<u8> {
    let entry_count = (machine_code.len() + ptx.len()) as u32;
    let mut words = vec![
        FATBIN_MAGIC,
        FATBIN_VERSION_AND_HEADER_SIZE,
        ENTRY_BYTES * entry_count,
        0,
    ];
    for &capability in machine_code {
        words.extend(fatbin_entry(KIND_MACHINE_CODE, capability));
    }
    for &capability in ptx {
        words.extend(fatbin_entry(KIND_PTX, capability));
    }
    let source = format!(
        "__attribute__((section(\".nv_fatbin\"))) const unsigned fatbin[] = {{{}}};",
        comma_separated(&words)
    );
    compile_library(sandbox, &source, &[])
}

/// An entry's header. No code follows it.
fn fatbin_entry(kind: u32, capability: u32) -> [u32; 16] {
    let mut words = [0; 16];
    words[0] = kind;
    words[1] = ENTRY_BYTES;
    words[6] = ISA_8_8;
    words[7] = capability;
    words
}

fn comma_separated(numbers: &[u32]) -> String {
    let texts: Vec<String> = numbers.iter().map(u32::to_string).collect();
    texts.join(",")
}

/// A library with a plain offload bundle, which has code for these AMD targets.
pub(crate) fn amd_library(sandbox: &Sandbox, targets: &[&str]) -> Vec<u8> {
    let mut bundle = [
        &b"__CLANG_OFFLOAD_BUNDLE__"[..],
        &(targets.len() as u64).to_le_bytes(),
    ]
    .concat();
    for target in targets {
        let name = format!("hipv4-amdgcn-amd-amdhsa--{target}");
        bundle.extend(
            [1000, 24, name.len() as u64]
                .iter()
                .flat_map(|number| number.to_le_bytes())
                .chain(name.bytes()),
        );
    }
    bundle.resize(1024, 0);
    let bytes = Vec::from_iter(bundle.into_iter().map(u32::from));
    compile_library(
        sandbox,
        &format!(
            "__attribute__((section(\".hip_fatbin\"))) const char code[] = {{{}}};",
            comma_separated(&bytes)
        ),
        &[],
    )
}
