/* What a provider implements. It starts a guest and hands over the stream; commands and files are common
 * code. */
#pragma once

#include "base/fiber.h"
#include "sandbox/changes.h"
#include "sandbox/grading.h"
#include "sandbox/sandbox.h"
#include "sandbox/volume.h"

struct checkpoint;
struct gateway;
struct layer_view;
struct link;
struct sandbox_usage;

/* A provider's own structs start with these two. */
struct provider {
    const struct provider_type *type;
    char *name;
    const struct settings *settings;
    bool gives_trust; /* Its sandboxes have the files of sandbox/network/trust.h. */
};

struct sandbox {
    struct provider *provider;
    struct link *link;
    struct gateway *gateway;   /* NULL without a network. */
    struct checkpoint *origin; /* Held while its layers are part of the root. Or NULL. */
    struct string_list env;
    char *workdir;
    char *user;
    struct string_list warnings;
    bool has_one_id;

    /* For sandbox/grading.h. */
    bool was_graded;
    struct string_list staged_tests; /* The files that the last grader brought to /tests. */

    /* For sandbox/freeze.h. */
    unsigned freezes;
    int frozen_count;
    bool is_freezing;
    struct condition has_frozen;
};

/* A request to save a settled sandbox's processes, which go on afterwards. */
struct process_dump {
    const char *folder;
    /* Called once, on a thread that may block, while they are just as they were saved. */
    int (*copy_files)(void *argument, struct error *err);
    void *argument;
    uint64_t *size;
};

/* The arguments of sandbox_read_verdict(). */
struct verdict_query {
    const char *const *names;
    size_t limit;
    const char **found;
    struct buffer *content;
};

struct provider_type {
    const char *name; /* NULL for the type of all that are programs. */
    bool is_remote;   /* Its sandboxes are on other computers, so whatever blocks may take long. */
    struct provider *(*open)(const char *name, const struct settings *settings,
                             const struct identity *identity, struct error *err);
    void (*close)(struct provider *provider);

    /* Gives the engine's end of the guest's stream. */
    struct sandbox *(*create)(struct provider *provider, const struct sandbox_spec *spec, int *stream,
                              struct error *err);
    /* Called once the stream is closed. It frees the provider's struct. */
    void (*destroy)(struct sandbox *box);
    /* Called just before that, for sandbox_finish(). NULL where is_remote is set. */
    int (*finish)(struct sandbox *box, const char *folder, struct error *err);
    enum exhaustion (*exhaustion)(struct sandbox *box);
    int (*check_computer)(struct sandbox *box, struct error *err); /* Only where is_remote is set. */
    /* Told whether the guest has any request in hand. May be NULL. */
    void (*note_requests)(struct sandbox *box, bool has_some);
    /* Both, or neither. */
    void (*rest)(struct sandbox *box);
    int (*rouse)(struct sandbox *box, struct error *err);
    int (*measure)(struct sandbox *box, struct sandbox_usage *usage, struct error *err);

    /* Both may be NULL. The first can give the path of the program that does it. */
    int (*check_dumping)(struct provider *provider, const char **program, struct error *err);
    int (*dump)(struct sandbox *box, const struct process_dump *dump, struct error *err);

    /* Both, or neither. */
    struct volume *(*new_volume)(const struct volume *wanted);
    void (*free_volume)(struct volume *volume);
    /* Of the disk allowances that graders got, only `spent` stays. The sandbox now holds `used`. */
    void (*dismiss_graders)(struct sandbox *box, uint64_t spent, uint64_t used);

    /* These work from the host's side and block; see sandbox/grading.h. */
    int (*admit_grader)(struct sandbox *box, const struct file_tree *tests, struct error *err);
    int (*find_traces)(struct sandbox *box, bool before_grading, struct traces *traces, struct error *err);
    int (*read_verdict)(struct sandbox *box, const struct verdict_query *query, struct error *err);
    int (*walk_changes)(struct sandbox *box, struct change_sink sink, struct error *err);
    /* For sandbox/file_survey.h, or NULL. The caller closes `top`. The rest lasts as the sandbox does. */
    int (*view_layers)(struct sandbox *box, struct layer_view *view, struct error *err);
};

extern const struct provider_type native_provider, vm_provider, docker_provider, e2b_provider,
    program_provider;
