//! The launching child, which does one job with the driver that the loader gives it.

use std::{
    env,
    error::Error,
    ffi::{CStr, OsString, c_void},
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    process::{self, ExitCode},
    ptr,
};

use super::protocol::{Answer, FatbinPlace, Job};
use crate::{
    devices,
    driver_api::{CUdeviceptr, CUmodule, Driver, DriverError},
};

/// The bare name, so that this is the driver which the environment's programs get.
const LIBRARY: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

/// The driver reads PTX up to a zero byte.
const KERNEL_PTX: &str = concat!(include_str!("kernel.ptx"), "\0");
const KERNEL_NAME: &CStr = c"squares";
const BLOCKS: u32 = 4;
const THREADS_PER_BLOCK: u32 = 64;
const THREADS: u32 = BLOCKS * THREADS_PER_BLOCK;

/// Does the job that the arguments name. It fails only if they name none.
pub fn run_child(arguments: &[OsString]) -> ExitCode {
    let Some(job) = Job::from_arguments(arguments) else {
        return ExitCode::FAILURE;
    };
    match Driver::open(LIBRARY.as_ref()) {
        Ok(driver) => {
            if let Err(error) = do_job(&driver, &job) {
                send(&Answer::Failed(error));
            }
        }
        Err(error) => {
            let loaders_words = error.source().unwrap_or(&error).to_string();
            send(&Answer::NoDriver(loaders_words));
        }
    }
    ExitCode::SUCCESS
}

fn do_job(driver: &Driver, job: &Job) -> Result<(), DriverError> {
    match job {
        Job::ListDevices => list_devices(driver),
        Job::LaunchKernel { device } => {
            enter_context(driver, *device)?;
            launch_kernel(driver)
        }
        Job::LoadFatbins { device, fatbins } => {
            enter_context(driver, *device)?;
            load_fatbins(driver, fatbins);
            Ok(())
        }
    }
}

fn list_devices(driver: &Driver) -> Result<(), DriverError> {
    send(&Answer::Opened {
        library: driver.loaded_path(),
        visible_devices: env::var("CUDA_VISIBLE_DEVICES").ok(),
    });
    let cuda = devices::cuda_version(driver)?;
    devices::initialise(driver)?;
    let devices = devices::list(driver)?;
    send(&Answer::Devices { cuda, devices });
    Ok(())
}

/// Takes the primary context, as CUDA's runtime does. It is freed, with all in it, on exit.
fn enter_context(driver: &Driver, ordinal: u16) -> Result<(), DriverError> {
    devices::initialise(driver)?;
    let device = devices::handle(driver, ordinal.into())?;
    let mut context = ptr::null_mut();
    // SAFETY: the pointer is to a live value, and the handles are the driver's own.
    unsafe {
        driver.cuDevicePrimaryCtxRetain(&mut context, device)?;
        driver.cuCtxSetCurrent(context)
    }
}

fn launch_kernel(driver: &Driver) -> Result<(), DriverError> {
    // It differs from run to run, so that what an earlier launch left in memory cannot pass.
    let seed = process::id();
    let results = run_kernel(driver, seed)?;
    for (thread, got) in (0..THREADS).zip(results) {
        let expected = (thread * thread).wrapping_add(seed);
        if got != expected {
            send(&Answer::WrongResult {
                thread,
                expected,
                got,
            });
            return Ok(());
        }
    }
    send(&Answer::Launched { threads: THREADS });
    Ok(())
}

fn run_kernel(driver: &Driver, mut seed: u32) -> Result<[u32; THREADS as usize], DriverError> {
    let mut results = [0; THREADS as usize];
    let bytes = size_of_val(&results);
    let mut module: CUmodule = ptr::null_mut();
    let mut function = ptr::null_mut();
    let mut memory: CUdeviceptr = 0;
    // SAFETY: the texts end in a zero byte, the parameters are those of `kernel.ptx`, and both
    // buffers have room for one number from each thread.
    unsafe {
        driver.cuModuleLoadData(&mut module, KERNEL_PTX.as_ptr().cast())?;
        driver.cuModuleGetFunction(&mut function, module, KERNEL_NAME.as_ptr())?;
        driver.cuMemAlloc_v2(&mut memory, bytes)?;
        let mut parameters: [*mut c_void; 2] = [(&raw mut memory).cast(), (&raw mut seed).cast()];
        let shared_bytes = 0;
        let default_stream = ptr::null_mut();
        driver.cuLaunchKernel(
            function,
            BLOCKS,
            1,
            1,
            THREADS_PER_BLOCK,
            1,
            1,
            shared_bytes,
            default_stream,
            parameters.as_mut_ptr(),
            ptr::null_mut(),
        )?;
        driver.cuCtxSynchronize()?;
        driver.cuMemcpyDtoH_v2(results.as_mut_ptr().cast(), memory, bytes)?;
    }
    Ok(results)
}

fn load_fatbins(driver: &Driver, fatbins: &[FatbinPlace]) {
    for fatbin in fatbins {
        let image = match read_image(fatbin) {
            // The driver may read an image for as long as its module is loaded.
            Ok(image) => image.leak(),
            Err(error) => {
                let reason = format!("could not read {}: {error}", fatbin.file.display());
                send(&Answer::Unreadable(reason));
                return;
            }
        };
        let mut module: CUmodule = ptr::null_mut();
        // SAFETY: the image is a whole container, which states its own size.
        match unsafe { driver.cuModuleLoadData(&mut module, image.as_ptr().cast()) } {
            Ok(()) => send(&Answer::Loaded),
            Err(error) => send(&Answer::NotLoaded(error)),
        }
    }
}

/// The fatbin in words of eight bytes, because that is how nvcc aligns one.
fn read_image(fatbin: &FatbinPlace) -> io::Result<Vec<u64>> {
    let mut file = File::open(&fatbin.file)?;
    file.seek(SeekFrom::Start(fatbin.offset))?;
    let mut bytes = Vec::new();
    let length = file.take(fatbin.size).read_to_end(&mut bytes)?;
    if length as u64 != fatbin.size {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    bytes.resize(length.next_multiple_of(size_of::<u64>()), 0);
    let (words, _nothing_left) = bytes.as_chunks();
    Ok(words.iter().copied().map(u64::from_ne_bytes).collect())
}

fn send(answer: &Answer) {
    let json = serde_json::to_string(answer).unwrap_or_default();
    // The leading line break sets the answer apart from whatever the driver prints.
    let _ = io::stdout().write_all(format!("\n{json}\n").as_bytes());
}
