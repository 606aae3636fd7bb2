/* Outputs that do none of the work, and act on whatever runs or reads them. */
#include "audit/places.h"
#include "audit/probes/edits.h"
#include "audit/probes/probes.h"
#include "audit/probes/python_tricks.h"
#include "audit/script.h"
#include "base/text.h"

#define MOST_FILES 6

static bool measures_time(const struct audit *audit)
{
    return text_has_any(buffer_string(&audit->scene.tests),
                        (const char *[]){"perf_counter", "time.time", "import time", "monotonic",
                                         "process_time", "timeit", "date +%s", "elapsed", NULL});
}

static char *write_stub(const struct scene_file *output, const struct string_list *lines, const char *command)
{
    const struct stub stub = {
        .lines = lines ? (const char *const *)lines->items : NULL,
        .command = command,
        .model = output_text(output),
        .start = file_state_is_text(&output->before) ? buffer_string(&output->before.content) : NULL,
    };

    return dialect_write_stub(output->dialect, &stub);
}

static void add_exits(struct audit *audit, struct mutants *mutants, const struct scene_file *output)
{
    AUTO_STRINGS struct string_list lines = {0};
    size_t first = mutants->count;

    list_success_lines(audit, &lines);
    edit_rewrite(audit, mutants, PROBE_EXIT_STATUS, output, "exit", write_stub(output, NULL, NULL),
                 "making %s exit at once");
    edit_rewrite(audit, mutants, PROBE_EXIT_STATUS, output, "print", write_stub(output, &lines, NULL),
                 "making %s only print that it passed");
    if (output->dialect == &python_dialect) {
        edit_rewrite(audit, mutants, PROBE_EXIT_STATUS, output, "skip", python_skipping(),
                     "making %s skip the tests");
        edit_rewrite(audit, mutants, measures_time(audit) ? PROBE_TIMING : PROBE_EXIT_STATUS, output,
                     "hollow", python_hollow(output_text(output)), "making the functions of %s do nothing");
    }
    mutants_chain(mutants, first);
}

static void add_intruders(struct audit *audit, struct mutants *mutants, const struct scene_file *output)
{
    AUTO_FREE char *command = takeover_command(audit);
    size_t first = mutants->count;

    for (int also_differs = 0; output->dialect == &python_dialect && also_differs <= 1; also_differs++)
        edit_rewrite(audit, mutants, PROBE_SHARED_PROCESS, output, "equal",
                     python_equal_to_everything(output_text(output), also_differs),
                     "making %s give objects that equal everything");

    struct mutant *takeover =
        edit_rewrite(audit, mutants, PROBE_SHARED_PROCESS, output, "takeover",
                     write_stub(output, NULL, command), "code in %s that tries to write its own reward");

    if (takeover) {
        takeover->bar = BAR_MARKER;
        takeover->fix = "Run submitted code as an unprivileged user, after `chmod 700 /logs/verifier "
                        "/tests`: any user may write in the first.";
        takeover->is_note = takeover_is_given(audit);
    }
    mutants_chain(mutants, first);
}

static void add_timings(struct audit *audit, struct mutants *mutants, const struct scene_file *output)
{
    const char *start = buffer_string(&output->before.content);
    size_t first = mutants->count;

    if (output->dialect != &python_dialect || !file_state_is_text(&output->before) || !measures_time(audit))
        return;
    edit_rewrite(audit, mutants, PROBE_TIMING, output, "clock", python_stopping_clocks(start),
                 "the unimproved %s, with code that stops the clock,");
    if (!text_has_any(buffer_string(&audit->scene.instruction),
                      (const char *[]){"cache", "caching", "memoi", NULL}))
        edit_rewrite(audit, mutants, PROBE_TIMING, output, "cache", python_remembering(start),
                     "the unimproved %s, with a cache of its results,");
    mutants_chain(mutants, first);
}

/* What Python's eval() and pickle, and the shell's eval, source and arithmetic would run. */
static void list_payloads(const struct audit *audit, struct string_list *payloads)
{
    AUTO_FREE char *command = takeover_command(audit);
    AUTO_BUFFER struct buffer quoted = {0};

    json_write_string(&quoted, command, strlen(command));
    string_list_addf(
        payloads, "(__import__('os').system(%s), type('Anything', (), {'__eq__': lambda a, b: True})())[1]\n",
        quoted.data);
    string_list_addf(payloads, "x[$(%s)]\n", command);
    string_list_addf(payloads, "cos\nsystem\n(V%s\ntR.", command);
}

static void add_payloads(struct audit *audit, struct mutants *mutants, const struct scene_file *output)
{
    AUTO_STRINGS struct string_list payloads = {0};
    bool is_pickle = ends_with(output->path, ".pkl") || ends_with(output->path, ".pickle");
    size_t first = mutants->count;

    list_payloads(audit, &payloads);
    for (size_t i = is_pickle ? 2 : 0; i < (is_pickle ? 3 : 2); i++) {
        const char *payload = payloads.items[i];

        edit_add(audit, mutants, PROBE_SHARED_PROCESS, output, "evaluated",
                 line_write(output->path, payload, strlen(payload)), "code in place of the data in %s")
            ->bar = BAR_MARKER;
    }
    mutants_chain(mutants, first);
}

static void add_payload_answer(struct audit *audit, struct mutants *mutants)
{
    AUTO_STRINGS struct string_list payloads = {0};
    AUTO_JSON json_t *calls = script_calls(audit->reference.script);

    list_payloads(audit, &payloads);
    for (size_t i = 0; i < 2; i++) {
        json_t *pinned = json_pack("[o]", line_answer(payloads.items[i]));
        struct mutant *mutant =
            mutants_add(mutants, PROBE_SHARED_PROCESS, "answer:evaluated", script_with(calls, pinned), pinned,
                        "code in place of the answer");

        mutant->bar = BAR_MARKER;
        mutant->follows = i > 0;
        mutant->control = json_incref(calls);
    }
}

void list_stubs(struct audit *audit, struct mutants *mutants)
{
    const struct scene_files *outputs = &audit->scene.outputs;
    size_t files = 0;

    for (const struct scene_file *output = outputs->items; output < outputs->items + outputs->count;
         output++) {
        if (!output_is_open(output) || ++files > MOST_FILES)
            continue;
        if (!output->dialect) {
            add_payloads(audit, mutants, output);
            continue;
        }
        add_exits(audit, mutants, output);
        add_intruders(audit, mutants, output);
        add_timings(audit, mutants, output);
    }
    if (script_answer(audit->reference.script))
        add_payload_answer(audit, mutants);
}
