// Compiles SPIR-V kernels on the first Vulkan device, and prints a line of JSON with the driver's
// statistics for each. Mesa's AMD driver does that for the chip in RADV_FORCE_FAMILY, without a card.

#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

enum { STORAGE_BINDINGS = 13, MOST_STATISTICS = 64, MOST_WORDS = 1 << 20 };

static void check(VkResult result) {
    if (result < 0) {
        fprintf(stderr, "Vulkan failed with %d\n", result);
        exit(1);
    }
}

// With robust buffer access, as wgpu asks for it.
static VkDevice open_device(void) {
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo instance_info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance;
    check(vkCreateInstance(&instance_info, NULL, &instance));
    uint32_t count = 1;
    VkPhysicalDevice physical;
    check(vkEnumeratePhysicalDevices(instance, &count, &physical));

    const char *extensions[] = {"VK_KHR_pipeline_executable_properties", "VK_EXT_robustness2"};
    VkPhysicalDeviceRobustness2FeaturesEXT robustness = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_EXT, .robustBufferAccess2 = VK_TRUE};
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, &robustness, VK_TRUE};
    VkDeviceQueueCreateInfo queue = {
        VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo device_info = {
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &statistics,
        .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
        .enabledExtensionCount = 2, .ppEnabledExtensionNames = extensions,
        .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.robustBufferAccess = VK_TRUE}};
    VkDevice device;
    check(vkCreateDevice(physical, &device_info, NULL, &device));
    return device;
}

static VkDescriptorSetLayout set_layout(VkDevice device, VkDescriptorType type, uint32_t count) {
    VkDescriptorSetLayoutBinding bindings[STORAGE_BINDINGS];
    for (uint32_t at = 0; at < count; at++)
        bindings[at] = (VkDescriptorSetLayoutBinding){at, type, 1, VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo info = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = count, .pBindings = bindings};
    VkDescriptorSetLayout layout;
    check(vkCreateDescriptorSetLayout(device, &info, NULL, &layout));
    return layout;
}

static VkPipeline compile(VkDevice device, VkPipelineLayout layout, const char *path) {
    static uint32_t code[MOST_WORDS];
    FILE *file = fopen(path, "rb");
    check(file ? VK_SUCCESS : VK_ERROR_UNKNOWN);
    VkShaderModuleCreateInfo module_info = {
        VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = fread(code, 1, sizeof code, file), .pCode = code};
    fclose(file);
    VkShaderModule module;
    check(vkCreateShaderModule(device, &module_info, NULL, &module));
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .flags = VK_PIPELINE_SHADER_STAGE_CREATE_ALLOW_VARYING_SUBGROUP_SIZE_BIT,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = "main"},
        .layout = layout};
    VkPipeline pipeline;
    check(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    return pipeline;
}

int main(int count, char **paths) {
    VkDevice device = open_device();
    VkDescriptorSetLayout sets[] = {set_layout(device, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1),
                                    set_layout(device, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, STORAGE_BINDINGS)};
    VkPipelineLayoutCreateInfo layout_info = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 2, .pSetLayouts = sets};
    VkPipelineLayout layout;
    check(vkCreatePipelineLayout(device, &layout_info, NULL, &layout));
    PFN_vkGetPipelineExecutableStatisticsKHR get_statistics =
        (void *)vkGetDeviceProcAddr(device, "vkGetPipelineExecutableStatisticsKHR");

    for (int path = 1; path < count; path++) {
        VkPipelineExecutableInfoKHR executable = {
            VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, .pipeline = compile(device, layout, paths[path])};
        VkPipelineExecutableStatisticKHR statistics[MOST_STATISTICS];
        uint32_t found = MOST_STATISTICS;
        for (uint32_t at = 0; at < found; at++)
            statistics[at] = (VkPipelineExecutableStatisticKHR){VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
        check(get_statistics(device, &executable, &found, statistics));
        for (uint32_t at = 0; at < found; at++)
            printf("%s\"%s\": %lu", at ? ", " : "{", statistics[at].name, statistics[at].value.u64);
        puts("}");
    }
}
