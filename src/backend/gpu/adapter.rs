//! The adapters of this machine, and what each says of itself.

use std::sync::LazyLock;

use pollster::block_on;
use wgpu::DeviceType;

use crate::backend::{DeviceInfo, DeviceKind};

/// The most promising first. Listing them loads the drivers, which a small job never does.
pub(super) static ADAPTERS: LazyLock<Vec<wgpu::Adapter>> = LazyLock::new(|| {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    let descriptor = descriptor.with_env();
    let backends = descriptor.backends;
    let mut adapters = block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    adapters
});

/// The adapters of this machine, the most promising first.
pub fn adapters() -> Vec<DeviceInfo> {
    ADAPTERS.iter().map(describe).collect()
}

/// How many of the first adapters are cards to deal out among a machine's processes. A card may be
/// listed once for each graphics interface, and one in the processor would hold the others up.
pub fn equal_cards() -> usize {
    let class = |adapter: &wgpu::Adapter| (adapter.get_info().device_type, adapter.get_info().backend);
    match ADAPTERS.first().map(class) {
        None | Some((DeviceType::Cpu, _)) => 0,
        Some(best) => ADAPTERS.iter().take_while(|adapter| class(adapter) == best).count(),
    }
}

pub(super) fn describe(adapter: &wgpu::Adapter) -> DeviceInfo {
    let info = adapter.get_info();
    let subgroups = match claimed_subgroup_size(adapter) {
        Some(size) => format!("subgroups of {size}"),
        None => "no subgroups".into(),
    };
    let binding = bytesize::ByteSize(adapter.limits().max_storage_buffer_binding_size);
    let built_in = if info.device_type == DeviceType::IntegratedGpu { " (integrated)" } else { "" };
    let driver = [info.driver, info.driver_info].join(" ");
    DeviceInfo {
        name: info.name,
        kind: if info.device_type == DeviceType::Cpu { DeviceKind::SoftwareGpu } else { DeviceKind::Gpu },
        details: format!(
            "{:?}{built_in}, {}, {subgroups}, bindings of {binding}",
            info.backend,
            driver.trim()
        ),
    }
}

/// The fewest threads that a subgroup can have, if the driver is to be believed.
pub(super) fn claimed_subgroup_size(adapter: &wgpu::Adapter) -> Option<usize> {
    let info = adapter.get_info();
    // Metal reports the range of all cards that it ever ran on.
    let size = if is_apple_silicon(&info) { 32 } else { info.subgroup_min_size as usize };
    adapter.features().contains(wgpu::Features::SUBGROUP).then_some(size)
}

/// Whether what the device holds takes up the host's memory.
pub(super) fn has_unified_memory(info: &wgpu::AdapterInfo) -> bool {
    matches!(info.device_type, DeviceType::IntegratedGpu | DeviceType::Cpu) || is_apple_silicon(info)
}

fn is_apple_silicon(info: &wgpu::AdapterInfo) -> bool {
    info.backend == wgpu::Backend::Metal && info.name.starts_with("Apple")
}
