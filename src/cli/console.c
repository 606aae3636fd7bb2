/* While episodes run, outcomes and the progress bar are written off the loop: a pipe or terminal can stall.
 */
#include "cli/console.h"

#include <string.h>
#include <sys/ioctl.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/interrupt.h"
#include "cli/printer.h"
#include "cli/report.h"

#define REDRAW_INTERVAL (100 * MILLISECOND)
#define USUAL_WIDTH 80
/* In a larger run, a readable line for every episode would bury the errors. */
#define MOST_LISTED_EPISODES 100

struct console {
    const struct invocation *call;
    run_opener *open_run;
    struct run run;
    int64_t started;
    int status;
    struct error *err;

    /* The bar and the outcomes may share a terminal, so they take turns. */
    bool writing;
    struct condition turn;
    struct buffer bar;
    bool shares_terminal;
    const struct outcome_lines *lines;
    bool output_failed;
};

static int write_in_turn(struct console *console, int (*write_out)(void *, struct error *), struct error *err)
{
    while (console->writing)
        condition_wait_shielded(&console->turn, NO_DEADLINE);
    console->writing = true;

    int result = fiber_offload(write_out, console, err);

    console->writing = false;
    condition_wake_all(&console->turn);
    return result;
}

/* Offloaded. */
static int write_outcomes(void *argument, struct error *err)
{
    struct console *console = argument;
    bool is_large = console->run.plan.survey.pending > MOST_LISTED_EPISODES;
    enum print_style style = console->call->json ? PRINT_JSON : is_large ? PRINT_PROBLEMS : PRINT_READABLE;
    bool moves_bar = console->shares_terminal && console->bar.size > 0;

    if (moves_bar)
        log_status("");
    if (print_outcomes(console->lines, style, console->run.plan.player_count > 1, console->run.claim, err) <
        0)
        return -1;
    if (moves_bar)
        log_status(console->bar.data);
    return 0;
}

static int deliver(void *context, const struct outcome_lines *lines, struct error *err)
{
    struct console *console = context;

    console->lines = lines;
    if (write_in_turn(console, write_outcomes, err) == 0)
        return 0;
    console->output_failed = true;
    return error_wrap(err, "stopped with every outcome in the journal; `rollcage resume %s` prints the rest",
                      console->run.record.id);
}

/* Offloaded. */
static int write_bar(void *argument, struct error *err)
{
    (void)err;
    log_status(buffer_string(&((struct console *)argument)->bar));
    return 0;
}

static size_t terminal_width(void)
{
    struct winsize size = {0};

    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : USUAL_WIDTH;
}

static void draw_progress(void *argument)
{
    struct console *console = argument;
    struct error err;

    while (fiber_sleep_until(clock_now() + REDRAW_INTERVAL, &err) == 0) {
        while (console->writing)
            condition_wait_shielded(&console->turn, NO_DEADLINE);
        buffer_resize(&console->bar, 0);
        report_progress(&console->bar, &console->run.progress, console->run.plan.survey.pending,
                        clock_seconds_since(console->started), terminal_width());
        write_in_turn(console, write_bar, &err);
    }
    if (console->bar.size > 0)
        log_status("");
}

static bool can_draw_progress(void)
{
    const char *terminal = getenv("TERM");

    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static int play(struct console *console, struct error *err)
{
    bool draws = can_draw_progress() && !run_options_have_human(&console->run.options);
    struct fiber *drawer = draws ? fiber_start(draw_progress, console) : NULL;

    console->shares_terminal = drawer && isatty(STDOUT_FILENO);
    console->started = clock_now();

    int result = run_play(&console->run, (struct listener){deliver, console}, err);

    if (drawer) {
        fiber_cancel(drawer);
        fiber_join(drawer);
    }
    return result;
}

/* Returns the exit status that the outcomes call for, or -1. */
static int print_summary(struct console *console, struct error *err)
{
    struct pace pace = {console->run.progress.ended, clock_seconds_since(console->started)};
    AUTO_SUMMARY struct summary summary = {0};
    AUTO_BUFFER struct buffer page = {0};

    if (run_summarise(&console->run, &summary, err) < 0)
        return -1;
    report_summary(&page, &console->run.record, &summary, &pace, false);
    if (console->call->json || console->output_failed)
        write_all(STDERR_FILENO, page.data, page.size);
    else if (command_print(&page, err) < 0)
        return -1;
    return summary_unfinished(&summary) > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void conduct(void *argument)
{
    struct console *console = argument;
    struct error later;

    if (console->open_run(&console->run, console->call, console->err) < 0) {
        console->status = -1;
    } else if (play(console, console->err) < 0) {
        console->status = -1;
        if (print_summary(console, &later) < 0)
            log_line("%s", later.message);
    } else {
        console->status = print_summary(console, console->err);
    }
    run_close(&console->run);
    buffer_free(&console->bar);
}

int console_play(const struct invocation *call, run_opener *open_run, struct error *err)
{
    struct console console = {
        .call = call,
        .open_run = open_run,
        .run = {.settings = &call->settings, .identity = &call->identity},
        .err = err,
    };
    int signal_number = interrupt_guard(conduct, &console);

    if (signal_number == 0)
        return console.status;
    if (console.status < 0 && err->kind != ERROR_CANCELLED)
        log_line("%s", err->message);
    return EXIT_SIGNAL_BASE + signal_number;
}
