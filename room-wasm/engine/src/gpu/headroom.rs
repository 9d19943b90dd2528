//! What a native driver tells of the device's memory. `wgpu` passes none of it on.

use super::Gpu;

impl Gpu {
    /// Whether it has memory of its own, rather than the machine's.
    pub fn is_discrete(&self) -> bool {
        use wgpu::DeviceType::{Cpu, IntegratedGpu};
        !matches!(self.device.adapter_info().device_type, Cpu | IntegratedGpu)
    }

    /// The bytes that this process may still allocate, where Vulkan's `VK_EXT_memory_budget` says.
    #[cfg(any(windows, target_os = "linux"))]
    pub fn free_memory(&self) -> Option<u64> {
        use ash::vk;

        // SAFETY: the handle is only read, and is dropped before the device.
        let device = unsafe { self.device.as_hal::<wgpu::hal::api::Vulkan>() }?;
        let instance = device.shared_instance();
        if instance.instance_api_version() < vk::API_VERSION_1_1
            || !device.enabled_device_extensions().contains(&ash::ext::memory_budget::NAME)
        {
            return None;
        }
        let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        let mut memory = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
        let (instance, physical) = (instance.raw_instance(), device.raw_physical_device());
        // SAFETY: Vulkan 1.1 has the call, and the extension that fills `budget` is enabled.
        unsafe { instance.get_physical_device_memory_properties2(physical, &mut memory) };
        let memory = memory.memory_properties;
        let heaps = memory.memory_heaps_as_slice().iter().zip(0..);
        let own = heaps.filter(|(heap, _)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        own.map(|(_, at)| budget.heap_budget[at].saturating_sub(budget.heap_usage[at])).max()
    }

    #[cfg(not(any(windows, target_os = "linux")))]
    pub fn free_memory(&self) -> Option<u64> {
        None
    }
}
