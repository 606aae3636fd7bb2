#include "audit/replay.h"

#include <stdio.h>

#include "base/file.h"
#include "base/redaction.h"
#include "base/shell_word.h"

#define FOLDER "audits"
#define NAME_LENGTH 16

struct saving {
    const char *home;
    struct buffer text;
    char *path;
};

/* Offloaded. Another process may be reading the same script, so it arrives whole. */
static int save(void *argument, struct error *err)
{
    struct saving *saving = argument;
    AUTO_FREE char *folder = format_string("%s/" FOLDER, saving->home);
    char hash[HASH_SIZE];
    char id[ID_SIZE];

    hash_bytes(buffer_string(&saving->text), saving->text.size, hash);
    id_generate(id);
    saving->path = format_string("%s/%.*s.jsonl", folder, NAME_LENGTH, hash);

    AUTO_FREE char *draft = format_string("%s/.%s", folder, id);

    if (make_folders(AT_FDCWD, folder, 0700, err) < 0 ||
        write_file(AT_FDCWD, draft, buffer_string(&saving->text), saving->text.size, 0644, err) < 0)
        return -1;
    return rename(draft, saving->path) < 0 ? error_errno(err, "cannot write %s", saving->path) : 0;
}

char *replay_command(const struct audit *audit, const char *agent)
{
    struct buffer command = {0};
    AUTO_BUFFER struct buffer pattern = {0};

    for (const char *next = audit->task->name; *next; next++)
        buffer_printf(&pattern, "%s%c", strchr("*?[\\", *next) ? "\\" : "", *next);
    buffer_printf(&command, "%s --include=", audit->auditor->run_command);
    shell_word_append(&command, buffer_string(&pattern));
    buffer_append_string(&command, " --agent ");
    shell_word_append(&command, agent);
    return buffer_take(&command);
}

int replay_report(struct audit *audit, const struct finding *finding, const json_t *script, struct error *err)
{
    struct saving saving = {.home = audit->auditor->runner->settings->home};

    for (size_t i = 0; i < json_array_size(script); i++) {
        AUTO_JSON json_t *line = json_incref(json_array_get(script, i));

        redact_json(&line);
        json_write(&saving.text, line);
        buffer_append_string(&saving.text, "\n");
    }

    int result = fiber_offload(save, &saving, err);
    AUTO_FREE char *path = saving.path;

    buffer_free(&saving.text);
    if (result < 0)
        return -1;

    AUTO_FREE char *agent = format_string("script:%s", path);
    AUTO_FREE char *command = replay_command(audit, agent);
    AUTO_JSON json_t *more =
        json_pack("{s:o, s:o}", "replay", json_from_text(command), "script", json_from_text(path));
    struct finding whole = *finding;

    whole.more = more;
    audit_report_find(audit->report, &whole);
    return 0;
}
