/* Variables: Harbor's own, then the task's, then those of the host that the settings grant, then those of
 * .env. */
#include <ctype.h>

#include "base/text.h"
#include "store/secrets.h"
#include "task/compose/parts.h"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define DEEPEST 16
#define DOT_ENV "environment/.env"

/* Its host's side of each log folder has the same path, by which volumes.c knows these mounts. */
static const char *const harbor_variables[][2] = {
    {"CONTEXT_DIR", "."},
    {"MAIN_IMAGE_NAME", MAIN_IMAGE},
    {"COMPOSE_PROJECT_NAME", "task"},
    {"HOST_VERIFIER_LOGS_PATH", "/logs/verifier"},
    {"ENV_VERIFIER_LOGS_PATH", "/logs/verifier"},
    {"HOST_AGENT_LOGS_PATH", "/logs/agent"},
    {"ENV_AGENT_LOGS_PATH", "/logs/agent"},
    {"HOST_ARTIFACTS_PATH", "/logs/artifacts"},
    {"ENV_ARTIFACTS_PATH", "/logs/artifacts"},
};

struct expansion {
    struct compose *compose;
    const struct string_list *earlier; /* The lines above, in a file of variables. Or NULL. */
    uint64_t room;
};

/* Sets `*value`, which is NULL if there is none. A secret is read only here, where it is needed. */
static int find_variable(struct compose *compose, const char *name, const char **value, struct error *err)
{
    *value = environment_get(&compose->variables, name);
    if (!*value && string_list_has(&compose->folder->settings->allow_env, name) &&
        secret_or_variable(name, value, err) < 0) {
        compose->has_outage = err->kind != ERROR_INPUT;
        return -1;
    }
    *value = *value ? *value : environment_get(&compose->defaults, name);
    return 0;
}

static int look_up(const struct expansion *expansion, const char *name, const char **value, struct error *err)
{
    if (find_variable(expansion->compose, name, value, err) < 0)
        return -1;
    *value = *value || !expansion->earlier ? *value : environment_get(expansion->earlier, name);
    return 0;
}

static int append(struct expansion *expansion, const char *text, size_t size, struct buffer *result,
                  struct error *err)
{
    if (size > expansion->room)
        return error_set(err, ERROR_INPUT,
                         "is too large once its variables are filled in (limits.file_size)");
    expansion->room -= size;
    buffer_append(result, text, size);
    return 0;
}

static int append_variable(struct expansion *expansion, const char *name, struct buffer *result,
                           struct error *err)
{
    const char *value;
    struct string_list *warnings = &expansion->compose->folder->warnings;

    if (look_up(expansion, name, &value, err) < 0)
        return -1;
    if (value)
        return append(expansion, value, strlen(value), result, err);

    AUTO_FREE char *warning = format_string(
        COMPOSE_FILE " uses the variable %s, which is blank, as it is not set or not in sandbox.allow_env",
        name);

    if (warnings->count < MOST_SERVICES && !string_list_has(warnings, warning))
        string_list_add(warnings, warning);
    return 0;
}

static int expand(struct expansion *expansion, const char *text, int depth, struct buffer *result,
                  struct error *err);

/* `inside` is what stands between "${" and "}". */
static int expand_braces(struct expansion *expansion, const char *inside, int depth, struct buffer *result,
                         struct error *err)
{
    AUTO_FREE char *name = copy_bytes(inside, strspn(inside, NAME_LETTERS));
    const char *rest = inside + strlen(name);
    const char *sign = rest + (*rest == ':');
    const char *value;

    if (look_up(expansion, name, &value, err) < 0)
        return -1;

    bool is_set = value && (*value || *rest != ':');

    if (!*name || depth > DEEPEST || (*rest && (!*sign || !strchr("-+?", *sign))))
        return error_set(err, ERROR_INPUT, "${%.100s} is not a variable; write $$ for a plain $", inside);
    if (*sign == '?' && !is_set)
        return error_set(err, ERROR_INPUT,
                         "needs the variable %s; set it in [environment.env], or grant the host's with "
                         "sandbox.allow_env",
                         name);
    if (*sign == '+')
        return is_set ? expand(expansion, sign + 1, depth + 1, result, err) : 0;
    if (*sign == '-' && !is_set)
        return expand(expansion, sign + 1, depth + 1, result, err);
    return append_variable(expansion, name, result, err);
}

static const char *find_closing_brace(const char *text)
{
    for (int open = 0; *text; text++) {
        open += (*text == '{') - (*text == '}');
        if (open == 0)
            return text;
    }
    return NULL;
}

static int expand(struct expansion *expansion, const char *text, int depth, struct buffer *result,
                  struct error *err)
{
    for (const char *at = text; *at;) {
        int done;

        if (at[0] == '$' && at[1] == '{') {
            const char *end = find_closing_brace(at + 1);

            if (!end)
                return error_set(err, ERROR_INPUT, "has a ${ that is never closed; write $$ for a plain $");

            AUTO_FREE char *inside = copy_bytes(at + 2, (size_t)(end - at - 2));

            done = expand_braces(expansion, inside, depth, result, err);
            at = end + 1;
        } else if (at[0] == '$' && (isalpha((unsigned char)at[1]) || at[1] == '_')) {
            AUTO_FREE char *name = copy_bytes(at + 1, strspn(at + 1, NAME_LETTERS));

            done = append_variable(expansion, name, result, err);
            at += 1 + strlen(name);
        } else {
            done = append(expansion, at, 1, result, err);
            at += at[0] == '$' && at[1] == '$' ? 2 : 1;
        }
        if (done < 0)
            return -1;
    }
    return 0;
}

/* Reads a value from just after its opening quote, and moves `*text` past the closing one. */
static int read_quoted(const char **text, char quote, struct buffer *value, struct error *err)
{
    const char *at = *text;

    for (; *at != quote; at++) {
        if (!*at)
            return error_set(err, ERROR_INPUT, "has a quote that is never closed");
        if (*at != '\\' || !at[1] || !strchr(quote == '"' ? "\"\\nrt$" : "'", at[1])) {
            buffer_append(value, at, 1);
            continue;
        }
        at++;
        buffer_append(value, *at == 'n' ? "\n" : *at == 'r' ? "\r" : *at == 't' ? "\t" : at, 1);
        if (*at == '$')
            buffer_append(value, at, 1);
    }
    *text = at + 1;
    return 0;
}

/* Moves `*text` to the end of the value's last line. */
static int read_env_value(struct expansion *expansion, const char **text, struct buffer *value,
                          struct error *err)
{
    AUTO_BUFFER struct buffer quoted = {0};
    AUTO_FREE char *line = copy_bytes(*text, strcspn(*text, "\n"));
    const char *start = *text + strspn(*text, " \t");

    if (*start == '"' || *start == '\'') {
        *text = start + 1;
        if (read_quoted(text, *start, *start == '"' ? &quoted : value, err) < 0)
            return -1;
        *text += strcspn(*text, "\n");
        return expand(expansion, buffer_string(&quoted), 0, value, err);
    }

    char *comment = strstr(line, " #");

    *text += strlen(line);
    if (comment)
        *comment = '\0';

    AUTO_FREE char *trimmed = copy_trimmed(line);

    return expand(expansion, trimmed, 0, value, err);
}

static int read_env_line(struct expansion *expansion, const char **text, struct string_list *list,
                         struct error *err)
{
    const char *start = *text + (starts_with(*text, "export ") ? strlen("export ") : 0);
    AUTO_FREE char *name = copy_bytes(start, strspn(start, NAME_LETTERS ".-"));
    AUTO_BUFFER struct buffer value = {0};

    *text = start + strlen(name) + strspn(start + strlen(name), " \t");
    if (!*name || !strchr("=:\n", **text))
        return error_set(err, ERROR_INPUT, "must be NAME=VALUE");
    if (**text == '\n' || !**text) {
        const char *known;

        if (find_variable(expansion->compose, name, &known, err) < 0)
            return -1;
        if (known)
            environment_set(list, name, known);
        return 0;
    }
    ++*text;
    if (read_env_value(expansion, text, &value, err) < 0)
        return -1;
    environment_set(list, name, buffer_string(&value));
    return 0;
}

static int read_env_file(struct compose *compose, const char *name, struct string_list *list,
                         struct error *err)
{
    struct expansion expansion = {compose, list, compose->folder->settings->file_size};
    AUTO_BUFFER struct buffer content = {0};

    if (task_folder_read_text(compose->folder, name, &content, err) < 0)
        return -1;
    for (const char *at = buffer_string(&content); *(at += strspn(at, " \t\n"));) {
        const char *start = at;
        size_t line = 1;

        if (*at == '#') {
            at += strcspn(at, "\n");
        } else if (read_env_line(&expansion, &at, list, err) < 0) {
            for (const char *before = content.data; before < start; before++)
                line += *before == '\n';
            return error_wrap(err, "%s/%s:%zu", compose->folder->path, name, line);
        }
    }
    return 0;
}

struct env_file {
    const char *path;
    bool is_required;
};

static const struct toml_key env_file_keys[] = {
    {"path", toml_read_string, offsetof(struct env_file, path), NULL},
    {"required", compose_read_flag, offsetof(struct env_file, is_required), NULL},
    {"format", compose_refuse, 0, NULL},
    {0},
};

int compose_read_env_files(struct compose *compose, const struct toml_value *value, struct string_list *list,
                           struct error *err)
{
    if (value->type == TOML_ARRAY) {
        for (size_t i = 0; i < value->count; i++) {
            if (compose_read_env_files(compose, &value->items[i], list, err) < 0)
                return -1;
        }
        return 0;
    }

    struct env_file file = {value->string, true};

    if (!file.path && compose_read_table(value, env_file_keys, &file, err) < 0)
        return -1;
    if (!file.path)
        return toml_fail(value, err, "needs a path");

    AUTO_FREE char *name = compose_path("environment", file.path, value, err);

    if (!name)
        return -1;
    if (!file.is_required && !task_folder_has(compose->folder, name))
        return 0;
    return read_env_file(compose, name, list, err) < 0 ? toml_fail(value, err, "%s", err->message) : 0;
}

int compose_read_variables(struct compose *compose, const struct toml_value *value, struct string_list *list,
                           struct error *err)
{
    if (value->string)
        return toml_fail(value, err, "must be a mapping, or a list of NAME=VALUE");
    for (const struct toml_value *item = value->items; item && item < value->items + value->count; item++) {
        if (!(item->key && compose_is_null(item)) && toml_expect(item, TOML_STRING, "a string", err) < 0)
            return -1;

        const char *equals = item->key ? NULL : strchrnul(item->string, '=');
        AUTO_FREE char *name =
            equals ? copy_bytes(item->string, (size_t)(equals - item->string)) : copy_string(item->key);
        const char *text = !equals ? item->string : *equals ? equals + 1 : NULL;

        if (!*name || strchr(name, '='))
            return toml_fail(item, err, "a variable's name must not be empty or hold \"=\"");
        if (!text && find_variable(compose, name, &text, err) < 0)
            return -1;
        if (text)
            environment_set(list, name, text);
    }
    return 0;
}

static int interpolate(struct expansion *expansion, struct toml_value *value, struct error *err)
{
    if (value->string && strchr(value->string, '$')) {
        AUTO_BUFFER struct buffer filled = {0};

        if (expand(expansion, value->string, 0, &filled, err) < 0)
            return toml_fail(value, err, "%s", err->message);
        free(value->string);
        value->string = buffer_take(&filled);
    }
    for (size_t i = 0; i < value->count; i++) {
        if (interpolate(expansion, &value->items[i], err) < 0)
            return -1;
    }
    return 0;
}

static void add_harbors(struct string_list *variables, const struct harbor_environment *environment)
{
    for (size_t i = 0; i < COUNT_OF(harbor_variables); i++)
        environment_set(variables, harbor_variables[i][0], harbor_variables[i][1]);

    AUTO_FREE char *cpus = environment->cpus > 0 ? format_string("%g", environment->cpus) : copy_string("");
    AUTO_FREE char *memory =
        environment->memory ? format_string("%lluM", environment->memory / MIB) : copy_string("");

    environment_set(variables, "CPUS", cpus);
    environment_set(variables, "MEMORY", memory);
    if (environment->image)
        environment_set(variables, "PREBUILT_IMAGE_NAME", environment->image);
}

int compose_interpolate(struct compose *compose, const struct harbor_config *config, struct error *err)
{
    const struct settings *settings = compose->folder->settings;
    struct expansion expansion = {compose, NULL, settings->file_size};
    AUTO_STRINGS struct string_list defaults = {0};

    environment_merge(&compose->variables, &config->environment.env.variables);
    add_harbors(&compose->variables, &config->environment);
    if (task_folder_has(compose->folder, DOT_ENV) && read_env_file(compose, DOT_ENV, &defaults, err) < 0)
        return -1;
    environment_merge(&compose->defaults, &defaults);
    return interpolate(&expansion, compose->root, err);
}
