/* The inside of the service, for the files that make it up. */
#pragma once

#include <sys/queue.h>

#include "base/fiber.h"
#include "service/admission.h"
#include "service/held_images.h"
#include "service/service.h"

enum lease_state {
    LEASE_NEW,     /* Not on the roster yet. */
    LEASE_WAKING,  /* Callers wait until it has left this state, */
    LEASE_PARKING, /* or this one. */
    LEASE_RUNNING,
    LEASE_ENDED, /* Off the roster. Its last holder frees it. */
};

struct lease {
    struct sandbox_facts
        facts; /* First, and with its id first, so that the roster can look one up by that. */
    struct service *service;
    enum lease_state state;
    size_t holders;
    deadline_t ends;
    int64_t used_at;
    deadline_t spared_until; /* After parking it failed. */
    TAILQ_ENTRY(lease) by_age;

    struct held_image *image;
    struct sandbox *box;
    struct commands *commands;
    struct shell *shell;
    bool shell_is_taken;
    bool shell_is_saved; /* It is taken for a copy, and not by a call. */
    struct condition shell_freed;
    bool was_restored; /* For lease_arrival(), with the next two. */
    enum kept kept;
    char *reason;
    void *attachment;
    void (*discard)(void *attachment);
};

struct service {
    const struct settings *settings;
    struct catalog *catalog; /* The image store's. */
    struct catalog_queue *queue;
    struct image_store *image_store;
    struct held_images *images;
    struct provider *provider;
    struct checkpoints *checkpoints;
    struct admission *admission;

    void *by_id; /* The roster, as a tsearch() tree and as a list. */
    TAILQ_HEAD(lease_list, lease) by_age;
    struct condition settled; /* A lease has finished waking or parking. */
    struct fiber *sweeper;
    struct fiber *sender; /* Of the backlog. NULL with no bucket. */
    bool is_draining;
    size_t unparked; /* Destroyed while draining, because parking them failed. */
    struct service_numbers numbers;
};

/* How a lease gets its sandbox. */
typedef struct sandbox *sandbox_maker(struct service *service, const struct sandbox_spec *spec,
                                      void *argument, struct error *err);

/* A held lease with a new id and token, and no sandbox. */
struct lease *lease_new(struct service *service, const struct terms *terms);
/* Gives it a sandbox on `image`, whose hold it takes over. It takes over one admitted place too. */
int lease_start(struct lease *lease, struct held_image *image, sandbox_maker *make, void *argument,
                struct error *err);
/* Puts it on the roster if it is not yet, and wakes those that wait for it. */
void lease_set_state(struct lease *lease, enum lease_state state);
/* Takes it off the roster and ends its processes. */
void lease_end(struct lease *lease);
void lease_restart_clock(struct lease *lease);
/* Appends the shell's state, once a call that is under way has ended. No call runs until it is given back. */
int lease_save_shell(struct lease *lease, struct buffer *state, struct error *err);
void lease_give_shell_back(struct lease *lease);
struct shell *lease_shell(struct lease *lease);
void lease_note_arrival(struct lease *lease, enum kept kept, const char *reason);
void lease_restore_shell(struct lease *lease, const struct buffer *state);

/* Waits until it is neither waking nor parking. Holds it as `*lease` if it is running, or else sets NULL. */
int roster_hold(struct service *service, const char *id, struct lease **lease, struct error *err);
struct lease *roster_find(const struct service *service, const char *id);

/* Fills `err` with one of the codes in service.h. Returns -1. */
int fail_no_such_sandbox(const char *id, struct error *err);

/* With `keeps_lease`, the parked sandbox is destroyed when its lease runs out. */
int lease_park(struct lease *lease, bool keeps_lease, struct keeping *keeping, struct error *err);
/* Destroys a parked sandbox. With an `ended_by` other than 0, only if its lease had ended by then. */
int parked_destroy(struct service *service, const char *id, int64_t ended_by, struct error *err);

/* A fiber, given the service. Once cancelled, it parks the sandboxes whose terms ask for that, and destroys
 * the rest. */
void sweeper_run(void *argument);
