/* The part of HSA that lists the cards. */
#ifndef EMULATOR_HSA_H
#define EMULATOR_HSA_H

enum hsa_status_t { HSA_STATUS_SUCCESS, HSA_STATUS_INFO_BREAK };
enum hsa_device_type_t { HSA_DEVICE_TYPE_CPU, HSA_DEVICE_TYPE_GPU };
enum hsa_agent_info_t : int { HSA_AGENT_INFO_DEVICE, HSA_AGENT_INFO_ISA };
enum hsa_isa_info_t { HSA_ISA_INFO_NAME };

struct hsa_agent_t {
    int card; /* -1 is the CPU */
};
using hsa_isa_t = hsa_agent_t;

hsa_status_t hsa_init();
hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *context);
hsa_status_t hsa_agent_get_info(hsa_agent_t, hsa_agent_info_t, void *value);
hsa_status_t hsa_isa_get_info_alt(hsa_isa_t, hsa_isa_info_t, void *value);

#endif
