#include "sandbox/grading.h"

#include "base/fiber.h"
#include "sandbox/provider.h"
#include "sandbox/usage.h"

struct preparation {
    struct sandbox *box;
    const struct file_tree *tests;
    struct traces *traces;
};

void traces_free(struct traces *traces)
{
    string_list_free(&traces->replaced);
    string_list_free(&traces->removed_links);
}

static int offload_for(const struct sandbox *box, int (*work)(void *, struct error *), void *argument,
                       struct error *err)
{
    return (box->provider->type->is_remote ? fiber_offload_long : fiber_offload)(work, argument, err);
}

static void note_tests(struct sandbox *box, const struct file_tree *tests)
{
    box->was_graded = true;
    string_list_free(&box->staged_tests);
    for (size_t i = 0; i < tests->count; i++) {
        if (!S_ISDIR(tests->entries[i].mode))
            string_list_add(&box->staged_tests, tests->entries[i].path);
    }
}

static int prepare(void *argument, struct error *err)
{
    const struct preparation *job = argument;
    const struct provider_type *type = job->box->provider->type;

    if (type->admit_grader(job->box, job->tests, err) < 0)
        return error_wrap(err, "cannot stage the tests");
    note_tests(job->box, job->tests);
    return job->traces ? type->find_traces(job->box, true, job->traces, err) : 0;
}

int sandbox_prepare_grading(struct sandbox *box, const struct file_tree *tests, struct traces *traces,
                            struct error *err)
{
    return offload_for(box, prepare, &(struct preparation){box, tests, traces}, err);
}

int sandbox_end_grading(struct sandbox *box, uint64_t disk_before, struct error *err)
{
    struct sandbox_usage now;

    if (sandbox_measure(box, &now, err) < 0)
        return -1;
    box->provider->type->dismiss_graders(box, now.disk > disk_before ? now.disk - disk_before : 0, now.disk);
    return 0;
}

static int look_again(void *argument, struct error *err)
{
    const struct preparation *job = argument;

    return job->box->provider->type->find_traces(job->box, false, job->traces, err);
}

int sandbox_update_traces(struct sandbox *box, struct traces *traces, struct error *err)
{
    return traces->left_running ? offload_for(box, look_again, &(struct preparation){box, NULL, traces}, err)
                                : 0;
}

struct verdict_read {
    struct sandbox *box;
    struct verdict_query query;
};

static int read_verdict(void *argument, struct error *err)
{
    const struct verdict_read *job = argument;

    return job->box->provider->type->read_verdict(job->box, &job->query, err);
}

int sandbox_read_verdict(struct sandbox *box, const char *const *names, size_t limit, const char **found,
                         struct buffer *content, struct error *err)
{
    *found = NULL;
    return offload_for(box, read_verdict, &(struct verdict_read){box, {names, limit, found, content}}, err);
}
