#include "model/policy.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/id.h"
#include "net/url.h"

/* After a failure, a server gets no new episode for so long, unless all have failed. */
#define SHUNNED_SECONDS 2

struct inference_server {
    char *url;
    size_t lanes;
    bool is_listed;
    bool has_failed; /* And has not answered since. */
    deadline_t shunned_until;
};

struct flight {
    LIST_ENTRY(flight) siblings;
    struct fiber *fiber;
    int (*send)(void *argument, struct error *err);
    void *argument;
    struct error *err;
    int result;
    bool has_landed;
    struct condition landed;
};

struct policy {
    struct inference_server **servers; /* One that was ever listed stays, since lanes point to it. */
    size_t server_count;
    int64_t version;
    double patience;
    int64_t slowest_start;

    bool is_paused;
    uint64_t pauses;
    struct condition resumed;
    LIST_HEAD(, flight) flights;
    struct condition quiet;
};

struct policy *policy_new(void)
{
    return allocate(sizeof(struct policy));
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->server_count; i++) {
        free(policy->servers[i]->url);
        free(policy->servers[i]);
    }
    free(policy->servers);
    free(policy);
}

static int check_url(const char *url, struct error *err)
{
    AUTO_ORIGIN struct url_origin origin = {0};

    if (strpbrk(url, "@?"))
        return error_set(err, ERROR_INPUT, "it is stored, so it may have no password or query");
    return url_origin_parse(&origin, url, err);
}

static void list_server(struct policy *policy, const char *url)
{
    size_t index = 0;

    while (index < policy->server_count && strcmp(policy->servers[index]->url, url) != 0)
        index++;
    if (index == policy->server_count) {
        policy->servers = grow_array(policy->servers, index, sizeof(struct inference_server *));
        policy->servers[policy->server_count++] = allocate(sizeof(struct inference_server));
        policy->servers[index]->url = copy_string(url);
    }
    policy->servers[index]->is_listed = true;
}

int policy_set_servers(struct policy *policy, const json_t *urls, struct error *err)
{
    for (size_t i = 0; i < json_array_size(urls); i++) {
        if (check_url(json_string_value(json_array_get(urls, i)), err) < 0)
            return error_wrap(err, "\"servers\"[%zu]", i);
    }
    for (size_t i = 0; i < policy->server_count; i++)
        policy->servers[i]->is_listed = false;
    for (size_t i = 0; i < json_array_size(urls); i++)
        list_server(policy, json_string_value(json_array_get(urls, i)));
    return 0;
}

json_t *policy_describe_servers(const struct policy *policy)
{
    json_t *list = json_array();

    for (size_t i = 0; i < policy->server_count; i++) {
        const struct inference_server *server = policy->servers[i];

        if (server->is_listed)
            json_array_append_new(list, json_pack("{s:s, s:I, s:b}", "url", server->url, "episodes",
                                                  (json_int_t)server->lanes, "healthy", !server->has_failed));
    }
    return list;
}

void policy_set_version(struct policy *policy, int64_t version)
{
    policy->version = version;
}

int64_t policy_version(const struct policy *policy)
{
    return policy->version;
}

void policy_set_patience(struct policy *policy, double seconds)
{
    policy->patience = seconds;
}

double policy_patience(const struct policy *policy)
{
    return policy->patience;
}

double policy_slowest_start(const struct policy *policy)
{
    return (double)policy->slowest_start / SECOND;
}

void policy_note_start(struct policy *policy, double seconds)
{
    policy->slowest_start = MAX(policy->slowest_start, (int64_t)(seconds * SECOND));
}

void policy_pause(struct policy *policy, enum pause_manner manner)
{
    struct flight *flight;

    policy->is_paused = true;
    policy->pauses++;
    if (manner != PAUSE_ABORT)
        return;
    LIST_FOREACH (flight, &policy->flights, siblings)
        fiber_cancel(flight->fiber);
}

int policy_await_quiet(struct policy *policy, struct error *err)
{
    while (policy->is_paused && !LIST_EMPTY(&policy->flights)) {
        if (condition_wait(&policy->quiet, NO_DEADLINE, err) < 0)
            return -1;
    }
    return 0;
}

void policy_resume(struct policy *policy)
{
    policy->is_paused = false;
    condition_wake_all(&policy->resumed);
    condition_wake_all(&policy->quiet);
}

bool policy_is_paused(const struct policy *policy)
{
    return policy->is_paused;
}

void version_span_add(struct version_span *span, struct version_span more)
{
    if (more.oldest == NO_VERSION)
        return;
    span->oldest = span->oldest == NO_VERSION ? more.oldest : MIN(span->oldest, more.oldest);
    span->newest = MAX(span->newest, more.newest);
}

json_t *version_span_to_json(struct version_span span)
{
    if (span.oldest == NO_VERSION)
        return NULL;
    return json_pack("{s:I, s:I}", "oldest_version", (json_int_t)span.oldest, "newest_version",
                     (json_int_t)span.newest);
}

struct version_span version_span_from_json(const json_t *object)
{
    return (struct version_span){(int64_t)json_member_number(object, "oldest_version", NO_VERSION),
                                 (int64_t)json_member_number(object, "newest_version", NO_VERSION)};
}

struct lane lane_new(struct policy *policy, const char *session, uint64_t number)
{
    struct lane lane = {.policy = policy, .number = number, .versions = NO_VERSIONS, .opened = clock_now()};

    snprintf(lane.session, sizeof lane.session, "%s", session);
    return lane;
}

static void move_lane(struct lane *lane, struct inference_server *server)
{
    if (lane->server)
        lane->server->lanes--;
    lane->server = server;
    if (server)
        server->lanes++;
}

void lane_close(struct lane *lane)
{
    move_lane(lane, NULL);
}

uint64_t lane_seed(const struct lane *lane, uint64_t episode_seed)
{
    return lane ? seed_derive(episode_seed, "lane", lane->number) : episode_seed;
}

void lane_begin_wait(struct lane *lane)
{
    if (!lane || lane->waits++ > 0)
        return;
    lane->waiting_since = clock_now();
    if (lane->opened != 0)
        lane->policy->slowest_start = MAX(lane->policy->slowest_start, lane->waiting_since - lane->opened);
    lane->opened = 0;
}

void lane_end_wait(struct lane *lane)
{
    if (lane && --lane->waits == 0)
        lane->waited += clock_now() - lane->waiting_since;
}

int64_t lane_waited(const struct lane *lane)
{
    return lane ? lane->waited + (lane->waits > 0 ? clock_now() - lane->waiting_since : 0) : 0;
}

static bool is_usable(const struct inference_server *server)
{
    return server && server->is_listed && clock_now() >= server->shunned_until;
}

/* The least busy of those that are usable. If none is, the one that failed longest ago. */
static struct inference_server *choose_server(const struct policy *policy)
{
    struct inference_server *best = NULL;

    for (size_t i = 0; i < policy->server_count; i++) {
        struct inference_server *server = policy->servers[i];

        if (!server->is_listed)
            continue;
        if (!best || (is_usable(best) ? is_usable(server) && server->lanes < best->lanes
                                      : server->shunned_until < best->shunned_until))
            best = server;
    }
    return best;
}

const char *lane_choose_server(struct lane *lane)
{
    if (!is_usable(lane->server))
        move_lane(lane, choose_server(lane->policy));
    return lane->server ? lane->server->url : NULL;
}

void lane_prefer_server(struct lane *lane, const char *url)
{
    for (size_t i = 0; url && i < lane->policy->server_count; i++) {
        if (strcmp(lane->policy->servers[i]->url, url) == 0)
            move_lane(lane, lane->policy->servers[i]);
    }
}

int lane_enter(struct lane *lane, struct passage *passage, struct error *err)
{
    struct policy *policy = lane->policy;

    while (policy->is_paused) {
        if (condition_wait(&policy->resumed, NO_DEADLINE, err) < 0)
            return -1;
    }
    if (!is_usable(lane->server))
        move_lane(lane, choose_server(policy));
    *passage = (struct passage){lane->server ? lane->server->url : NULL, policy->version, policy->pauses};
    return 0;
}

static void fly(void *argument)
{
    struct flight *flight = argument;

    flight->result = flight->send(flight->argument, flight->err);
    flight->has_landed = true;
    condition_wake_all(&flight->landed);
}

int lane_send(struct lane *lane, int (*send)(void *argument, struct error *err), void *argument,
              struct error *err)
{
    struct policy *policy = lane->policy;
    struct flight flight = {.send = send, .argument = argument, .err = err};
    struct error unused;

    flight.fiber = fiber_start(fly, &flight);
    LIST_INSERT_HEAD(&policy->flights, &flight, siblings);
    if (condition_wait(&flight.landed, NO_DEADLINE, &unused) < 0)
        fiber_cancel(flight.fiber);
    while (!flight.has_landed)
        condition_wait_shielded(&flight.landed, NO_DEADLINE);
    LIST_REMOVE(&flight, siblings);
    fiber_join(flight.fiber);
    if (LIST_EMPTY(&policy->flights))
        condition_wake_all(&policy->quiet);
    return flight.result;
}

bool lane_was_paused(const struct lane *lane, const struct passage *passage)
{
    return lane->policy->pauses != passage->pauses;
}

bool lane_report(struct lane *lane, bool was_reached)
{
    struct inference_server *server = lane->server;

    if (!server)
        return false;
    server->has_failed = !was_reached;
    server->shunned_until = was_reached ? 0 : deadline_in(SHUNNED_SECONDS);
    return !was_reached && is_usable(choose_server(lane->policy));
}
