/*
 * What the providers of other computers share. Each gets a computer and starts the keeper on it (protocol.h).
 * All the rest of a provider is here, so a sandbox is the same wherever it is.
 */
#pragma once

#include <pthread.h>

#include "sandbox/provider.h"
#include "sandbox/remote/lanes.h"
#include "sandbox/remote/messages.h"
#include "sandbox/remote/preamble.h"

struct remote_sandbox;

struct computer_type {
    size_t sandbox_size; /* Of a struct that starts with a remote_sandbox. */
    bool is_near;        /* A round trip is quick enough to lend each file of an image as it is used. */
    /* Sets `lanes.input` and `lanes.output`, which the sandbox then owns, and perhaps `has_image`. */
    int (*start)(struct remote_sandbox *box, const struct sandbox_spec *spec, struct error *err);
    /*
     * Called once, after start() whether or not that failed, when the keeper's input has ended. It finishes
     * in a cancelled fiber too. `complaint` gets what the computer had to say.
     */
    void (*stop)(struct remote_sandbox *box, struct buffer *complaint);
};

/* A provider's own struct starts with this one. */
struct remote_provider {
    struct provider base;
    const struct computer_type *computers;
    const struct identity *identity;
    struct buffer certificates;
    int folder; /* On scratch, for as long as the provider is open. */
    char *path;
    uint64_t made;
};

struct remote_sandbox {
    struct sandbox base;
    struct remote_provider *remote;
    const struct image *image;
    struct resource_limits limits;
    char *folder;   /* Its own, in the provider's. */
    bool has_image; /* The computer's root is the image. */
    uint64_t disk_lent;

    struct lanes lanes;
    int ends[LANE_COUNT];
    pthread_t threads[2]; /* They carry the lanes and lend the image. */
    size_t thread_count;

    pthread_mutex_t calling; /* Guards `calls`. The thread that holds it may take it again. */
    struct talk calls;
};

/* Fills the zeroed `remote` but for `base.type` and `computers`. Call remote_provider_close() either way. */
int remote_provider_open(struct remote_provider *remote, const struct settings *settings,
                         const struct identity *identity, struct error *err);
void remote_provider_close(struct remote_provider *remote);

/* The keeper's program. */
extern const char keeper_program_start[], keeper_program_end[];
#define KEEPER_PROGRAM_SIZE ((size_t)(keeper_program_end - keeper_program_start))

/* Asks the keeper, and blocks. `bytes` and `answer` may be NULL. */
int remote_ask(struct remote_sandbox *box, enum message_kind kind, const struct buffer *bytes,
               struct lane_message *answer, struct error *err);
/* CALL_WAKE. It blocks. */
int remote_wake(struct remote_sandbox *box, struct error *err);
/* Sends the changes in a folder of this machine to one of the keeper's. It blocks. */
int remote_fill(struct remote_sandbox *box, enum keeper_part part, const char *folder, struct error *err);
struct keeper_moment remote_moment(void);

/* REGISTRY/PATH:TAG, which the caller frees. NULL for an image that was built or imported. */
char *remote_image_reference(const struct image *image);

struct sandbox *remote_create(struct provider *provider, const struct sandbox_spec *spec, int *stream,
                              struct error *err);
void remote_destroy(struct sandbox *base);
enum exhaustion remote_exhaustion(struct sandbox *base);
int remote_check_computer(struct sandbox *base, struct error *err);
int remote_measure(struct sandbox *base, struct sandbox_usage *usage, struct error *err);
void remote_dismiss_graders(struct sandbox *base, uint64_t spent, uint64_t used);
int remote_admit_grader(struct sandbox *base, const struct file_tree *tests, struct error *err);
int remote_find_traces(struct sandbox *base, bool before_grading, struct traces *traces, struct error *err);
int remote_read_verdict(struct sandbox *base, const struct verdict_query *query, struct error *err);
int remote_walk_changes(struct sandbox *base, struct change_sink sink, struct error *err);

/* For a provider_type's initialiser. */
#define REMOTE_OPERATIONS                                                                                   \
    .is_remote = true, .create = remote_create, .destroy = remote_destroy, .exhaustion = remote_exhaustion, \
    .check_computer = remote_check_computer, .measure = remote_measure,                                     \
    .dismiss_graders = remote_dismiss_graders, .admit_grader = remote_admit_grader,                         \
    .find_traces = remote_find_traces, .read_verdict = remote_read_verdict,                                 \
    .walk_changes = remote_walk_changes
