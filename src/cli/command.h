/*
 * Commands. Each is one `struct command`, defined in its own file and listed in commands.c. That row drives
 * parsing, checking, --help and docs/cli.md, which `rollcage help --markdown` writes.
 */
#pragma once

#include "base/buffer.h"
#include "base/identity.h"
#include "base/parameter.h"
#include "base/settings.h"

/* Beside EXIT_SUCCESS and EXIT_FAILURE. */
#define EXIT_BAD_INPUT 2
#define EXIT_SIGNAL_BASE 128

#define ANY_NUMBER SIZE_MAX

/* What is made ready before a command runs. Each includes those before it. No folder is created. */
enum command_needs {
    NEEDS_NOTHING,
    NEEDS_SETTINGS,
    NEEDS_IDENTITY, /* identity_enter() has been called. Its mode may be IDENTITY_NONE. */
};

/* One use of a command. It all lives until the command returns. */
struct invocation {
    const struct command *command;
    struct string_list arguments; /* Without the flags and the command's name. */
    void *options;                /* The command's own struct, filled from its flags. */
    bool json;
    bool offline;
    bool help;
    bool version;
    const char *config;
    struct settings settings;
    struct identity identity;
};

struct command {
    const char *name;      /* One word, or a group and a word: "image import". */
    const char *arguments; /* As help shows them: "NAME DIR|TAR". NULL for none. */
    size_t least_arguments;
    size_t most_arguments;
    size_t verbatim_after; /* After this many arguments, no word is a flag and any may be empty. Or 0. */
    bool has_targets;    /* Arguments that name bundles elsewhere are fetched, and pinned, before it runs. */
    const char *summary; /* One short sentence. */
    const char *details; /* A paragraph, or NULL. */

    const struct parameter *flags; /* Or NULL. */
    size_t options_size;           /* Of the struct that the flags' offsets refer to. */
    const char *json_help;         /* What --json does. NULL if there is no such flag. */

    enum command_needs needs;
    /*
     * Runs in the first fiber. Returns the exit status, or -1: then the error is printed, and the status is 2
     * for ERROR_INPUT and otherwise 1.
     */
    int (*run)(struct invocation *call, struct error *err);
};

/* In the order of help. It ends with NULL. */
extern const struct command *const commands[];

/* Writes a result to standard output. Blocks. */
int command_print(const struct buffer *text, struct error *err);
/* The same off the loop, for a fiber that has others beside it. */
int command_print_aside(struct buffer *text, struct error *err);
/* Opens the catalog, making the home folder if need be. */
struct catalog *command_open_catalog(const struct invocation *call, struct error *err);

extern const struct command run_command;
extern const struct command resume_command;
extern const struct command regrade_command;
extern const struct command audit_command;
extern const struct command prepare_command;
extern const struct command show_command;
extern const struct command runs_command;
extern const struct command view_command;
extern const struct command review_command;
extern const struct command compare_command;
extern const struct command export_jsonl_command;
extern const struct command export_atif_command;
extern const struct command export_parquet_command;
extern const struct command export_verifiers_command;
extern const struct command versions_command;
extern const struct command save_command;
extern const struct command list_command;
extern const struct command push_command;
extern const struct command pull_command;
extern const struct command call_command;
extern const struct command check_command;
extern const struct command up_command;
extern const struct command new_app_command;
extern const struct command new_world_command;
extern const struct command new_task_command;
extern const struct command new_gym_command;
extern const struct command new_hub_command;
extern const struct command serve_command;
extern const struct command play_command;
extern const struct command gc_command;
extern const struct command store_send_command;
extern const struct command store_fetch_command;
extern const struct command sandbox_create_command;
extern const struct command sandbox_exec_command;
extern const struct command sandbox_shell_command;
extern const struct command sandbox_cp_command;
extern const struct command sandbox_ls_command;
extern const struct command sandbox_fork_command;
extern const struct command sandbox_park_command;
extern const struct command sandbox_rm_command;
extern const struct command doctor_command;
extern const struct command help_command;
extern const struct command image_build_command;
extern const struct command image_pull_command;
extern const struct command image_import_command;
extern const struct command image_list_command;
extern const struct command image_rm_command;
