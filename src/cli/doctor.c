#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "sandbox/native/diagnosis.h"
#include "sandbox/process.h"
#include "sandbox/provider.h"
#include "store/catalog.h"

#define TRIAL_SECONDS 60
#define INDENT "                   "

static const char *const health_names[] = {
    [HEALTH_OK] = "ok", [HEALTH_WEAK] = "weak", [HEALTH_BROKEN] = "broken"};

static int run_trial(struct provider *provider, const struct sandbox_spec *spec, struct error *err)
{
    const struct process_spec program = {.argv = (const char *[]){"true", NULL}};
    struct command_result result = {.output.limit = KIB};
    struct sandbox *box = sandbox_create(provider, spec, err);
    int ran = box ? sandbox_run(box, &program, deadline_in(TRIAL_SECONDS), &result, err) : -1;

    capture_free(&result.output);
    sandbox_destroy(box);
    if (ran == 0 && result.status != 0)
        return error_set(err, ERROR_SYSTEM, "`true` exited with status %d in a sandbox", result.status);
    return ran;
}

static void check_criu(struct provider *provider, struct findings *findings)
{
    static const char fix[] = "Run as root, with CRIU 4.1 or later on the PATH or named by sandbox.criu.";
    const char *path;
    struct error problem;

    if (provider->type->check_dumping(provider, &path, &problem) == 0)
        findings_add(findings, "criu", HEALTH_OK, NULL, "%s keeps live processes in forks and checkpoints",
                     path);
    else
        findings_add(findings, "criu", provider->settings->without_criu ? HEALTH_OK : HEALTH_WEAK,
                     provider->settings->without_criu ? NULL : fix,
                     "forks and checkpoints keep files, and no processes: %s", problem.message);
}

/* The one check that settles it: a real sandbox, made as a run would make it. */
static int try_sandbox(const struct invocation *call, struct findings *findings, struct error *err)
{
    const struct settings *settings = &call->settings;
    struct catalog *catalog =
        settings_make_folders(settings, err) < 0 ? NULL : catalog_open(settings->home, err);
    struct provider *provider =
        catalog ? provider_open(NATIVE_PROVIDER, settings, &call->identity, err) : NULL;
    struct image_store *images = provider ? image_store_open(settings, &call->identity, catalog, err) : NULL;
    const struct sandbox_spec spec = {
        .image = images ? image_store_get(images, HOST_IMAGE, err) : NULL,
        .limits = settings->limits,
        .network = &(struct network_policy){.mode = NETWORK_NONE},
        .graded = true,
    };
    int result = spec.image ? run_trial(provider, &spec, err) : -1;

    if (result == 0) {
        findings_add(findings, "sandbox", HEALTH_OK, NULL,
                     "one started, with its namespaces, overlay, network and seccomp filter");
        check_criu(provider, findings);
    }
    provider_close(provider);
    if (images)
        image_store_close(images);
    if (catalog)
        catalog_close(catalog);
    return result;
}

/* It starts no sandbox, since that may cost money. */
static bool check_chosen_provider(const struct invocation *call, struct findings *findings)
{
    struct error problem;
    struct provider *provider = provider_open(NULL, &call->settings, &call->identity, &problem);
    bool opens = provider != NULL;

    if (opens)
        findings_add(findings, "provider", HEALTH_OK, NULL, "%s has what it needs here", provider->name);
    else
        findings_add(findings, "provider", HEALTH_BROKEN, NULL, "%s", problem.message);
    provider_close(provider);
    return opens;
}

static void append_text(struct buffer *text, const struct finding *finding)
{
    buffer_printf(text, "%-7s%-12s", health_names[finding->health], finding->check);
    text_append_printable(text, finding->detail, strlen(finding->detail));
    buffer_append_string(text, "\n");
    for (const char *line = finding->fix; line && *line;) {
        int length = (int)strcspn(line, "\n");

        buffer_printf(text, INDENT "%.*s\n", length, line);
        line += length + (line[length] == '\n');
    }
}

static void append_json(struct buffer *text, const struct finding *finding)
{
    AUTO_JSON json_t *line =
        json_pack("{s:s,s:s,s:o,s:s?}", "check", finding->check, "status", health_names[finding->health],
                  "detail", json_from_text(finding->detail), "fix", finding->fix);

    json_write(text, line);
    buffer_append_string(text, "\n");
}

static int examine_host(struct invocation *call, struct error *err)
{
    AUTO(findings_free) struct findings findings = {0};
    AUTO_BUFFER struct buffer text = {0};
    struct error problem;
    bool works = try_sandbox(call, &findings, &problem) == 0;

    if (!works)
        findings_add(&findings, "sandbox", HEALTH_BROKEN, NULL, "%s", problem.message);
    diagnose_host(&call->settings, &call->identity, works, &findings);
    if (call->settings.provider && strcmp(call->settings.provider, NATIVE_PROVIDER) != 0)
        works = check_chosen_provider(call, &findings);

    for (size_t i = 0; i < findings.count; i++)
        (call->json ? append_json : append_text)(&text, &findings.items[i]);
    if (command_print(&text, err) < 0)
        return -1;
    return works ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check that this host can make sandboxes, and say how to mend what it lacks.",
    .details =
        "Each check is ok, weak (sandboxes work, with less) or broken. The exit status is 1 when a "
        "trial sandbox does not run, or, if the settings choose another provider, when that lacks something.",
    .json_help = "Print each check as one line of JSON.",
    .needs = NEEDS_IDENTITY,
    .run = examine_host,
};
