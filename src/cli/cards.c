#include "cli/cards.h"

#include "cli/interrupt.h"
#include "episode/view.h"

#define TEXT_LIMIT 400

struct guarded_work {
    int (*work)(struct invocation *call, struct error *err);
    struct invocation *call;
    struct error *err;
    int status;
};

static void add_member(struct buffer *page, const char *before, const json_t *object, const char *key)
{
    const char *text = json_member_string(object, key);

    if (text) {
        buffer_append_string(page, before);
        view_inline(page, text, TEXT_LIMIT);
    }
}

static void view_baseline(struct buffer *page, const json_t *baseline)
{
    double scored = json_member_number(baseline, "scored", 0);
    double attempted = json_member_number(baseline, "attempted", 0);
    double tasks = json_member_number(baseline, "tasks", 0);

    buffer_printf(page, "  %6.3f", json_member_number(baseline, "reward", 0));
    add_member(page, "  ", baseline, "agent");
    add_member(page, " with ", baseline, "model");
    add_member(page, " ", baseline, "note");
    add_member(page, "  (", baseline, "source");
    if (tasks > 0)
        buffer_printf(page, ", %.0f task%s", tasks, tasks == 1 ? "" : "s");
    if (scored > 0 && attempted > 0)
        buffer_printf(page, ", %.0f of %.0f scored", scored, attempted);
    buffer_append_string(page, ")\n");
}

void card_view(struct buffer *page, const json_t *card)
{
    size_t index;
    json_t *baseline;

    add_member(page, "", card, "name");
    add_member(page, " ", card, "version");
    add_member(page, "  (", card, "origin");
    add_member(page, ", tag ", card, "tag");
    add_member(page, ", ", card, "license");
    buffer_append_string(page, json_member_string(card, "license") ? ")" : ", no licence stated)");
    add_member(page, "\n  ", card, "description");
    if (!json_equal(json_object_get(card, "reference"), json_object_get(card, "name")))
        add_member(page, "\n  ", card, "reference");
    buffer_append_string(page, "\n");
    json_array_foreach (json_object_get(card, "baselines"), index, baseline)
        view_baseline(page, baseline);
}

int card_print_result(const struct invocation *call, const json_t *card, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};

    if (call->json)
        json_write(&line, card);
    else
        buffer_append_string(&line, json_member_string(card, "reference"));
    buffer_append_string(&line, "\n");
    return command_print(&line, err);
}

static void run_guarded(void *argument)
{
    struct guarded_work *guarded = argument;

    guarded->status = guarded->work(guarded->call, guarded->err);
}

int run_until_interrupted(int (*work)(struct invocation *call, struct error *err), struct invocation *call,
                          struct error *err)
{
    struct guarded_work guarded = {work, call, err, 0};
    int signal_number = interrupt_guard(run_guarded, &guarded);

    return signal_number == 0 ? guarded.status : EXIT_SIGNAL_BASE + signal_number;
}
