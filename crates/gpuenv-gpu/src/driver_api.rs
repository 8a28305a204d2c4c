//! The part of the CUDA driver API that gpuenv uses, under the names that `cuda.h` gives it.
//!
//! `scripts/check_launch.py` reads this file. It compares each type, constant and function with
//! NVIDIA's header, and looks each function up in NVIDIA's library.

use std::{
    ffi::{CStr, OsStr, c_char, c_int, c_uint, c_ulonglong, c_void},
    fmt,
    mem::ManuallyDrop,
    ptr,
};

use libloading::Library;
use serde::{Deserialize, Serialize};

pub(crate) type CUresult = c_int;
pub(crate) type CUdevice = c_int;
pub(crate) type CUdeviceAttribute = c_int;
pub(crate) type CUdeviceptr = c_ulonglong;
pub(crate) type CUcontext = *mut c_void;
pub(crate) type CUmodule = *mut c_void;
pub(crate) type CUfunction = *mut c_void;
pub(crate) type CUstream = *mut c_void;

const CUDA_SUCCESS: CUresult = 0;
pub(crate) const CUDA_ERROR_STUB_LIBRARY: CUresult = 34;
pub(crate) const CUDA_ERROR_NO_DEVICE: CUresult = 100;
pub(crate) const CUDA_ERROR_NO_BINARY_FOR_GPU: CUresult = 209;
pub(crate) const CUDA_ERROR_UNSUPPORTED_PTX_VERSION: CUresult = 222;
const CUDA_ERROR_NOT_FOUND: CUresult = 500;
pub(crate) const CUDA_ERROR_SYSTEM_NOT_READY: CUresult = 802;
pub(crate) const CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: CUresult = 803;
pub(crate) const CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE: CUresult = 804;

pub(crate) const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: CUdeviceAttribute = 75;
pub(crate) const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: CUdeviceAttribute = 76;

/// A call into the driver that did not succeed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriverError {
    pub function: String,
    /// The `CUresult`, or `None` if the library lacks the function.
    pub code: Option<i32>,
    /// The driver's name for the code, such as `CUDA_ERROR_OUT_OF_MEMORY`.
    pub name: Option<String>,
}

impl DriverError {
    /// The `CUresult`. A missing function counts as the driver's "named symbol not found".
    pub(crate) fn status(&self) -> CUresult {
        self.code.unwrap_or(CUDA_ERROR_NOT_FOUND)
    }

    pub fn is_link_stub(&self) -> bool {
        self.code == Some(CUDA_ERROR_STUB_LIBRARY)
    }

    pub fn is_no_device(&self) -> bool {
        self.code == Some(CUDA_ERROR_NO_DEVICE)
    }

    /// The driver's verdict that some code is not for the device.
    pub fn is_no_kernel_image(&self) -> bool {
        self.code == Some(CUDA_ERROR_NO_BINARY_FOR_GPU)
    }

    /// The driver's verdict that some PTX is newer than itself.
    pub fn is_unsupported_ptx(&self) -> bool {
        self.code == Some(CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = &self.function;
        match (self.code, &self.name) {
            (None, _) => write!(f, "the driver library has no function {function}"),
            (Some(code), None) => write!(f, "{function} gave error {code}"),
            (Some(code), Some(name)) => write!(f, "{function} gave error {code} ({name})"),
        }
    }
}

/// A loaded driver library. It is never unloaded, since that would run more of the driver's code.
pub(crate) struct Driver(ManuallyDrop<Library>);

/// Gives [`Driver`] a method for each function, which looks it up and calls it.
macro_rules! driver_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?);)*) => {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Driver {
            $(
                /// # Safety
                ///
                /// The pointers and handles must be valid for what `cuda.h` says of the function.
                pub(crate) unsafe fn $name(&self, $($argument: $type),*) -> Result<(), DriverError> {
                    type Function = unsafe extern "system" fn($($type),*) -> CUresult;
                    let name = stringify!($name);
                    // SAFETY: the signature is that of `cuda.h`, and the caller vouches for the rest.
                    let status = unsafe {
                        let function = self.0.get::<Function>(name.as_bytes());
                        function.ok().map(|function| function($($argument),*))
                    };
                    self.judge(name, status)
                }
            )*
        }
    };
}

driver_functions! {
    fn cuGetErrorName(error: CUresult, name: *mut *const c_char);
    fn cuDriverGetVersion(version: *mut c_int);
    fn cuInit(flags: c_uint);
    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: CUdeviceAttribute, device: CUdevice);
    fn cuDeviceGetName(name: *mut c_char, length: c_int, device: CUdevice);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    fn cuCtxSetCurrent(context: CUcontext);
    fn cuCtxSynchronize();
    fn cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    fn cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    fn cuMemAlloc_v2(memory: *mut CUdeviceptr, bytes: usize);
    fn cuMemcpyDtoH_v2(destination: *mut c_void, source: CUdeviceptr, bytes: usize);
    fn cuLaunchKernel(
        function: CUfunction,
        grid_x: c_uint,
        grid_y: c_uint,
        grid_z: c_uint,
        block_x: c_uint,
        block_y: c_uint,
        block_z: c_uint,
        shared_bytes: c_uint,
        stream: CUstream,
        parameters: *mut *mut c_void,
        extra: *mut *mut c_void,
    );
}

impl Driver {
    /// Loads a library, whose initialisers may do anything. Only a child process may call this.
    pub(crate) fn open(path: &OsStr) -> Result<Self, libloading::Error> {
        // Rust's handler for these signals would let the driver carry on after raising one.
        #[cfg(unix)]
        for signal in [libc::SIGSEGV, libc::SIGBUS] {
            // SAFETY: the default action needs no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        // SAFETY: whatever the initialisers do, it ends with this process.
        let library = unsafe { Library::new(path) }?;
        Ok(Self(ManuallyDrop::new(library)))
    }

    /// The file that the loader chose, which a bare library name does not tell.
    pub(crate) fn loaded_path(&self) -> Option<String> {
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let line = maps.lines().find(|line| line.contains("/libcuda.so"))?;
        let path_start = line.find('/')?;
        Some(line[path_start..].to_owned())
    }

    fn judge(&self, function: &str, status: Option<CUresult>) -> Result<(), DriverError> {
        let name = match status {
            Some(CUDA_SUCCESS) => return Ok(()),
            // Asking for the name of that function's own error would never end.
            Some(code) if function != "cuGetErrorName" => self.error_name(code),
            _ => None,
        };
        Err(DriverError {
            function: function.to_owned(),
            code: status,
            name,
        })
    }

    fn error_name(&self, code: CUresult) -> Option<String> {
        let mut name = ptr::null();
        // SAFETY: the pointer is to a live value.
        unsafe { self.cuGetErrorName(code, &mut name) }.ok()?;
        if name.is_null() {
            return None;
        }
        // SAFETY: the driver has given a static C string.
        let name = unsafe { CStr::from_ptr(name) };
        Some(name.to_string_lossy().into_owned())
    }
}
