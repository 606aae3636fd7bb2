#include "sandbox/remote/ordering.h"

#include "base/fiber.h"

#define GRACE_SECONDS 15

struct computer_order {
    int (*order)(void *argument, struct error *err);
    void *argument;
    struct error *err;
    int result;
    bool is_answered;
    struct condition answered;
};

static void place(void *argument)
{
    struct computer_order *job = argument;

    job->result = job->order(job->argument, job->err);
    job->is_answered = true;
    condition_wake_all(&job->answered);
}

int order_computer(int (*order)(void *argument, struct error *err), void *argument, struct error *err)
{
    struct computer_order job = {order, argument, .err = err};
    struct error ignored;

    if (fiber_cancelled())
        return error_set(err, ERROR_CANCELLED, "cancelled");

    struct fiber *fiber = fiber_start(place, &job);

    condition_wait(&job.answered, NO_DEADLINE, &ignored);
    if (!job.is_answered && !condition_wait_shielded(&job.answered, deadline_in(GRACE_SECONDS)))
        fiber_cancel(fiber);
    fiber_join(fiber);
    return fiber_cancelled() ? error_set(err, ERROR_CANCELLED, "cancelled") : job.result;
}
