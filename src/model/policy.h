/*
 * The model that is being trained: its servers, the version of its weights, and whether it may be called.
 * Each episode reaches it through a lane, which stays with one server for the sake of its prefix cache.
 */
#pragma once

#include "base/fiber.h"
#include "base/json.h"

#define NO_VERSION (-1)

/* What becomes of the calls that are under way at a pause. */
enum pause_manner {
    PAUSE_LEAVE,
    PAUSE_FINISH,
    PAUSE_ABORT,
};

/* Start one as NO_VERSIONS. */
struct version_span {
    int64_t oldest;
    int64_t newest;
};

#define NO_VERSIONS ((struct version_span){NO_VERSION, NO_VERSION})

struct policy;

/* Start one with lane_new(). */
struct lane {
    struct policy *policy;
    struct inference_server *server; /* Or NULL. */
    uint64_t number;                 /* Episodes that share a seed differ in it. */
    char session[40];
    struct version_span versions; /* Of its answered calls. */
    int64_t opened;               /* clock_now(), and 0 from its first wait on. */

    size_t waits;
    int64_t waiting_since;
    int64_t waited;
};

/* What one request goes with. */
struct passage {
    const char *server; /* A base URL, or NULL for the model's own. */
    int64_t version;
    uint64_t pauses;
};

struct policy *policy_new(void);
/* No lane may be open. Accepts NULL. */
void policy_free(struct policy *policy);

/* Fails, and changes nothing, unless each is a plain URL. Episodes leave a server that is no longer listed.
 */
int policy_set_servers(struct policy *policy, const json_t *urls, struct error *err);
/* [{url, episodes, healthy}] */
json_t *policy_describe_servers(const struct policy *policy);
void policy_set_version(struct policy *policy, int64_t version);
int64_t policy_version(const struct policy *policy);
/* How long a call waits for a server to come back before it fails. */
void policy_set_patience(struct policy *policy, double seconds);
double policy_patience(const struct policy *policy);
/* The most seconds from the opening of a lane to its first call. */
double policy_slowest_start(const struct policy *policy);
/* Counts one that another machine has seen. */
void policy_note_start(struct policy *policy, double seconds);

void policy_pause(struct policy *policy, enum pause_manner manner);
/* Suspends until no request is under way, or the pause has ended. */
int policy_await_quiet(struct policy *policy, struct error *err);
void policy_resume(struct policy *policy);
bool policy_is_paused(const struct policy *policy);

void version_span_add(struct version_span *span, struct version_span more);
/* {oldest_version, newest_version}, or NULL for none. */
json_t *version_span_to_json(struct version_span span);
struct version_span version_span_from_json(const json_t *object);

struct lane lane_new(struct policy *policy, const char *session, uint64_t number);
void lane_close(struct lane *lane);
/* For a lane whose calls another machine makes: puts it on a server, and gives that one's URL or NULL. */
const char *lane_choose_server(struct lane *lane);
/* On that machine. Accepts NULL. */
void lane_prefer_server(struct lane *lane, const char *url);
/* The seed for its requests. These four accept NULL. */
uint64_t lane_seed(const struct lane *lane, uint64_t episode_seed);
/* Between these two, the agent's clock stands still. They nest. */
void lane_begin_wait(struct lane *lane);
void lane_end_wait(struct lane *lane);
/* For how long it has stood still so far. */
int64_t lane_waited(const struct lane *lane);

/* Waits out a pause and chooses a server. Call lane_send() next, without suspending. */
int lane_enter(struct lane *lane, struct passage *passage, struct error *err);
/* Runs `send`. A pause may cancel it, which is ERROR_CANCELLED in a fiber that has not been cancelled. */
int lane_send(struct lane *lane, int (*send)(void *argument, struct error *err), void *argument,
              struct error *err);
/* Whether a pause has begun since. A failure then says nothing about the server. */
bool lane_was_paused(const struct lane *lane, const struct passage *passage);
/* Tells whether its server could be reached. Returns whether another one is worth trying at once. */
bool lane_report(struct lane *lane, bool was_reached);
