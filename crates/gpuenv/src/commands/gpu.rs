//! `gpu`: the probe's result. It succeeds in every state.

use gpuenv_engine::{Machine, Result, cuda_packages, gpu_packages, native_platform};
use gpuenv_gpu::probe::{Device, State};
use gpuenv_model::Target;

use crate::{app::App, render, ui};

const GIB: f64 = (1 << 30) as f64;

pub(super) fn run(app: &App) -> Result<()> {
    let machine = app.engine.machine(native_platform()?)?.asking_afresh();
    if app.terminal.json {
        let probe = machine.probe();
        let packages = probe.target().map_or_else(
            || cuda_packages(probe.cuda, None),
            |target| gpu_packages(&target),
        );
        let mut report = serde_json::to_value(probe)?;
        report["virtual_packages"] = packages.iter().map(render::virtual_package).collect();
        ui::print_json(&report);
    } else {
        ui::print(render::table(&rows(&machine)));
    }
    Ok(())
}

fn rows(machine: &Machine<'_>) -> Vec<Vec<String>> {
    let probe = machine.probe();
    let mut rows = Vec::new();
    let mut add = |label: &str, text: String| rows.push(vec![label.to_owned(), text]);

    add("State", state_in_words(probe.state).into());
    if let Some(cuda) = probe.cuda {
        match probe.library.as_ref().or(probe.source.as_ref()) {
            Some(origin) => add("Driver", format!("supports CUDA {cuda} ({origin})")),
            None => add("Driver", format!("supports CUDA {cuda}")),
        }
    }
    if let Some(problem) = &probe.problem {
        add("Problem", problem.clone());
    }
    for device in &probe.devices {
        add("Device", device_in_words(device));
    }
    for device in &probe.amd_devices {
        add(
            "Device",
            format!(
                "AMD {}, {} compute units",
                device.processor, device.compute_units
            ),
        );
    }
    if let Some(target) = probe.target() {
        add("Target", format!("--gpu {target}"));
    }
    match machine.target() {
        Some(Target::Rocm(_)) if machine.target() == probe.target() => {
            add("Installs", "ROCm builds".into())
        }
        Some(target) if target != probe.target().unwrap_or(Target::None) => {
            add("Installs", format!("for `{target}`, by the `gpu` setting"));
        }
        _ => add("Installs", what_installs_give(probe.state).into()),
    }
    rows
}

fn state_in_words(state: State) -> &'static str {
    match state {
        State::Ready => "ready",
        State::NoDevice => "a driver, but no device",
        State::NoDriver => "no NVIDIA driver",
        State::Stub => "only NVIDIA's link stub",
        State::Broken => "the driver is broken",
    }
}

fn what_installs_give(state: State) -> &'static str {
    match state {
        State::Ready => "CUDA builds",
        State::NoDevice | State::NoDriver | State::Stub => "CPU builds; `--gpu` asks for CUDA ones",
        State::Broken => {
            "an error wherever the GPU matters, unless `--gpu` says what to install for"
        }
    }
}

/// "NVIDIA A100, sm_80, 40 GiB". A device from an override variable has only its capability.
fn device_in_words(device: &Device) -> String {
    let mut parts = Vec::new();
    if !device.name.is_empty() {
        parts.push(device.name.clone());
    }
    parts.push(device.compute_capability.sm());
    if device.memory_bytes > 0 {
        parts.push(format!("{:.0} GiB", device.memory_bytes as f64 / GIB));
    }
    parts.join(", ")
}
