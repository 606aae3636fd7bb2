#include "cli/command.h"

#include "base/fiber.h"
#include "base/file.h"
#include "store/catalog.h"

const struct command *const commands[] = {
    /* Tasks and runs. */
    &run_command,
    &resume_command,
    &regrade_command,
    &audit_command,
    &prepare_command,
    &show_command,
    &runs_command,
    &view_command,
    &review_command,
    &compare_command,
    &export_jsonl_command,
    &export_atif_command,
    &export_parquet_command,
    &export_verifiers_command,
    &versions_command,
    &save_command,
    /* Bundles. */
    &list_command,
    &push_command,
    &pull_command,
    /* Worlds. */
    &play_command,
    &call_command,
    &check_command,
    /* Sandboxes and images. */
    &up_command,
    &new_app_command,
    &new_world_command,
    &new_task_command,
    &new_gym_command,
    &new_hub_command,
    &serve_command,
    &sandbox_create_command,
    &sandbox_exec_command,
    &sandbox_shell_command,
    &sandbox_cp_command,
    &sandbox_ls_command,
    &sandbox_fork_command,
    &sandbox_park_command,
    &sandbox_rm_command,
    &image_build_command,
    &image_pull_command,
    &image_import_command,
    &image_list_command,
    &image_rm_command,
    &gc_command,
    &store_send_command,
    &store_fetch_command,
    &doctor_command,
    &help_command,
    NULL,
};

int command_print(const struct buffer *text, struct error *err)
{
    if (write_all(STDOUT_FILENO, text->data, text->size) < 0)
        return error_errno(err, "cannot write to standard output");
    return 0;
}

/* Offloaded. */
static int print(void *text, struct error *err)
{
    return command_print(text, err);
}

int command_print_aside(struct buffer *text, struct error *err)
{
    return fiber_offload(print, text, err);
}

struct catalog *command_open_catalog(const struct invocation *call, struct error *err)
{
    return settings_make_folders(&call->settings, err) < 0 ? NULL : catalog_open(call->settings.home, err);
}
