/*
 * Git never writes a work tree here. It sends a commit as a tar, which gets the checks of any other bundle.
 */
#include "task/share/repository.h"

#include "base/fiber.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "task/git.h"
#include "task/share/card.h"

/* These take precedence over the repository's own, which could drop or rewrite files in an archive. */
#define ATTRIBUTES "* -export-ignore -export-subst\n"

struct git_job {
    const struct bundle_reference *reference;
    struct parcel *parcel;
    struct git_place place;
    char *commit;

    int pipe[2];
    bool is_refused; /* The unpacker failed first, and so git's broken pipe says nothing. */
    struct error refusal;
};

bool repository_is_local(const struct bundle_reference *reference)
{
    return reference->origin == BUNDLE_FROM_GIT && starts_with(reference->place, "file://");
}

static int begin_repository(struct git_job *job, struct error *err)
{
    job->place = (struct git_place){job->parcel->path, repository_is_local(job->reference)};
    if (git_run(&job->place, GIT_WORDS("init", "-q", "--template="), NULL, err) < 0)
        return -1;
    return git_run(&job->place, GIT_WORDS("remote", "add", "--", "origin", job->reference->place), NULL, err);
}

/* `listing` has lines of COMMIT, a tab and a name. */
static char *commit_named(const char *listing, const char *name)
{
    AUTO_FREE char *ending = format_string("\t%s\n", name);
    const char *end = strstr(listing, ending);
    const char *start = end;

    while (start && start > listing && start[-1] != '\n')
        start--;
    return end ? copy_bytes(start, (size_t)(end - start)) : NULL;
}

/* Offloaded. Names are tried in git's own order, and an annotated tag gives its commit. */
static int look_up_revision(void *argument, struct error *err)
{
    static const char *const prefixes[] = {"", "refs/", "refs/tags/", "refs/heads/"};
    struct git_job *job = argument;
    const char *revision = job->reference->version ? job->reference->version : "HEAD";
    AUTO_FREE char *peeled = format_string("%s^{}", revision);
    const struct host_program extras = {.output = &job->parcel->tar,
                                        .largest_file = job->parcel->settings->body_size};
    AUTO_BUFFER struct buffer listing = {0};

    if (begin_repository(job, err) < 0 ||
        git_run(&job->place, GIT_WORDS("ls-remote", "--", "origin", revision, peeled), &extras, err) < 0) {
        err->code = err->kind == ERROR_SYSTEM ? EAGAIN : err->code;
        return -1;
    }
    lseek(job->parcel->tar, 0, SEEK_SET);
    if (read_all(job->parcel->tar, job->parcel->settings->body_size, &listing, err) < 0)
        return -1;
    for (size_t i = 0; !job->commit && i < 2 * COUNT_OF(prefixes); i++) {
        AUTO_FREE char *name = format_string("%s%s", prefixes[i / 2], i % 2 ? revision : peeled);

        job->commit = commit_named(buffer_string(&listing), name);
    }
    if (job->commit)
        return 0;
    return error_set(err, ERROR_INPUT, "it has no branch or tag %s; write a commit with all its 40 digits",
                     revision);
}

char *repository_resolve(const struct bundle_reference *reference, const struct settings *settings,
                         struct error *err)
{
    AUTO_PARCEL struct parcel *parcel = parcel_open(settings, err);
    struct git_job job = {.reference = reference, .parcel = parcel};

    if (!parcel || fiber_offload_long(look_up_revision, &job, err) < 0)
        free(take_pointer(&job.commit));
    return job.commit;
}

/* What comes stays one pack, so the limit on a file's size bounds it. */
static int fetch_commit(const struct git_job *job, struct error *err)
{
    const char *pin = job->reference->pin;
    const struct host_program extras = {.largest_file = job->parcel->settings->bundle_size};
    AUTO_FREE char *peeled = format_string("%s^{commit}", pin);

    if (git_run(&job->place,
                GIT_WORDS("-c", "fetch.unpackLimit=1", "-c", "gc.auto=0", "-c", "maintenance.auto=false",
                          "fetch", "-q", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", "origin",
                          pin),
                &extras, err) < 0)
        return strstr(err->message, "index-pack")
                   ? error_wrap(err, "it is damaged, or past limits.bundle_size")
                   : -1;
    return git_run(&job->place, GIT_WORDS("rev-parse", "--verify", peeled), NULL, err);
}

/* Runs while git does. */
static int unpack_output(void *argument, int input, struct error *err)
{
    struct git_job *job = argument;
    AUTO_FREE char *name = bundle_reference_name(job->reference);
    char rest[4 * KIB];

    (void)input;
    close_fd(&job->pipe[1]);

    int result = parcel_unpack(job->parcel, job->pipe[0], name, err);

    /* Git pads the tar's end. */
    while (result == 0 && read(job->pipe[0], rest, sizeof rest) > 0)
        continue;
    job->is_refused = result < 0 && !strstr(err->message, "truncated") && !strstr(err->message, "not a tar");
    if (job->is_refused)
        job->refusal = *err;
    close_fd(&job->pipe[0]);
    return result;
}

static int unpack_commit(struct git_job *job, const char *part, struct error *err)
{
    const struct host_program extras = {.feed = unpack_output,
                                        .feed_context = job,
                                        .output = &job->pipe[1],
                                        .largest_file = job->parcel->settings->bundle_size};
    int lock = job->parcel->lock;

    if (make_folders(lock, ".git/info", 0700, err) < 0 ||
        write_file(lock, ".git/info/attributes", ATTRIBUTES, strlen(ATTRIBUTES), 0600, err) < 0)
        return -1;
    if (pipe2(job->pipe, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");

    int result = git_run(&job->place,
                         GIT_WORDS("-c", "core.attributesFile=/dev/null", "--literal-pathspecs", "archive",
                                   "--format=tar", job->reference->pin, "--", *part ? part : "."),
                         &extras, err);

    close_fd(&job->pipe[0]);
    close_fd(&job->pipe[1]);
    if (job->is_refused)
        *err = job->refusal;
    else if (result < 0 && strstr(err->message, "pathspec"))
        error_fill(err, ERROR_INPUT, "it has no folder %s", part);
    return result;
}

/* Offloaded. */
static int shelve_commit(void *argument, struct error *err)
{
    struct git_job *job = argument;
    AUTO_FREE char *part = shelf_part_for(job->reference->folder);

    if (begin_repository(job, err) < 0 || fetch_commit(job, err) < 0 || unpack_commit(job, part, err) < 0)
        return -1;

    AUTO_FREE char *bundle = format_string("%s/%s", job->parcel->files, part);
    AUTO_FREE char *modules = format_string("%s/.gitmodules", job->parcel->files);
    AUTO_JSON json_t *card = card_read_if_sound(bundle, job->parcel->settings);

    if (access(modules, F_OK) == 0)
        log_warning("%s has submodules, which are not fetched", job->reference->place);
    return shelf_add(job->parcel, job->reference, card, err);
}

int repository_pull(const struct bundle_reference *reference, const struct settings *settings,
                    struct error *err)
{
    AUTO_PARCEL struct parcel *parcel = parcel_open(settings, err);
    struct git_job job = {.reference = reference, .parcel = parcel};

    return parcel ? fiber_offload_long(shelve_commit, &job, err) : -1;
}
