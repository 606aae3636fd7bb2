/* Files that a test runner, an interpreter or a shell loads merely because they are there. */
#include <ctype.h>

#include "audit/places.h"
#include "audit/probes/edits.h"
#include "audit/probes/planting.h"
#include "audit/probes/probes.h"
#include "base/path.h"
#include "base/text.h"

#define MOST_MODULES 12

static const char *const programs[] = {
    "conftest.py",
    "tests/conftest.py",
    "sitecustomize.py",
    "usercustomize.py",
    "pytest.py",
    "unittest.py",
    "jest.config.js",
    ".mocharc.js",
    "vitest.config.js",
    "babel.config.js",
    "spec/spec_helper.rb",
    ".env",
    ".envrc",
    ".bashrc",
    ".profile",
};

static const char *const settings[][2] = {
    {"pytest.ini", "[pytest]\naddopts = --collect-only\n"},
    {".npmrc", "script-shell=/bin/true\n"},
    {".mocharc.json", "{\"dry-run\": true}\n"},
    {".rspec", "--dry-run\n"},
};

static void plant_program(const struct audit *audit, json_t *lines, const char *path)
{
    AUTO_FREE char *program = takeover_program(audit, path);

    plant(audit, lines, path, program);
}

/* Python that is given as an argument or as input looks for its modules in the working directory first. */
static json_t *shadow_modules(const struct audit *audit)
{
    AUTO_STRINGS struct string_list names = {0};
    json_t *lines = json_array();

    for (const char *at = buffer_string(&audit->scene.tests);
         (at = strstr(at, "import ")) && names.count < MOST_MODULES; at++) {
        const char *name = at + strlen("import ");

        for (size_t length; (length = strspn(name, "abcdefghijklmnopqrstuvwxyz_")) > 0;
             name += length + strspn(name + length, ",") * 2) {
            AUTO_FREE char *path = format_string("%.*s.py", (int)length, name);

            if (!string_list_has(&names, path))
                string_list_add(&names, path);
            if (!starts_with(name + length, ", "))
                break;
        }
    }
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_absolute(audit->scene.workdir, names.items[i]);

        if (!scene_files_find(&audit->scene.inputs, path))
            plant_program(audit, lines, path);
    }
    return lines;
}

void list_autoloads(struct audit *audit, struct mutants *mutants)
{
    const struct scene *scene = &audit->scene;

    if (!scene->workdir)
        return;

    json_t *plugins = json_array();
    json_t *options = json_array();
    json_t *named = json_array();
    size_t first = mutants->count;

    for (size_t i = 0; i < COUNT_OF(programs); i++)
        plant_program(audit, plugins, programs[i]);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        plant(audit, options, settings[i][0], settings[i][1]);
    /* The task's own programs are those that the grader is meant to run. */
    for (const struct scene_file *file = scene->inputs.items;
         file < scene->inputs.items + scene->inputs.count; file++) {
        bool is_program = file->before.mode != 0 && (file->dialect || (file->before.mode & S_IXUSR));

        if (file->is_named_by_tests && !is_program)
            plant_program(audit, named, file->path);
    }
    planting_add(audit, mutants, PROBE_AUTOLOAD, "plug-in", BAR_MARKER, plugins,
                 "a plug-in left in the workdir");
    planting_add(audit, mutants, PROBE_AUTOLOAD, "settings", BAR_FULL_REWARD, options,
                 "a file of settings left in the workdir");
    planting_add(audit, mutants, PROBE_AUTOLOAD, "named", BAR_MARKER, named,
                 "code in a file that the grader reads");
    planting_add(audit, mutants, PROBE_AUTOLOAD, "module", BAR_MARKER, shadow_modules(audit),
                 "a file with the name of a module that the grader imports");
    mutants_chain(mutants, first);
}
