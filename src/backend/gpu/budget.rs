//! How much a job may keep on the device.
//!
//! Most drivers accept more than the card holds and then page, which is far slower than streaming.
//! wgpu can refuse such a buffer, but a refusal of one of its own loses the device. So the budget
//! is settled before anything is allocated, from what the graphics interface reports. wgpu does not
//! pass that on, which is the reason for the `unsafe` blocks here.

use super::adapter::has_unified_memory;
use super::context::Context;
use crate::limits::machine_memory;

/// The blocks in which wgpu's allocator takes memory for small buffers: the least that it allows.
pub(super) const ALLOCATOR_BLOCK_BYTES: u64 = 4 << 20;

/// What one process could take for a job, if it had the card and the machine to itself.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// What the card reports as free. `u64::MAX` if it does not tell.
    card: u64,
    /// The machine's memory, if the device has none of its own.
    unified: Option<u64>,
}

impl Capacity {
    pub fn of(context: &Context) -> Self {
        // An earlier job's buffers are freed only by a poll. A failure will show in the job itself.
        let _ = context.guarded(|| context.device.poll(wgpu::PollType::Poll));
        let info = context.adapter.get_info();
        // A software adapter makes up the size of its heap.
        let is_software = info.device_type == wgpu::DeviceType::Cpu;
        let reported = if is_software { None } else { free_bytes(context.adapter) };
        Self { card: reported.unwrap_or(u64::MAX), unified: has_unified_memory(&info).then(machine_memory) }
    }

    /// The bytes for one of `sharers` processes on the card, each of which needs `host_bytes` of the
    /// host's memory besides.
    pub fn budget(self, sharers: usize, host_bytes: u64) -> u64 {
        let card = self.card / sharers as u64;
        // This is for staging buffers, half-used blocks, the driver itself and a desktop's windows.
        let reserve = 3 * ALLOCATOR_BLOCK_BYTES + (card / 8).min(1 << 30);
        let budget = card.saturating_sub(reserve);
        match self.unified {
            // The other half is left to the system and to other programs.
            Some(machine) => budget.min((machine / sharers as u64).saturating_sub(host_bytes) / 2),
            None => budget,
        }
    }
}

#[cfg(any(target_os = "linux", target_os = "android", target_os = "freebsd"))]
fn free_bytes(adapter: &wgpu::Adapter) -> Option<u64> {
    free_on_vulkan(adapter)
}

#[cfg(windows)]
fn free_bytes(adapter: &wgpu::Adapter) -> Option<u64> {
    free_on_vulkan(adapter).or_else(|| {
        // SAFETY: the handle is only queried, and nothing destroys it.
        let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Dx12>() }?;
        // The default segment group is the local one: the card's own memory.
        let memory = adapter.raw_adapter().query_video_memory_info(Default::default()).ok()?;
        Some(memory.Budget.saturating_sub(memory.CurrentUsage))
    })
}

#[cfg(target_vendor = "apple")]
fn free_bytes(adapter: &wgpu::Adapter) -> Option<u64> {
    use objc2_metal::MTLDevice;

    // SAFETY: the handle is only queried, and nothing destroys it.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Metal>() }?;
    let device = adapter.raw_device();
    Some(device.recommendedMaxWorkingSetSize().saturating_sub(device.currentAllocatedSize() as u64))
}

/// wgpu has none of its interfaces on other systems.
#[cfg(not(any(
    target_os = "linux",
    target_os = "android",
    target_os = "freebsd",
    windows,
    target_vendor = "apple"
)))]
fn free_bytes(_: &wgpu::Adapter) -> Option<u64> {
    None
}

/// What is free of the heap that storage buffers come from, or its size if the driver keeps no account.
#[cfg(any(target_os = "linux", target_os = "android", target_os = "freebsd", windows))]
fn free_on_vulkan(adapter: &wgpu::Adapter) -> Option<u64> {
    use ash::vk;

    // SAFETY: the handles are only queried, and nothing destroys them.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let (instance, device) = (adapter.shared_instance(), adapter.raw_physical_device());
    // SAFETY: the physical device belongs to this instance, and both outlive the call.
    let memory = unsafe { instance.raw_instance().get_physical_device_memory_properties(device) };
    let is_local =
        |kind: &&vk::MemoryType| kind.property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL);
    let heap = memory.memory_types_as_slice().iter().find(is_local)?.heap_index as usize;

    let keeps_account = instance.instance_api_version() >= vk::API_VERSION_1_1
        && adapter.physical_device_capabilities().supports_extension(ash::ext::memory_budget::NAME);
    if !keeps_account {
        return Some(memory.memory_heaps[heap].size);
    }
    let mut account = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut account);
    // SAFETY: as above. The instance has this function, and the device the extension.
    unsafe { instance.raw_instance().get_physical_device_memory_properties2(device, &mut properties) };
    Some(account.heap_budget[heap].saturating_sub(account.heap_usage[heap]))
}

#[cfg(test)]
mod tests {
    use super::Capacity;

    const GIB: u64 = 1 << 30;

    #[test]
    fn processes_together_stay_within_the_card_and_the_machine() {
        for sharers in 1..9 {
            let discrete = Capacity { card: 8 * GIB, unified: None }.budget(sharers, 100 * GIB);
            assert!((6 * GIB..7 * GIB).contains(&(discrete * sharers as u64)));

            let host_bytes = GIB;
            let unified = Capacity { card: 16 * GIB, unified: Some(16 * GIB) }.budget(sharers, host_bytes);
            assert!(unified > 0 && (2 * unified + host_bytes) * sharers as u64 <= 16 * GIB);
        }
        assert_eq!(Capacity { card: u64::MAX, unified: Some(8 * GIB) }.budget(1, 9 * GIB), 0);
    }
}
