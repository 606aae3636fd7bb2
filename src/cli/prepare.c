/* Goes through the tasks as a run would, and gets their images without playing anything. */
#include <inttypes.h>

#include "base/fiber.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "image/fit.h"
#include "rollout/engine.h"
#include "rollout/supply.h"
#include "task/registry/registry.h"

struct preparation {
    const struct invocation *call;
    struct run_options options;
    struct engine engine;
    struct plan plan;
    struct cache_fit fit;
    uint64_t ready; /* Tasks. */

    int status;
    struct error *err;
};

/* Offloaded. */
static int open_source(void *argument, struct error *err)
{
    struct preparation *preparation = argument;

    preparation->plan.source =
        task_source_open(&preparation->options.source, &preparation->call->settings, err);
    return preparation->plan.source ? 0 : -1;
}

static int open_all(struct preparation *preparation, struct error *err)
{
    const struct invocation *call = preparation->call;
    struct run_options *options = &preparation->options;

    parameters_reset(run_parameters, options);
    options->source = ((const struct run_options *)call->options)->source;
    options->source.targets = &call->arguments;
    options->agent.name = "nop";
    options->plays_nothing = true;
    preparation->plan.repeats = 1;
    if (settings_make_folders(&call->settings, err) < 0 ||
        registry_fetch(&call->arguments, &call->settings, err) < 0 ||
        fiber_offload(open_source, preparation, err) < 0 ||
        engine_open(&preparation->engine, options, &preparation->plan, &call->settings, &call->identity,
                    err) < 0)
        return -1;
    image_store_keep_all(preparation->engine.runner.images);
    return 0;
}

static void describe_as_json(struct buffer *line, const struct delivery *delivery)
{
    json_t *images = json_array();

    for (size_t i = 0; i < delivery->images->count; i++) {
        const struct image *image = delivery->images->items[i];

        json_array_append_new(images, json_pack("{s:s, s:s}", "name", image->name, "digest", image->digest));
    }

    AUTO_JSON json_t *object =
        json_pack("{s:o, s:o, s:o}", "task", json_from_text(delivery->ticket.task->name), "images", images,
                  "error", json_from_text(delivery->failure ? delivery->failure->message : NULL));

    json_write(line, object);
    buffer_append_string(line, "\n");
}

static int report(struct preparation *preparation, const struct delivery *delivery, struct error *err)
{
    const struct task_images *images = delivery->images;
    const char *name = delivery->ticket.task->name;
    AUTO_BUFFER struct buffer line = {0};

    if (preparation->call->json)
        describe_as_json(&line, delivery);
    if (line.size > 0 && command_print_aside(&line, err) < 0)
        return -1;
    preparation->ready += !delivery->failure;
    if (!delivery->is_first)
        return 0;
    if (delivery->failure) {
        log_line("task %s: %s", name, delivery->failure->message);
        return 0;
    }
    log_line("task %s: ready", name);
    return cache_fit_add(&preparation->fit, preparation->engine.runner.images, images->items, images->count,
                         err);
}

static int get_images(struct preparation *preparation, struct error *err)
{
    const struct runner *runner = &preparation->engine.runner;
    uint64_t fetching = 0;
    struct supply *supply =
        supply_start(runner, &preparation->plan, runner->settings->parallel_fetches, &fetching);
    struct delivery delivery;
    int result = 0;

    while (result == 0 && supply_take(supply, &delivery)) {
        result = report(preparation, &delivery, err);
        supply_return(supply, &delivery);
    }
    if (supply_finish(supply, err) < 0)
        return -1;
    return fiber_cancelled() ? error_set(err, ERROR_CANCELLED, "cancelled") : result;
}

/* Returns the exit status, or -1. */
static int conclude(const struct preparation *preparation, struct error *err)
{
    const struct cache_fit *fit = &preparation->fit;
    uint64_t tasks = preparation->plan.survey.tasks;
    AUTO_FREE char *stored = usage_format_bytes(fit->stored.bytes);
    AUTO_FREE char *largest = usage_format_bytes(fit->largest.bytes);
    AUTO_FREE char *budget = usage_format_bytes(fit->budget.bytes);
    AUTO_BUFFER struct buffer page = {0};

    if (cache_fit_check(fit, err) < 0)
        return -1;
    buffer_printf(&page, "prepared %" PRIu64 " of %" PRIu64 " task%s", preparation->ready, tasks,
                  tasks == 1 ? "" : "s");
    if (preparation->ready > 0)
        buffer_printf(&page, ": %s stored, and up to %s unpacked for an episode, of a budget of %s", stored,
                      largest, budget);
    if (preparation->call->json) {
        log_line("%s", page.data);
    } else {
        buffer_append_string(&page, "\n");
        if (command_print(&page, err) < 0)
            return -1;
    }
    return preparation->ready == tasks ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void prepare(void *argument)
{
    struct preparation *preparation = argument;
    struct error *err = preparation->err;

    preparation->status =
        open_all(preparation, err) < 0 || get_images(preparation, err) < 0 ? -1 : conclude(preparation, err);
    plan_free(&preparation->plan);
    engine_close(&preparation->engine);
    task_source_close(preparation->plan.source);
}

static int run_prepare(struct invocation *call, struct error *err)
{
    struct preparation preparation = {.call = call, .err = err};
    int signal_number = interrupt_guard(prepare, &preparation);

    return signal_number == 0 ? preparation.status : EXIT_SIGNAL_BASE + signal_number;
}

const struct command prepare_command = {
    .name = "prepare",
    .arguments = "TARGET...",
    .has_targets = true,
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .summary = "Pull and build the images of tasks, for a run that is offline.",
    .details =
        "Takes targets and filters as `run` does. The status is 1 if an image cannot be had, or if they do "
        "not all fit the cache's budget.",
    .flags = prepare_parameters,
    .options_size = sizeof(struct run_options),
    .json_help = "Print a line of JSON for each task, with its images or its error.",
    .needs = NEEDS_IDENTITY,
    .run = run_prepare,
};
