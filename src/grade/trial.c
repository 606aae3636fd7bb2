#include "grade/trial.h"

#include "base/redaction.h"

#define LOG_END 1000

int trial_prepare(struct trial *trial, struct error *err)
{
    const struct evidence *evidence = trial->evidence;

    trial->result.output.limit = evidence->settings->output_size;
    return sandbox_prepare_grading(evidence->box, &trial->check->files, evidence->traces, err);
}

int trial_run(struct trial *trial, const char *const *argv, struct error *err)
{
    const struct evidence *evidence = trial->evidence;
    AUTO_STRINGS struct string_list env = {0};
    const struct process_spec command = {
        .argv = argv,
        .env = &env,
        .workdir = json_member_string(trial->keys, "workdir"),
        .user = evidence->user,
        .side = SIDE_GRADER,
    };
    const char *name;
    json_t *value;

    string_list_extend(&env, evidence->env);
    json_object_foreach (json_object_get(trial->keys, "env"), name, value)
        environment_set(&env, name, json_string_value(value));

    int result = sandbox_run(evidence->box, &command, evidence->deadline, &trial->result, err);

    /* What the agent left running may hold every process that the sandbox is allowed. */
    if (result < 0 && err->kind == ERROR_INPUT && err->code == EAGAIN &&
        sandbox_kill_all(evidence->box, err) == 0)
        result = sandbox_run(evidence->box, &command, evidence->deadline, &trial->result, err);
    if (result < 0)
        return -1;
    trial->has_run = true;
    return evidence->traces ? sandbox_update_traces(evidence->box, evidence->traces, err) : 0;
}

int trial_check_end(const struct trial *trial, const char *what, struct error *err)
{
    if (trial->result.timed_out)
        return error_set(err, ERROR_INPUT, "%s did not finish within its limit of %g s", what,
                         trial->evidence->timeout);
    if (trial->result.signal)
        return error_set(err, ERROR_INPUT, "%s was killed by signal %d", what, trial->result.signal);
    return 0;
}

static void append_log_end(const struct buffer *output, struct error *err)
{
    AUTO_BUFFER struct buffer end = {0};
    int code = err->code;

    for (size_t i = redaction_tail_start(output->data, output->size, LOG_END); i < output->size; i++)
        buffer_append(&end, output->data[i] ? &output->data[i] : " ", 1);
    while (end.size > 0 && end.data[end.size - 1] == '\n')
        buffer_resize(&end, end.size - 1);
    if (end.size > 0)
        error_fill(err, ERROR_INPUT, "%s; its output ends: %s", err->message, end.data);
    err->code = code;
}

void trial_finish(struct trial *trial, json_t *rewards, struct error *failure)
{
    AUTO_BUFFER struct buffer output = {0};

    capture_render(&trial->result.output, &output);
    capture_free(&trial->result.output);

    json_t *event = json_pack("{s:s, s:o}", "state", evidence_state(trial->evidence), "output",
                              json_from_bytes(output.data, output.size));

    if (trial->check->place)
        json_object_set_new(event, "check", json_from_text(trial->check->name));
    if (trial->has_run)
        json_object_set_new(event, "exit_status", json_integer(trial->result.status));
    if (trial->result.timed_out)
        json_object_set_new(event, "timed_out", json_true());
    if (trial->evidence->traces && trial->evidence->traces->left_running)
        json_object_set_new(event, "left_running", json_true());
    if (failure)
        json_object_set_new(event, "problem", json_from_text(failure->message));
    else if (rewards)
        json_object_set(event, "rewards", rewards);
    trajectory_add(trial->evidence->trajectory, EVENT_GRADE, ROLE_GRADER, event);
    if (failure && failure->kind == ERROR_INPUT)
        append_log_end(&output, failure);
}
