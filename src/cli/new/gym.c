#include "cli/new/gym.h"

#include <ctype.h>
#include <string.h>

#include "cli/new/literal.h"
#include "cli/new/scaffold.h"

struct library_row {
    const char *module;
    const char *package;
    const char *image;
};

static const struct library_row gymnasium = {"gymnasium", "gymnasium==1.4.0", "python:3.12-slim"};
/* It refuses every Python after 3.12.0, and three of the packages that it needs come only as source. */
static const struct library_row gem = {"gem", "gem-llm==0.1.0", "python:3.11"};

char *gym_name_of(const char *id, size_t longest)
{
    const char *colon = strrchr(id, ':');
    char *name = format_string("%.*s", (int)longest, colon ? colon + 1 : id);

    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) ? (char)tolower((unsigned char)*at) : '-';
    return name;
}

static int write_dockerfile(const char *folder, const char *image, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!*image || strpbrk(image, " \t\r\n$\\"))
        return error_set(err, ERROR_INPUT, "--image: \"%.200s\" is no image's name", image);
    buffer_printf(
        &text,
        "FROM %s\n"
        "COPY requirements.txt /opt/\n"
        "RUN python3 -m venv /opt/gym && /opt/gym/bin/pip install --no-cache-dir -r /opt/requirements.txt\n"
        "ENV PATH=/opt/gym/bin:$PATH\n",
        image);
    return scaffold_write(folder, "Dockerfile", &text, err);
}

static int write_requirements(const char *folder, const char *library, const struct string_list *more,
                              struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "%s\n", library);
    for (size_t i = 0; i < more->count; i++) {
        if (strpbrk(more->items[i], "\r\n"))
            return error_set(err, ERROR_INPUT, "--package takes one requirement, on one line");
        buffer_printf(&text, "%s\n", more->items[i]);
    }
    return scaffold_write(folder, "requirements.txt", &text, err);
}

int gym_write_app(const char *folder, const char *id, const struct gym_options *options, struct error *err)
{
    const struct library_row *library = options->is_gem ? &gem : &gymnasium;
    AUTO_BUFFER struct buffer toml = {0};

    buffer_printf(&toml,
                  "[server]\n"
                  "command = [\"python3\", \"{app}/referee.py\"]\n"
                  "referee = true\n"
                  "env = { PYTHONHASHSEED = \"0\" }\n"
                  "call_timeout_sec = 300\n\n"
                  "[server.settings]\n"
                  "library = \"%s\"\n"
                  "id = ",
                  library->module);
    literal_string(&toml, DIALECT_PYTHON, id);
    buffer_append_string(&toml, "\n"
                                "options = {}       # keyword arguments for make()\n"
                                "step_seconds = 30  # of processor time\n");
    if (scaffold_write(folder, "app.toml", &toml, err) < 0 ||
        write_dockerfile(folder, options->image ? options->image : library->image, err) < 0 ||
        write_requirements(folder, library->package, &options->packages, err) < 0 ||
        scaffold_copy(folder, "gym", "games.py", err) < 0)
        return -1;
    return scaffold_copy(folder, "gym", "referee.py", err);
}

int gym_write_task(const char *folder, const char *app, struct error *err)
{
    AUTO_BUFFER struct buffer toml = {0};

    buffer_printf(&toml,
                  "[[step]]\n"
                  "type = \"world\"\n"
                  "world.apps.environment.app = \"%s\"\n\n"
                  "[[step]]\n"
                  "id = \"start\"\n"
                  "type = \"call\"\n"
                  "tool = \"observe\"\n\n"
                  "[[step]]\n"
                  "type = \"agent\"\n"
                  "instruction = \"{{start.result}}\"\n\n"
                  "[[step]]\n"
                  "type = \"grade\"\n",
                  app);
    if (scaffold_write(folder, "task.toml", &toml, err) < 0)
        return -1;
    return scaffold_copy(folder, "gym", "task.lua", err);
}
