//! Reads `--gpu` for a command, which warns of what the value leaves to be assumed.

use gpuenv_solve::targeting::Flag;

use crate::{
    engine::Engine,
    error::Result,
    machine::{assumed_driver_warning, parse_gpu_flag},
};

impl Engine {
    /// As [`parse_gpu_flag`], with a warning if the value names no driver.
    pub fn read_gpu_flag(&self, text: &str) -> Result<Flag> {
        let flag = parse_gpu_flag("--gpu", text)?;
        if text.split(',').any(gpuenv_model::is_consumer_card) {
            self.names_consumer_card
                .store(true, std::sync::atomic::Ordering::Relaxed);
        }
        if let Some(warning) = assumed_driver_warning(text) {
            self.warn(warning);
        }
        Ok(flag)
    }
}
