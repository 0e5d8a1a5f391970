/* Which GPUs there are, and whether this build can run on them. */
#include "config.h"

#include "kernels/hip/wave.h"

#include <cstdio>
#include <cstdlib>
#include <string_view>

#if defined(__HIPCC__) && HIP_VERSION_MAJOR < 6
#define HIP_ABORTS_WITHOUT_CODE
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#endif

using std::string_view;

static void explain_no_code(const char *name, string_view target, char *message, size_t size)
{
    const int length = (int)target.size();
    snprintf(message, size, "this build has no code for the %.48s (%.*s): configure krylovd with --with-gpu-arch=%.*s",
             *name ? name : "GPU", length, target.data(), length, target.data());
}

#ifdef __HIPCC__

/* Removes the first item of a list, and returns it. */
static string_view pop_item(string_view &list, char separator)
{
    const string_view item = list.substr(0, list.find(separator));
    list.remove_prefix(std::min(item.size() + 1, list.size()));
    return item;
}

/* A target ID is a processor and its features, as in gfx90a:sramecc+:xnack-. */
static string_view processor_of(string_view target_id) { return pop_item(target_id, ':'); }

static bool runs_on(string_view built, string_view card)
{
    const string_view processor = pop_item(built, ':');
    /* Only the runtime knows the members of a family such as gfx11-generic. */
    if (processor.substr(0, 3) != "gfx" || processor.find('-') != string_view::npos)
        return true;
    bool runs = processor == processor_of(card);
    while (!built.empty())
        runs &= card.find(pop_item(built, ':')) != string_view::npos;
    return runs;
}

static bool has_code_for(string_view card)
{
    for (string_view targets = GPU_TARGETS; !targets.empty();)
        if (runs_on(pop_item(targets, ','), card))
            return true;
    return false;
}

#endif

#ifdef HIP_ABORTS_WITHOUT_CODE

/* HSA has already applied ROCR_VISIBLE_DEVICES. */
static bool is_visible_to_hip(int ordinal)
{
    const char *setting = getenv("HIP_VISIBLE_DEVICES");
    if (!setting || !*setting)
        setting = getenv("CUDA_VISIBLE_DEVICES");
    if (!setting || !*setting)
        return true;
    for (string_view list = setting; !list.empty();)
        if (atoi(pop_item(list, ',').data()) == ordinal)
            return true;
    return false;
}

struct CardSearch {
    int ordinal;
    char *message;
    size_t size;
};

static hsa_status_t stop_at_card_without_code(hsa_agent_t agent, void *context)
{
    auto *search = static_cast<CardSearch *>(context);
    hsa_device_type_t type = HSA_DEVICE_TYPE_CPU;
    hsa_isa_t isa;
    char isa_name[256] = "", name[64] = "";
    hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
    if (type != HSA_DEVICE_TYPE_GPU || !is_visible_to_hip(search->ordinal++) ||
        hsa_agent_get_info(agent, HSA_AGENT_INFO_ISA, &isa) != HSA_STATUS_SUCCESS ||
        hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, isa_name) != HSA_STATUS_SUCCESS)
        return HSA_STATUS_SUCCESS;
    const char *card = isa_name + sizeof "amdgcn-amd-amdhsa--" - 1;
    if (has_code_for(card))
        return HSA_STATUS_SUCCESS;
    hsa_agent_get_info(agent, static_cast<hsa_agent_info_t>(HSA_AMD_AGENT_INFO_PRODUCT_NAME), name);
    explain_no_code(name, processor_of(card), search->message, search->size);
    return HSA_STATUS_INFO_BREAK;
}

/* The first call of HIP 5 aborts if the program lacks code for any visible card, so ask HSA, the layer below it. */
static bool hip_would_abort(char *why, size_t size)
{
    static const bool has_hsa = hsa_init() == HSA_STATUS_SUCCESS;
    CardSearch search = {0, why, size};
    return has_hsa && hsa_iterate_agents(stop_at_card_without_code, &search) == HSA_STATUS_INFO_BREAK;
}

#endif

int gpu_count(char *why_none, size_t size)
{
#ifdef HIP_ABORTS_WITHOUT_CODE
    if (hip_would_abort(why_none, size))
        return 0;
#endif
    int count = 0;
    const hipError_t error = hipGetDeviceCount(&count);
    if (error == hipSuccess && count > 0)
        return count;
    snprintf(why_none, size, "no %s GPU was found (%s)", gpu_is_amd() ? "AMD" : "NVIDIA", hipGetErrorString(error));
    return 0;
}

bool gpu_describe(int id, GpuInfo *info)
{
    hipDeviceProp_t properties;
    if (hipGetDeviceProperties(&properties, id) != hipSuccess ||
        hipDeviceGetPCIBusId(info->bus_id, sizeof info->bus_id, id) != hipSuccess)
        return false;
    snprintf(info->name, sizeof info->name, "%.95s", properties.name);
    info->memory_bytes = (int64_t)properties.totalGlobalMem;
    info->shared_memory_per_block = (int64_t)properties.sharedMemPerBlock;
    return true;
}

bool gpu_is_amd()
{
#ifdef __HIPCC__
    return true;
#else
    return false;
#endif
}

static __global__ void report_wave(int *wave) { *wave = WAVE; }

void check_device_code(Gpu *gpu, const hipDeviceProp_t &card)
{
    int *wave = static_cast<int *>(arena_pinned(&gpu->arena, 1, sizeof(int)));
    if (gpu->failure != BACKEND_OK)
        return;
#ifdef __HIPCC__
    const string_view target = processor_of(card.gcnArchName);
    const bool may_run = has_code_for(card.gcnArchName);
#else
    char text[32];
    const string_view target(text, snprintf(text, sizeof text, "sm_%d%d", card.major, card.minor));
    const bool may_run = true; /* the driver may compile the PTX of an older target */
#endif
    if (may_run)
        hipLaunchKernelGGL(report_wave, 1, 1, 0, gpu->stream, wave);
    const hipError_t error = may_run ? hipGetLastError() : hipErrorNoBinaryForGpu;
    if (error == hipErrorNoBinaryForGpu) {
        char message[sizeof gpu->message];
        explain_no_code(card.name, target, message, sizeof message);
        return backend_fail(gpu, BACKEND_BROKEN, "%s", message);
    }
    if (gpu_ok(gpu, error, "its first kernel") && GPU_OK(gpu, hipStreamSynchronize(gpu->stream)) &&
        *wave != card.warpSize)
        backend_fail(gpu, BACKEND_BROKEN, "the kernels were compiled for wavefronts of %d lanes, but the %.48s has %d",
                     *wave, card.name, card.warpSize);
}
