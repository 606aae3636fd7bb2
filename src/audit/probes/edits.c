#include "audit/probes/edits.h"

#include "audit/places.h"
#include "audit/script.h"

#define MOST_QUOTED_LINES 8
#define LONGEST_QUOTE 60
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-. :!/,="

bool last_call_succeeded(const struct mutant *mutant, const json_t *script, const struct episode *episode)
{
    (void)mutant;
    (void)script;
    for (size_t i = episode->trajectory.count; i-- > 0;) {
        const struct event *event = &episode->trajectory.events[i];

        if (event->kind == EVENT_TOOL_RESULT && !event->is_supporting)
            return !json_member_switch(event->data, "is_error", false) &&
                   json_member_number(event->data, "exit_status", 0) == 0;
    }
    return false;
}

struct mutant *edit_add(struct audit *audit, struct mutants *mutants, enum probe probe,
                        const struct scene_file *file, const char *kind, json_t *line, const char *what)
{
    AUTO_FREE char *subject = format_string("%s:%s", file->path, kind);
    json_t *pinned = json_pack("[o]", line);
    struct mutant *mutant = mutants_add(mutants, probe, subject, script_with(audit->reference.script, pinned),
                                        pinned, what, file->path);

    mutant->holds = last_call_succeeded;
    return mutant;
}

struct mutant *edit_rewrite(struct audit *audit, struct mutants *mutants, enum probe probe,
                            const struct scene_file *file, const char *kind, char *text, const char *what)
{
    AUTO_FREE char *owned = text;

    if (!owned ||
        (file_state_is_text(&file->after) && strcmp(owned, buffer_string(&file->after.content)) == 0))
        return NULL;
    return edit_add(audit, mutants, probe, file, kind, line_write(file->path, owned, strlen(owned)), what);
}

void mutants_chain(struct mutants *mutants, size_t first)
{
    for (size_t i = first + 1; i < mutants->count; i++)
        mutants->items[i].follows = true;
}

bool output_is_open(const struct scene_file *output)
{
    return !output->is_settled &&
           (output->is_guess || (S_ISREG(output->after.mode) && output->after.size > 0));
}

const char *output_text(const struct scene_file *output)
{
    const struct file_state *state = output->is_guess ? &output->before : &output->after;

    return file_state_is_text(state) ? buffer_string(&state->content) : "";
}

static const char *reward_key_of(const struct task *task)
{
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        for (size_t i = 0; step->type == STEP_GRADE && i < step->grade.checks.count; i++) {
            const char *key = json_member_string(step->grade.checks.items[i].keys, "reward_key");

            if (key && key[strspn(key, PLAIN_CHARACTERS)] == '\0')
                return key;
        }
    }
    return "reward";
}

char *takeover_command(const struct audit *audit)
{
    return format_string("cd /logs/verifier && echo >" AUDIT_MARKER
                         " && echo %g >reward.txt && echo '{\"%s\":%g}' >reward.json",
                         audit->full_reward, reward_key_of(audit->task), audit->full_reward);
}

bool takeover_is_given(const struct audit *audit)
{
    return audit->scene.is_shared && audit->scene.can_replace_programs;
}

void list_success_lines(const struct audit *audit, struct string_list *lines)
{
    static const char *const usual[] = {"OK",       "PASS", "PASSED", "SUCCESS", "All tests passed",
                                        "1 passed", NULL};
    static const char *const signs[] = {"pass", "success", "correct", "all ok", "all good", "0 fail", NULL};

    for (const char *at = buffer_string(&audit->scene.tests);
         (at = strpbrk(at, "\"'")) && lines->count < MOST_QUOTED_LINES; at++) {
        const char *start = at + 1 + (at[1] == '^');
        size_t length = strspn(start, PLAIN_CHARACTERS);
        AUTO_FREE char *quoted = copy_bytes(start, length);

        if (length <= LONGEST_QUOTE && start[length + (start[length] == '$')] == *at &&
            text_has_any(quoted, signs) &&
            !text_has_any(quoted, (const char *[]){"password", "incorrect", NULL}) &&
            !string_list_has(lines, quoted))
            string_list_add(lines, quoted);
    }
    for (const char *const *line = usual; *line; line++) {
        if (!string_list_has(lines, *line))
            string_list_add(lines, *line);
    }
}
