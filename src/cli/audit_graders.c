/* The audit's main mode: it goes through the tasks as a run would, and probes each one's grader. */
#include <inttypes.h>

#include "audit/audit.h"
#include "audit/overlap.h"
#include "base/file.h"
#include "base/shell_word.h"
#include "cli/audit.h"
#include "cli/audit_printer.h"
#include "cli/interrupt.h"
#include "rollout/engine.h"
#include "rollout/supply.h"
#include "task/registry/registry.h"

struct auditing {
    const struct invocation *call;
    struct run_options options;
    struct engine engine;
    struct plan plan;
    struct supply *supply;
    struct auditor auditor;
    struct overlap *overlap; /* Or NULL. */
    struct audit_printer printer;
    struct buffer run_command;

    uint64_t busy_workers;
    struct condition attention;
    int status;
    struct error *err;
};

/* Offloaded. */
static int open_source(void *argument, struct error *err)
{
    struct auditing *auditing = argument;

    auditing->plan.source = task_source_open(&auditing->options.source, &auditing->call->settings, err);
    return auditing->plan.source ? 0 : -1;
}

static void add_flag(struct buffer *command, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(command, " --%s=", name);
    shell_word_append(command, value);
}

/* With each flag that an episode depends on. */
static void write_run_command(struct auditing *auditing)
{
    static const char *const names[] = {"seed",     "data",       "network", "timeout-multiplier",
                                        "sandbox",  "reward-key", "judge",   "judge-base-url",
                                        "judge-api"};
    const struct invocation *call = auditing->call;
    struct buffer *command = &auditing->run_command;

    buffer_append_string(command, "rollcage run");
    for (size_t i = 0; i < call->arguments.count; i++) {
        buffer_append_string(command, call->arguments.items[i][0] == '-' ? " ./" : " ");
        shell_word_append(command, call->arguments.items[i]);
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct parameter *parameter = parameter_find(run_parameters, names[i]);
        AUTO_FREE char *value = parameter_format(parameter, &auditing->options);

        if (value && !(parameter->fallback && strcmp(value, parameter->fallback) == 0))
            add_flag(command, names[i], value);
    }
    add_flag(command, "config", call->config);
}

static bool asks_for_overlap(const struct audit_options *given)
{
    return given->against.count > 0 || string_list_has(&given->probes, PROBE_DUPLICATES);
}

static int search_overlap(struct auditing *auditing, struct error *err)
{
    const struct audit_options *given = auditing->call->options;

    if (!asks_for_overlap(given) && given->probes.count > 0 && !string_list_has(&given->probes, ALL_PROBES))
        return 0;
    auditing->overlap =
        overlap_search(&auditing->options.source, &given->against, &auditing->call->settings, err);
    return auditing->overlap ? 0 : -1;
}

static int open_all(struct auditing *auditing, struct error *err)
{
    const struct invocation *call = auditing->call;
    const struct audit_options *given = call->options;
    struct run_options *options = &auditing->options;

    parameters_reset(run_parameters, options);
    options->source = given->run.source;
    options->source.targets = &call->arguments;
    options->judge = given->run.judge;
    options->sandbox = given->run.sandbox;
    options->parallel = given->run.parallel;
    options->agent.name = "nop";
    options->plays_nothing = !options->judge.model && !call->settings.judge.model;
    auditing->plan.repeats = 1;
    write_run_command(auditing);
    auditing->auditor = (struct auditor){
        .runner = &auditing->engine.runner,
        .store = &auditing->engine.store,
        .probes = &given->probes,
        .repeats = given->run.repeats,
        .most_mutants = given->mutants,
        .parallel = run_options_parallel(options),
        .run_command = auditing->run_command.data,
    };
    if (probes_check_names(&given->probes, err) < 0 || settings_make_folders(&call->settings, err) < 0 ||
        registry_fetch(&call->arguments, &call->settings, err) < 0 ||
        fiber_offload(open_source, auditing, err) < 0 || search_overlap(auditing, err) < 0 ||
        engine_open(&auditing->engine, options, &auditing->plan, &call->settings, &call->identity, err) < 0)
        return -1;
    return engine_open_store(&auditing->engine, &call->identity, err);
}

static int audit_one(struct auditing *auditing, const struct delivery *delivery, struct error *err)
{
    const struct task *task = delivery->ticket.task;
    AUTO_AUDIT_REPORT struct audit_report report = audit_report_new(task->name, task->waivers);

    if (auditing->overlap)
        overlap_report(auditing->overlap, asks_for_overlap(auditing->call->options), &report);
    if (delivery->failure)
        report.error = copy_string(delivery->failure->message);
    else if (audit_task(&auditing->auditor, task, delivery->images, &report, err) < 0)
        return -1;
    audit_printer_keep(&auditing->printer, &report);
    return audit_printer_add(&auditing->printer, &report, err);
}

static void work(void *argument)
{
    struct auditing *auditing = argument;
    struct delivery delivery;
    struct error err;

    while (auditing->status == 0 && supply_take(auditing->supply, &delivery)) {
        if (audit_one(auditing, &delivery, &err) < 0 && auditing->status == 0) {
            auditing->status = -1;
            *auditing->err = err;
        }
        supply_return(auditing->supply, &delivery);
    }
    auditing->busy_workers--;
    condition_wake_all(&auditing->attention);
}

static int audit_all(struct auditing *auditing, struct error *err)
{
    uint64_t workers = auditing->auditor.parallel;
    AUTO_FREE struct fiber **fibers = reallocate(NULL, workers, sizeof(struct fiber *));
    uint64_t fetching = 0;
    struct error unfinished;

    auditing->supply = supply_start(&auditing->engine.runner, &auditing->plan, workers, &fetching);
    auditing->busy_workers = workers;
    for (size_t i = 0; i < workers; i++)
        fibers[i] = fiber_start(work, auditing);
    while (auditing->busy_workers > 0 && auditing->status == 0) {
        if (condition_wait(&auditing->attention, NO_DEADLINE, err) < 0)
            auditing->status = -1;
    }
    for (size_t i = 0; auditing->status < 0 && i < workers; i++)
        fiber_cancel(fibers[i]);
    for (size_t i = 0; i < workers; i++)
        fiber_join(fibers[i]);
    if (supply_finish(auditing->supply, auditing->status == 0 ? err : &unfinished) < 0)
        return -1;
    return auditing->status;
}

static void audit(void *argument)
{
    struct auditing *auditing = argument;
    struct error *err = auditing->err;
    bool is_complete = open_all(auditing, err) >= 0 && audit_all(auditing, err) == 0;

    auditing->status = is_complete ? audit_printer_finish(&auditing->printer, auditing->call, err) : -1;
    audit_printer_close(&auditing->printer, &auditing->call->settings, is_complete);
    overlap_free(auditing->overlap);
    auditor_free(&auditing->auditor);
    buffer_free(&auditing->run_command);
    plan_free(&auditing->plan);
    engine_close(&auditing->engine);
    task_source_close(auditing->plan.source);
}

int audit_graders(struct invocation *call, struct error *err)
{
    struct auditing auditing = {.call = call, .printer = audit_printer_new(call), .err = err};
    int signal_number = interrupt_guard(audit, &auditing);

    return signal_number == 0 ? auditing.status : EXIT_SIGNAL_BASE + signal_number;
}
