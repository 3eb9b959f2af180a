/* Preloaded into an engine, this makes its device fail at the calls of the Vulkan loader or the CUDA runtime.
 *
 * PINPROOF_FAULT is lost, allocation or hang. With PINPROOF_FAULT_AT_LOAD it strikes at once. Otherwise SIGUSR1 starts
 * to count the work that the device is given, and SIGUSR2 arms the fault for half as much again. After it has struck,
 * SIGUSR1 is the driver's recovery: memory is back, and a hung device is declared lost.
 *
 * It includes no vendor's header, so that it compiles wherever there is a C compiler. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum fault { SOUND, LOST, ALLOCATION, HANG };
static enum fault planned;
static _Atomic enum fault present;
static atomic_long work, due; /* nothing is due while that is 0 */
static bool swallowed;        /* the selftest's stand-in for an engine that ignores errors */

#define SAY(text) (void)!write(STDERR_FILENO, "\ndevice fault: " text "\n", sizeof "\ndevice fault: " text)

static void on_signal(int number) {
    if (number == SIGUSR2) {
        long counted = atomic_exchange(&work, 0);
        due = (counted + 1) / 2;
        if (counted) SAY("armed"); else SAY("saw no work");
    } else if (present) {
        present = present == ALLOCATION && !swallowed ? SOUND : LOST;
        SAY("recovered");
    } else {
        work = 0;
        SAY("counting");
    }
}

__attribute__((constructor)) static void start(void) {
    const char *name = getenv("PINPROOF_FAULT") ?: "";
    planned = !strcmp(name, "lost") ? LOST : !strcmp(name, "allocation") ? ALLOCATION : !strcmp(name, "hang") ? HANG : SOUND;
    due = getenv("PINPROOF_FAULT_AT_LOAD") != NULL;
    swallowed = getenv("PINPROOF_FAULT_SWALLOWED") != NULL;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
}

static enum fault after_more_work(void) {
    long when = due;
    if (++work >= when && when && atomic_compare_exchange_strong(&due, &when, 0)) {
        present = planned;
        SAY("struck");
    }
    return present;
}

static bool cannot_allocate(void) { return planned == ALLOCATION && after_more_work() == ALLOCATION && !swallowed; }

/* Whether the device still hangs after that many nanoseconds. */
static bool hangs_for(uint64_t nanoseconds) {
    for (uint64_t waited = 0; present == HANG && !swallowed; waited += 1000000) {
        usleep(1000);
        if (waited >= nanoseconds) return true;
    }
    return false;
}

struct search { const char *library, *path; };

static int find_library(struct dl_phdr_info *loaded, size_t size, void *data) {
    struct search *search = data;
    return strstr(loaded->dlpi_name, search->library) && (search->path = loaded->dlpi_name);
}

/* RTLD_NEXT would miss the library where a back end is a plug-in, with symbols of its own. */
static void *original(const char *library, const char *name) {
    struct search search = {library};
    SAY("reached"); /* so this is the engine, and not a script that starts it */
    void *handle = dl_iterate_phdr(find_library, &search) ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    return (handle ? dlsym(handle, name) : NULL) ?: dlsym(RTLD_NEXT, name);
}

#define ORIGINAL(library, name, ...) \
    ({ static __typeof__(name) *function; (function ?: (function = original(library, #name)))(__VA_ARGS__); })

/* Vulkan */

enum { VK_SUCCESS, VK_NOT_READY, VK_TIMEOUT, VK_OUT_OF_DEVICE_MEMORY = -2, VK_DEVICE_LOST = -4 };
#define VULKAN(name, ...) ORIGINAL("/libvulkan.so", name, __VA_ARGS__)

/* A hung queue takes the work, and never does it. */
static int refused_submission(void) {
    return swallowed || present == HANG ? VK_SUCCESS : present == LOST ? VK_DEVICE_LOST : VK_OUT_OF_DEVICE_MEMORY;
}

#define SUBMISSION(name) \
    int name(void *queue, uint32_t count, const void *batches, void *fence) { \
        return (count ? after_more_work() : present) ? refused_submission() : VULKAN(name, queue, count, batches, fence); \
    }
SUBMISSION(vkQueueSubmit)
SUBMISSION(vkQueueSubmit2)

#define WAIT(nanoseconds, not_yet, call) \
    return hangs_for(nanoseconds) ? not_yet : present && swallowed ? VK_SUCCESS : present == LOST ? VK_DEVICE_LOST : call

int vkGetFenceStatus(void *device, void *fence) { WAIT(0, VK_NOT_READY, VULKAN(vkGetFenceStatus, device, fence)); }
int vkQueueWaitIdle(void *queue) { WAIT(UINT64_MAX, VK_TIMEOUT, VULKAN(vkQueueWaitIdle, queue)); }
int vkDeviceWaitIdle(void *device) { WAIT(UINT64_MAX, VK_TIMEOUT, VULKAN(vkDeviceWaitIdle, device)); }

int vkWaitForFences(void *device, uint32_t count, const void *fences, uint32_t all, uint64_t timeout) {
    WAIT(timeout, VK_TIMEOUT, VULKAN(vkWaitForFences, device, count, fences, all, timeout));
}

int vkWaitSemaphores(void *device, const void *wanted, uint64_t timeout) {
    WAIT(timeout, VK_TIMEOUT, VULKAN(vkWaitSemaphores, device, wanted, timeout));
}

int vkAllocateMemory(void *device, const void *wanted, const void *allocator, void *memory) {
    return cannot_allocate() ? VK_OUT_OF_DEVICE_MEMORY : VULKAN(vkAllocateMemory, device, wanted, allocator, memory);
}

void *vkGetInstanceProcAddr(void *instance, const char *name);
void *vkGetDeviceProcAddr(void *device, const char *name);

static void *ours_for(const char *name, void *theirs) {
#define OURS(function) if (theirs && !strcmp(name, #function)) return function
    OURS(vkQueueSubmit); OURS(vkQueueSubmit2); OURS(vkAllocateMemory);
    OURS(vkGetFenceStatus); OURS(vkWaitForFences); OURS(vkWaitSemaphores); OURS(vkQueueWaitIdle); OURS(vkDeviceWaitIdle);
    OURS(vkGetInstanceProcAddr); OURS(vkGetDeviceProcAddr);
    return theirs;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) { return ours_for(name, VULKAN(vkGetInstanceProcAddr, instance, name)); }
void *vkGetDeviceProcAddr(void *device, const char *name) { return ours_for(name, VULKAN(vkGetDeviceProcAddr, device, name)); }

/* CUDA. A kernel's fault is reported by the next call that waits, so waits count as work too. */

enum { CUDA_SUCCESS, CUDA_OUT_OF_MEMORY = 2, CUDA_ILLEGAL_ADDRESS = 700, CUDA_LAUNCH_TIMEOUT = 702 };
#define CUDA(name, ...) ORIGINAL("/libcudart.so", name, __VA_ARGS__)

static int cuda_error(enum fault fault) {
    if (swallowed || fault == HANG) return CUDA_SUCCESS;
    return fault == ALLOCATION ? CUDA_OUT_OF_MEMORY : planned == HANG ? CUDA_LAUNCH_TIMEOUT : CUDA_ILLEGAL_ADDRESS;
}

#define CUDA_WORK(name, ...) enum fault fault = after_more_work(); return fault ? cuda_error(fault) : CUDA(name, __VA_ARGS__)
#define CUDA_WAIT(name, ...) \
    after_more_work(); hangs_for(UINT64_MAX); return present ? cuda_error(present) : CUDA(name, __VA_ARGS__)

int cudaGraphLaunch(void *graph, void *stream) { CUDA_WORK(cudaGraphLaunch, graph, stream); }
int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, void *stream) { CUDA_WORK(cudaMemcpyAsync, to, from, size, kind, stream); }
int cudaMemcpy(void *to, const void *from, size_t size, int kind) { CUDA_WAIT(cudaMemcpy, to, from, size, kind); }
int cudaStreamSynchronize(void *stream) { CUDA_WAIT(cudaStreamSynchronize, stream); }
int cudaEventSynchronize(void *event) { CUDA_WAIT(cudaEventSynchronize, event); }
int cudaDeviceSynchronize(void) { CUDA_WAIT(cudaDeviceSynchronize); }
int cudaMalloc(void **memory, size_t size) { return cannot_allocate() ? CUDA_OUT_OF_MEMORY : CUDA(cudaMalloc, memory, size); }
