/* Answering the engine's calls, one at a time. Nothing else needs the loop, so they block it. */
#include "sandbox/remote/keeper/keeper.h"

#include "base/file.h"
#include "sandbox/remote/change_runs.h"
#include "sandbox/usage.h"

#define LARGEST_CALL (64 * MIB)

static int greet(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                 struct error *err)
{
    const struct keeper_greeting greeting = {
        .version = KEEPER_VERSION,
        .can_borrow = keeper->borrower != 0,
        .is_real_root = keeper->identity.mode == IDENTITY_ROOT,
        .has_one_id = keeper->identity.count == 1,
    };

    (void)question;
    (void)err;
    buffer_append(answer, &greeting, sizeof greeting);
    return 0;
}

static int admit_grader(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                        struct error *err)
{
    AUTO_FREE char *path = keeper_part_path(keeper, PART_TESTS);
    AUTO(file_tree_free) struct file_tree tests = {0};

    (void)question;
    (void)answer;
    if ((access(path, F_OK) == 0 && file_tree_read(&tests, path, err) < 0) ||
        sandbox_prepare_grading(keeper->box, &tests, NULL, err) < 0)
        return -1;
    return remove_tree(AT_FDCWD, path, err);
}

static int dismiss_graders(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                           struct error *err)
{
    uint64_t sizes[2];

    (void)answer;
    if (!message_take(question, sizes, sizeof sizes))
        return message_refuse(&keeper->calls, err);
    native_provider.dismiss_graders(keeper->box, sizes[0], sizes[1]);
    return 0;
}

static int find_traces(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                       struct error *err)
{
    AUTO(traces_free) struct traces traces = {0};
    struct keeper_traces asked;
    const char *path = message_take(question, &asked, sizeof asked) ? message_take_string(question) : NULL;

    if (!path)
        return message_refuse(&keeper->calls, err);
    environment_set(&keeper->box->env, "PATH", path);
    message_take_strings(question, asked.replaced_count, &traces.replaced);
    if (native_provider.find_traces(keeper->box, asked.before_grading, &traces, err) < 0)
        return -1;

    const struct keeper_traces found = {(uint32_t)traces.replaced.count, .left_running = traces.left_running};

    buffer_append(answer, &found, sizeof found);
    message_put_strings(answer, &traces.replaced);
    message_put_strings(answer, &traces.removed_links);
    return 0;
}

static int read_verdict(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                        struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    AUTO_BUFFER struct buffer content = {0};
    struct keeper_verdict verdict = {.found = -1};
    const char *found;
    uint64_t limit = 0;

    message_take(question, &limit, sizeof limit);
    message_take_strings(question, SIZE_MAX, &names);
    if (names.count == 0)
        return message_refuse(&keeper->calls, err);
    verdict.is_refused =
        sandbox_read_verdict(keeper->box, (const char *const *)names.items, limit, &found, &content, err) < 0;
    if (verdict.is_refused && err->kind != ERROR_INPUT)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        if (names.items[i] == found)
            verdict.found = (int32_t)i;
    }
    buffer_append(answer, &verdict, sizeof verdict);
    if (verdict.is_refused)
        buffer_append_string(answer, err->message);
    else
        buffer_append(answer, content.data, content.size);
    return 0;
}

static int walk(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                struct error *err)
{
    (void)question;
    (void)answer;
    return sandbox_walk_changes(keeper->box, change_run_sink(&keeper->calls), err);
}

static int measure(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                   struct error *err)
{
    struct sandbox_usage usage;

    (void)question;
    if (native_provider.measure(keeper->box, &usage, err) < 0)
        return -1;
    buffer_append(answer, &usage, sizeof usage);
    return 0;
}

static int tell_exhaustion(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                           struct error *err)
{
    (void)question;
    (void)err;
    buffer_append(answer, &(uint32_t){native_provider.exhaustion(keeper->box)}, sizeof(uint32_t));
    return 0;
}

static keeper_call *const calls[] = {
    [CALL_GREET] = greet,
    [CALL_PREPARE] = keeper_prepare,
    [CALL_FILL] = keeper_fill,
    [CALL_LAUNCH] = keeper_launch,
    [CALL_ADMIT_GRADER] = admit_grader,
    [CALL_DISMISS_GRADERS] = dismiss_graders,
    [CALL_FIND_TRACES] = find_traces,
    [CALL_READ_VERDICT] = read_verdict,
    [CALL_WALK] = walk,
    [CALL_MEASURE] = measure,
    [CALL_EXHAUSTION] = tell_exhaustion,
    [CALL_FREEZE] = machine_freeze,
    [CALL_HUSH] = machine_hush,
    [CALL_WAKE] = machine_wake,
};

static bool is_in_order(const struct keeper *keeper, uint32_t kind)
{
    return kind < COUNT_OF(calls) && calls[kind] && (kind <= CALL_PREPARE || keeper->provider) &&
           (kind <= CALL_LAUNCH || keeper->box) && (kind < CALL_FREEZE || keeper->is_machine);
}

void keeper_serve(void *argument)
{
    struct keeper *keeper = argument;
    AUTO_MESSAGE struct lane_message question = {0};
    struct error err;

    while (message_receive(&keeper->calls, LARGEST_CALL, &question, &err) == 0 &&
           is_in_order(keeper, question.kind)) {
        AUTO_BUFFER struct buffer answer = {0};
        struct error failure;
        int result = calls[question.kind](keeper, &question, &answer, &failure);

        /* Only the sandbox writes here. As an outage, a full disk would be a way around a low reward. */
        if (result < 0 && keeper->box && failure.code == ENOSPC) {
            error_prefix(&failure, "the sandbox has filled its computer's disk");
            failure.kind = ERROR_INPUT;
        }
        message_answer(&keeper->calls, result < 0 ? &failure : NULL, &answer, &err);
    }
    keeper_dismantle(keeper);
}
