// A Vulkan driver that passes for a hardware card. It hands the work to lavapipe, reports the memory
// that a test asks for, and counts what a program does with it.
//
//   MOCK_DRIVER       lavapipe's library
//   MOCK_INTEGRATED   1 for a GPU in the processor
//   MOCK_HEAP_MB      the card's heap, past which an allocation fails
//   MOCK_BUDGET_MB    what VK_EXT_memory_budget reports. Without it, the card lacks that extension
//   MOCK_COMPILE_MS   how long each pipeline takes to compile
//   MOCK_IDLE         1 to skip every dispatch of more than two workgroups, for jobs that need no result
//   MOCK_LOG          a file that gets a line for each pipeline, and a line of JSON when the program ends

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

enum { CARD_HEAP, HOST_HEAP, MOST_ALLOCATIONS = 4096 };

static _Atomic long instances, submissions, buffers, copied_bytes, compiling, most_compiling;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    VkDeviceMemory memory;
    long bytes;
} on_card[MOST_ALLOCATIONS];
static long card_bytes, peak_bytes;

static long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? atol(text) : otherwise;
}

static void log_line(const char *line) {
    FILE *file = getenv("MOCK_LOG") ? fopen(getenv("MOCK_LOG"), "a") : NULL;
    if (file) {
        fprintf(file, "%s\n", line);
        fclose(file);
    }
}

// Declares the mock of a function, and `real_NAME` for lavapipe's own.
#define MOCK(type, name) \
    static PFN_##name real_##name; \
    static type mock_##name

MOCK(VkResult, vkCreateInstance)(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *callbacks,
                                 VkInstance *instance) {
    instances++;
    return real_vkCreateInstance(info, callbacks, instance);
}

static void disguise(VkPhysicalDeviceProperties *properties) {
    properties->deviceType = setting("MOCK_INTEGRATED", 0) ? VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
                                                           : VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    strcpy(properties->deviceName, "mock card");
}

MOCK(void, vkGetPhysicalDeviceProperties)(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties) {
    real_vkGetPhysicalDeviceProperties(device, properties);
    disguise(properties);
}

MOCK(void, vkGetPhysicalDeviceProperties2)(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties) {
    real_vkGetPhysicalDeviceProperties2(device, properties);
    disguise(&properties->properties);
}

// The budget takes the place of an extension for graphics, so that the list keeps its length.
MOCK(VkResult, vkEnumerateDeviceExtensionProperties)(VkPhysicalDevice device, const char *layer, uint32_t *count,
                                                     VkExtensionProperties *extensions) {
    VkResult result = real_vkEnumerateDeviceExtensionProperties(device, layer, count, extensions);
    for (uint32_t at = 0; extensions && at < *count; at++) {
        char *name = extensions[at].extensionName;
        if (!strcmp(name, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME))
            strcpy(name, "VK_MOCK_hidden");
        else if (getenv("MOCK_BUDGET_MB") && !strcmp(name, VK_EXT_LINE_RASTERIZATION_EXTENSION_NAME))
            strcpy(name, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    }
    return result;
}

MOCK(VkResult, vkCreateDevice)(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                               const VkAllocationCallbacks *callbacks, VkDevice *device) {
    const char *names[256];
    VkDeviceCreateInfo without_budget = *info;
    without_budget.ppEnabledExtensionNames = names;
    without_budget.enabledExtensionCount = 0;
    for (uint32_t at = 0; at < info->enabledExtensionCount; at++)
        if (strcmp(info->ppEnabledExtensionNames[at], VK_EXT_MEMORY_BUDGET_EXTENSION_NAME))
            names[without_budget.enabledExtensionCount++] = info->ppEnabledExtensionNames[at];
    return real_vkCreateDevice(physical, &without_budget, callbacks, device);
}

// As on a card with a resizable BAR, buffers that the host writes lie on the card too.
MOCK(void, vkGetPhysicalDeviceMemoryProperties)(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties *memory) {
    VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    VkMemoryPropertyFlags visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    *memory = (VkPhysicalDeviceMemoryProperties){
        .memoryTypeCount = 3,
        .memoryTypes = {{local, CARD_HEAP},
                        {visible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, HOST_HEAP},
                        {local | visible, CARD_HEAP}},
        .memoryHeapCount = 2,
        .memoryHeaps = {{setting("MOCK_HEAP_MB", 8192) << 20, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {16l << 30, 0}},
    };
}

MOCK(void, vkGetPhysicalDeviceMemoryProperties2)(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2 *memory) {
    mock_vkGetPhysicalDeviceMemoryProperties(device, &memory->memoryProperties);
    for (VkBaseOutStructure *next = memory->pNext; next; next = next->pNext) {
        if (next->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT) {
            VkPhysicalDeviceMemoryBudgetPropertiesEXT *account = (void *)next;
            account->heapBudget[CARD_HEAP] = setting("MOCK_BUDGET_MB", 0) << 20;
            account->heapBudget[HOST_HEAP] = memory->memoryProperties.memoryHeaps[HOST_HEAP].size;
            account->heapUsage[CARD_HEAP] = card_bytes;
            account->heapUsage[HOST_HEAP] = 0;
        }
    }
}

MOCK(void, vkGetBufferMemoryRequirements)(VkDevice device, VkBuffer buffer, VkMemoryRequirements *requirements) {
    real_vkGetBufferMemoryRequirements(device, buffer, requirements);
    requirements->memoryTypeBits = 7;
}

MOCK(VkResult, vkAllocateMemory)(VkDevice device, const VkMemoryAllocateInfo *info,
                                 const VkAllocationCallbacks *callbacks, VkDeviceMemory *memory) {
    VkMemoryAllocateInfo of_the_one_type = *info;
    of_the_one_type.memoryTypeIndex = 0;
    long bytes = info->memoryTypeIndex == 1 ? 0 : info->allocationSize;
    pthread_mutex_lock(&lock);
    int slot = 0;
    while (slot < MOST_ALLOCATIONS && on_card[slot].memory)
        slot++;
    VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    if (slot < MOST_ALLOCATIONS && card_bytes + bytes <= setting("MOCK_HEAP_MB", 8192) << 20)
        result = real_vkAllocateMemory(device, &of_the_one_type, callbacks, memory);
    if (result == VK_SUCCESS) {
        on_card[slot].memory = *memory;
        on_card[slot].bytes = bytes;
        card_bytes += bytes;
        peak_bytes = card_bytes > peak_bytes ? card_bytes : peak_bytes;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

MOCK(void, vkFreeMemory)(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *callbacks) {
    pthread_mutex_lock(&lock);
    for (int slot = 0; memory && slot < MOST_ALLOCATIONS; slot++) {
        if (on_card[slot].memory == memory) {
            card_bytes -= on_card[slot].bytes;
            on_card[slot].memory = VK_NULL_HANDLE;
        }
    }
    pthread_mutex_unlock(&lock);
    real_vkFreeMemory(device, memory, callbacks);
}

MOCK(VkResult, vkCreateBuffer)(VkDevice device, const VkBufferCreateInfo *info, const VkAllocationCallbacks *callbacks,
                               VkBuffer *buffer) {
    buffers++;
    return real_vkCreateBuffer(device, info, callbacks, buffer);
}

MOCK(VkResult, vkQueueSubmit)(VkQueue queue, uint32_t count, const VkSubmitInfo *info, VkFence fence) {
    submissions++;
    return real_vkQueueSubmit(queue, count, info, fence);
}

MOCK(void, vkCmdCopyBuffer)(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                            const VkBufferCopy *regions) {
    for (uint32_t at = 0; at < count; at++)
        copied_bytes += regions[at].size;
    real_vkCmdCopyBuffer(commands, from, to, count, regions);
}

MOCK(void, vkCmdDispatch)(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    if (x * y <= 2 || !setting("MOCK_IDLE", 0))
        real_vkCmdDispatch(commands, x, y, z);
}

MOCK(VkResult, vkCreateComputePipelines)(VkDevice device, VkPipelineCache cache, uint32_t count,
                                         const VkComputePipelineCreateInfo *info,
                                         const VkAllocationCallbacks *callbacks, VkPipeline *pipelines) {
    long now = ++compiling;
    pthread_mutex_lock(&lock);
    most_compiling = now > most_compiling ? now : most_compiling;
    pthread_mutex_unlock(&lock);
    usleep(1000 * setting("MOCK_COMPILE_MS", 0));
    VkResult result = real_vkCreateComputePipelines(device, cache, count, info, callbacks, pipelines);
    compiling--;
    log_line("pipeline");
    return result;
}

__attribute__((destructor)) static void report(void) {
    char line[300];
    snprintf(line, sizeof line,
             "{\"submissions\": %ld, \"buffers\": %ld, \"copied_bytes\": %ld, \"peak_bytes\": %ld, "
             "\"most_compiling\": %ld}",
             submissions, buffers, copied_bytes, peak_bytes, most_compiling);
    if (instances)
        log_line(line);
}

static PFN_vkVoidFunction mock_or_real(const char *name, PFN_vkVoidFunction real);

MOCK(PFN_vkVoidFunction, vkGetDeviceProcAddr)(VkDevice device, const char *name) {
    return mock_or_real(name, real_vkGetDeviceProcAddr(device, name));
}

static PFN_vkVoidFunction mock_or_real(const char *name, PFN_vkVoidFunction real) {
#define REPLACE(function) \
    if (real && (!strcmp(name, #function) || !strcmp(name, #function "KHR"))) { \
        real_##function = (PFN_##function)real; \
        return (PFN_vkVoidFunction)mock_##function; \
    }
    REPLACE(vkCreateInstance)
    REPLACE(vkGetPhysicalDeviceProperties)
    REPLACE(vkGetPhysicalDeviceProperties2)
    REPLACE(vkEnumerateDeviceExtensionProperties)
    REPLACE(vkCreateDevice)
    REPLACE(vkGetPhysicalDeviceMemoryProperties)
    REPLACE(vkGetPhysicalDeviceMemoryProperties2)
    REPLACE(vkGetBufferMemoryRequirements)
    REPLACE(vkAllocateMemory)
    REPLACE(vkFreeMemory)
    REPLACE(vkCreateBuffer)
    REPLACE(vkQueueSubmit)
    REPLACE(vkCmdCopyBuffer)
    REPLACE(vkCmdDispatch)
    REPLACE(vkCreateComputePipelines)
    REPLACE(vkGetDeviceProcAddr)
    return real;
}

static void *of_lavapipe(const char *name) {
    return dlsym(dlopen(getenv("MOCK_DRIVER"), RTLD_NOW), name);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name) {
    PFN_vkGetInstanceProcAddr find = of_lavapipe("vk_icdGetInstanceProcAddr");
    return mock_or_real(name, find(instance, name));
}

PFN_vkVoidFunction vk_icdGetPhysicalDeviceProcAddr(VkInstance instance, const char *name) {
    PFN_vkGetInstanceProcAddr find = of_lavapipe("vk_icdGetPhysicalDeviceProcAddr");
    return mock_or_real(name, find(instance, name));
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    VkResult (*negotiate)(uint32_t *) = of_lavapipe("vk_icdNegotiateLoaderICDInterfaceVersion");
    // Later versions would have the loader look for more entry points than these.
    *version = *version > 5 ? 5 : *version;
    return negotiate(version);
}
