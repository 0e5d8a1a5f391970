#include "tests/emulator/cards.h"

#include <hip/hip_runtime.h>
#include <hsa/hsa.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace
{

const char *built_target;
unsigned wave_in_use;

std::vector<std::string> split(const char *list)
{
    std::istringstream stream(list);
    std::vector<std::string> items;
    for (std::string item; std::getline(stream, item, ',');)
        items.push_back(item);
    return items;
}

std::vector<std::string> cards()
{
    const char *list = getenv("KRYLOVD_EMULATED_GPUS");
    return split(list ? list : built_target);
}

/* Their indices in cards(). Like HIP 5, this aborts unless the program has code for them all. */
std::vector<int> visible_cards()
{
    const std::vector<std::string> all = cards();
    const char *setting = getenv("HIP_VISIBLE_DEVICES");
    const std::vector<std::string> named = split(setting ? setting : "");
    std::vector<int> visible;
    for (int card = 0; card < (int)all.size(); card++) {
        if (!named.empty() && !std::count(named.begin(), named.end(), std::to_string(card)))
            continue;
        if (all[card] != built_target) {
            fprintf(stderr, "emulator: the program has no code for %s\n", all[card].c_str());
            abort();
        }
        visible.push_back(card);
    }
    return visible;
}

unsigned wave_of(const std::string &target) { return target.rfind("gfx9", 0) == 0 ? 64 : 32; }

const char PRODUCT_NAME[] = "emulated AMD GPU", FEATURES[] = ":sramecc+:xnack-";

} // namespace

bool emulator::register_target(const char *target)
{
    built_target = target;
    return true;
}

unsigned emulator::wave_width() { return wave_in_use; }

hipError_t hipGetDeviceCount(int *count)
{
    *count = (int)visible_cards().size();
    return *count ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device)
{
    const std::string target = cards()[visible_cards().at(device)];
    *properties = {"", "", emulator::CARD_BYTES, 65536, (int)wave_of(target), emulator::MULTIPROCESSORS};
    snprintf(properties->name, sizeof properties->name, "%s", PRODUCT_NAME);
    snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s%s", target.c_str(), FEATURES);
    return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *id, int size, int device)
{
    snprintf(id, size, "0000:%02x:00.0", visible_cards().at(device));
    return hipSuccess;
}

hipError_t hipSetDevice(int device)
{
    wave_in_use = wave_of(cards()[visible_cards().at(device)]);
    return hipSuccess;
}

hsa_status_t hsa_init() { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *context)
{
    for (int card = -1; card < (int)cards().size(); card++)
        if (const hsa_status_t status = visit({card}, context))
            return status;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value)
{
    if (attribute == HSA_AGENT_INFO_DEVICE)
        *static_cast<hsa_device_type_t *>(value) = agent.card < 0 ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU;
    else if (attribute == HSA_AGENT_INFO_ISA)
        *static_cast<hsa_isa_t *>(value) = agent;
    else
        sprintf(static_cast<char *>(value), "%s", PRODUCT_NAME);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t, void *value)
{
    sprintf(static_cast<char *>(value), "amdgcn-amd-amdhsa--%s%s", cards().at(isa.card).c_str(), FEATURES);
    return HSA_STATUS_SUCCESS;
}
