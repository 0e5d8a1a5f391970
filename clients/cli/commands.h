/* Each command adds its results to `report`, which main prints with --json, and otherwise prints them as text. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "clients/cli/arguments.h"
#include "clients/cli/json.h"

/* A report with every key that solve promises, so that a failure has them too. */
json_t *solve_report_new(void);

bool command_solve(const Arguments *arguments, json_t *report);
bool command_lstsq(const Arguments *arguments, json_t *report);
bool command_multiply(const Arguments *arguments, json_t *report);
bool command_bench(const Arguments *arguments, json_t *report);
bool command_info(const Arguments *arguments, json_t *report);
bool command_generate(const Arguments *arguments, json_t *report);
bool command_upload(const Arguments *arguments, json_t *report);
bool command_list(const Arguments *arguments, json_t *report);
bool command_remove(const Arguments *arguments, json_t *report);
bool command_submit(const Arguments *arguments, json_t *report);
bool command_jobs(const Arguments *arguments, json_t *report);
bool command_wait(const Arguments *arguments, json_t *report);
bool command_fetch(const Arguments *arguments, json_t *report);
bool command_cancel(const Arguments *arguments, json_t *report);
bool command_dump(const Arguments *arguments, json_t *report);
bool command_status(const Arguments *arguments, json_t *report);
bool command_devices(const Arguments *arguments, json_t *report);
bool command_stop(const Arguments *arguments, json_t *report);
bool command_drain(const Arguments *arguments, json_t *report);
bool command_keygen(const Arguments *arguments, json_t *report);

#endif
