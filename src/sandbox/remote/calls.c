/* What the engine asks of a running sandbox's keeper. Its answers are checked as a guest's are. */
#include "sandbox/remote/remote.h"

#include <math.h>

#include "base/file.h"
#include "base/id.h"
#include "sandbox/native/staging.h"
#include "sandbox/remote/change_runs.h"
#include "sandbox/usage.h"

/* An agent can make its traces a little over 1 MiB, and would escape its grade if they were refused. */
#define LARGEST_ANSWER (4 * MIB)
#define PROBE_SECONDS 30
#define MOST_TRACES 100
/* The watchdog lets a sandbox overrun its disk before it ends it, and files that it started with are free. */
#define CHANGES_PER_DISK 3
#define SPARE_CHANGES GIB

static void release_calls(struct remote_sandbox **box)
{
    pthread_mutex_unlock(&(*box)->calling);
}

#define AUTO_CALLING AUTO(release_calls)

static struct remote_sandbox *hold_calls(void *sandbox)
{
    struct remote_sandbox *box = sandbox;

    pthread_mutex_lock(&box->calling);
    return box;
}

int remote_ask(struct remote_sandbox *box, enum message_kind kind, const struct buffer *bytes,
               struct lane_message *answer, struct error *err)
{
    AUTO_CALLING struct remote_sandbox *held = hold_calls(box);
    AUTO_MESSAGE struct lane_message unwanted = {0};

    return message_ask(&held->calls, kind, bytes, LARGEST_ANSWER, answer ? answer : &unwanted, err);
}

struct keeper_moment remote_moment(void)
{
    struct keeper_moment moment = {.wall = clock_wall()};

    random_bytes(moment.seed, sizeof moment.seed);
    return moment;
}

int remote_wake(struct remote_sandbox *box, struct error *err)
{
    struct keeper_moment moment = remote_moment();

    return remote_ask(box, CALL_WAKE, &(struct buffer){(char *)&moment, sizeof moment, 0}, NULL, err);
}

int remote_fill(struct remote_sandbox *box, enum keeper_part part, const char *folder, struct error *err)
{
    AUTO_CALLING struct remote_sandbox *held = hold_calls(box);
    AUTO_MESSAGE struct lane_message answer = {0};
    AUTO_FD int layer = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct talk *talk = &held->calls;
    struct error failure;

    if (layer < 0)
        return error_errno(err, "cannot open %s", folder);
    if (message_send(talk, CALL_FILL, &(uint32_t){part}, sizeof(uint32_t), err) < 0)
        return -1;

    int walked = changes_walk(layer, NULL, box->remote->identity, change_run_sink(talk), &failure);
    int result = message_answer(talk, walked < 0 ? &failure : NULL, NULL, err) < 0 ||
                         message_receive(talk, 0, &answer, err) < 0
                     ? -1
                     : message_check_answer(talk, &answer, err);

    if (walked < 0)
        *err = failure;
    return walked < 0 ? -1 : result;
}

/* A call whose question and answer are each one struct. */
struct plain_call {
    struct sandbox *box;
    enum message_kind kind;
    struct buffer question;
    void *answer;
    size_t answer_size;
};

static int make_plain_call(void *argument, struct error *err)
{
    const struct plain_call *call = argument;
    AUTO_CALLING struct remote_sandbox *box = hold_calls(call->box);
    AUTO_MESSAGE struct lane_message answer = {0};

    if (remote_ask(box, call->kind, &call->question, &answer, err) < 0)
        return -1;
    if (call->answer && !message_take(&answer, call->answer, call->answer_size))
        return message_refuse(&box->calls, err);
    return 0;
}

enum exhaustion remote_exhaustion(struct sandbox *base)
{
    uint32_t found = EXHAUSTED_NOTHING;
    struct plain_call call = {base, CALL_EXHAUSTION, .answer = &found, .answer_size = sizeof found};
    struct error ignored;

    fiber_offload_long(make_plain_call, &call, &ignored);
    return found <= EXHAUSTED_PROCESSES ? found : EXHAUSTED_NOTHING;
}

/* One that was cut off for what it sent did not fail by itself. */
static int probe_keeper(void *sandbox, struct error *err)
{
    AUTO_CALLING struct remote_sandbox *box = hold_calls(sandbox);
    double patience = box->calls.patience;

    if (box->calls.was_refused)
        return 0;
    box->calls.patience = PROBE_SECONDS;

    int result = remote_ask(box, CALL_GREET, NULL, NULL, err);

    box->calls.patience = patience;
    return result;
}

int remote_check_computer(struct sandbox *base, struct error *err)
{
    return fiber_offload_long(probe_keeper, base, err);
}

int remote_measure(struct sandbox *base, struct sandbox_usage *usage, struct error *err)
{
    struct plain_call call = {base, CALL_MEASURE, .answer = usage, .answer_size = sizeof *usage};

    if (fiber_offload_long(make_plain_call, &call, err) < 0)
        return -1;
    if (!isfinite(usage->cpu_seconds))
        usage->cpu_seconds = 0;
    return 0;
}

void remote_dismiss_graders(struct sandbox *base, uint64_t spent, uint64_t used)
{
    uint64_t sizes[] = {spent, used};
    struct plain_call call = {base, CALL_DISMISS_GRADERS, .question = {(char *)sizes, sizeof sizes, 0}};
    struct error ignored;

    fiber_offload_long(make_plain_call, &call, &ignored);
}

static int send_tests(struct remote_sandbox *box, const struct file_tree *tests, struct error *err)
{
    const struct identity *identity = box->remote->identity;
    AUTO_FREE char *path = format_string("%s/tests", box->folder);

    if (remove_tree(AT_FDCWD, path, err) < 0 || make_folders(AT_FDCWD, path, 0755, err) < 0)
        return -1;

    AUTO_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0 || fchmod(folder, 0755) < 0)
        return error_errno(err, "cannot open %s", path);
    return stage_tree(folder, tests, identity, err) < 0 ? -1 : remote_fill(box, PART_TESTS, path, err);
}

int remote_admit_grader(struct sandbox *base, const struct file_tree *tests, struct error *err)
{
    AUTO_CALLING struct remote_sandbox *box = hold_calls(base);

    box->disk_lent += box->limits.disk + file_tree_size(tests);
    if (tests->count > 0 && send_tests(box, tests, err) < 0)
        return -1;
    return remote_ask(box, CALL_ADMIT_GRADER, NULL, NULL, err);
}

int remote_find_traces(struct sandbox *base, bool before_grading, struct traces *traces, struct error *err)
{
    AUTO_CALLING struct remote_sandbox *box = hold_calls(base);
    AUTO_BUFFER struct buffer question = {0};
    AUTO_MESSAGE struct lane_message answer = {0};
    struct keeper_traces found = {(uint32_t)traces->replaced.count, .before_grading = before_grading};

    buffer_append(&question, &found, sizeof found);
    message_put_string(&question, sandbox_variable(base, "PATH"));
    message_put_strings(&question, &traces->replaced);
    if (remote_ask(box, CALL_FIND_TRACES, &question, &answer, err) < 0)
        return -1;
    if (!message_take(&answer, &found, sizeof found) || found.replaced_count > MOST_TRACES)
        return message_refuse(&box->calls, err);
    if (before_grading)
        traces->left_running = found.left_running;
    string_list_free(&traces->replaced);
    message_take_strings(&answer, found.replaced_count, &traces->replaced);
    message_take_strings(&answer, MOST_TRACES, &traces->removed_links);
    return 0;
}

int remote_read_verdict(struct sandbox *base, const struct verdict_query *query, struct error *err)
{
    AUTO_CALLING struct remote_sandbox *box = hold_calls(base);
    AUTO_BUFFER struct buffer question = {0};
    AUTO_MESSAGE struct lane_message answer = {0};
    struct keeper_verdict verdict;
    int32_t count = 0;

    buffer_append(&question, &(uint64_t){query->limit}, sizeof(uint64_t));
    while (query->names[count])
        message_put_string(&question, query->names[count++]);
    if (message_ask(&box->calls, CALL_READ_VERDICT, &question, query->limit, &answer, err) < 0)
        return -1;
    if (!message_take(&answer, &verdict, sizeof verdict) || verdict.found >= count)
        return message_refuse(&box->calls, err);
    *query->found = verdict.found < 0 ? NULL : query->names[verdict.found];
    if (verdict.is_refused)
        return error_set(err, ERROR_INPUT, "%s", answer.bytes.data + answer.taken);
    buffer_append(query->content, answer.bytes.data + answer.taken, answer.bytes.size - answer.taken);
    return 0;
}

int remote_walk_changes(struct sandbox *base, struct change_sink sink, struct error *err)
{
    AUTO_CALLING struct remote_sandbox *box = hold_calls(base);
    const struct change_intake intake = {
        box->remote->folder, CHANGES_PER_DISK * (box->limits.disk + box->disk_lent) + SPARE_CHANGES, sink};

    if (message_send(&box->calls, CALL_WALK, NULL, 0, err) < 0)
        return -1;
    return change_run_receive(&box->calls, &intake, err);
}
