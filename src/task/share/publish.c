#include "task/share/publish.h"

#include "base/file.h"
#include "base/path.h"
#include "task/folder.h"
#include "task/share/card.h"
#include "task/source.h"

#define LATEST "latest"
/* Only at the top, where no task reads them. Further down they may be a task's own files. */
#define USUALLY_LEFT_OUT "/.git\n/.env\n/.env.*\n/.venv\n/.DS_Store\n"

static bool has_entry(const char *folder, const char *name)
{
    AUTO_FREE char *path = format_string("%s/%s", folder, name);

    return access(path, F_OK) == 0;
}

/* In a home that has no stored versions, as another user's has none of these. */
static int check_tasks(const struct parcel *parcel, bool is_task, struct error *err)
{
    const char *folder = parcel->files;
    AUTO_STRINGS struct string_list targets = {0};
    struct settings elsewhere = *parcel->settings;

    if (!is_task && !has_entry(folder, "tasks") && (has_entry(folder, "worlds") || has_entry(folder, "apps")))
        return 0;
    elsewhere.home = parcel->path;
    string_list_add(&targets, folder);
    return task_source_save(&(struct source_options){.targets = &targets, .keeps_no_version = true},
                            &elsewhere, err);
}

/* The user knows the folder, and not its copy. */
static int blame_folder(const char *folder, const char *copy, struct error *err)
{
    AUTO_BUFFER struct buffer message = {0};
    const char *rest = err->message;

    for (const char *found; (found = strstr(rest, copy)); rest = found + strlen(copy))
        buffer_printf(&message, "%.*s%s", (int)(found - rest), rest, folder);
    buffer_append_string(&message, rest);
    return error_set(err, err->kind, "what would be pushed does not load by itself: %s", message.data);
}

static int write_tar(const char *folder, struct parcel *parcel, const struct string_list *patterns,
                     struct bundle_contents *contents, struct error *err)
{
    AUTO(ignore_rules_free) struct ignore_rules rules = {0};

    if (ignore_rules_add(&rules, IGNORE_FILE, USUALLY_LEFT_OUT, err) < 0)
        return -1;
    for (size_t i = 0; i < patterns->count; i++) {
        if (ignore_rules_add(&rules, IGNORE_FILE, patterns->items[i], err) < 0)
            return -1;
    }
    return bundle_archive_write(folder, &rules, parcel->settings, parcel->tar, contents, err);
}

int publish_pack(const char *folder, struct parcel *parcel, struct oci_bundle *artifact,
                 struct bundle_contents *contents, struct error *err)
{
    AUTO_STRINGS struct string_list patterns = {0};
    const char *name = path_last_name(folder);
    bool is_task = has_entry(folder, task_file_name(AT_FDCWD, folder));

    if (!has_entry(folder, ".") || !bundle_name_is_plain(name))
        return error_set(err, ERROR_INPUT, "%s must be a folder, with a name in UTF-8", folder);
    artifact->card = card_read(folder, parcel->settings, &patterns, err);
    if (!artifact->card)
        return -1;
    if (write_tar(folder, parcel, &patterns, contents, err) < 0 ||
        parcel_unpack(parcel, parcel->tar, name, err) < 0)
        return error_wrap(err, "%s", folder);
    if (check_tasks(parcel, is_task, err) < 0)
        return blame_folder(folder, parcel->files, err);
    artifact->task = is_task ? copy_string(name) : NULL;
    artifact->layer_digest = parcel_digest(parcel, err);
    artifact->layer_size = parcel->size;
    return artifact->layer_digest ? 0 : -1;
}

int publish_choose_tag(struct bundle_reference *reference, const json_t *card, struct error *err)
{
    const char *version = json_member_string(card, "version");

    if (reference->version)
        return 0;
    reference->version = copy_string(version ? version : LATEST);
    /* A semantic version may have a plus, and a tag may not. */
    for (char *plus; (plus = strchr(reference->version, '+'));)
        *plus = '_';

    AUTO_FREE char *text = bundle_reference_format(reference);
    AUTO_BUNDLE_REFERENCE struct bundle_reference parsed = {0};

    if (bundle_reference_parse(&parsed, text, err) < 0 || !parsed.version ||
        strcmp(parsed.version, reference->version) != 0)
        return error_set(err, ERROR_INPUT, "the version \"%s\" cannot be a tag; end the reference with :TAG",
                         version);
    return 0;
}

static int check_tag(struct registry *registry, const char *tag, const char *digest, struct error *err)
{
    AUTO_FREE char *current = oci_bundle_resolve(registry, tag, true, err);
    AUTO_OCI_BUNDLE struct oci_bundle there = {0};

    /* A registry may deny what does not exist. If it denies us, the push says so. */
    if (!current)
        return err->kind == ERROR_INPUT ? 0 : -1;
    if (strcmp(current, digest) == 0)
        return 0;
    if (strcmp(tag, LATEST) == 0 && oci_bundle_describe(registry, current, &there, err) == 0)
        return 0;
    if (strcmp(tag, LATEST) == 0 && err->kind != ERROR_INPUT)
        return -1;
    return error_set(err, ERROR_INPUT,
                     "the tag means %s, which differs; choose another version, or replace it with --force",
                     current);
}

int publish_send(const struct bundle_reference *reference, const struct oci_bundle *artifact,
                 const struct parcel *parcel, bool may_replace, struct error *err)
{
    AUTO_BUNDLE_REPOSITORY struct bundle_repository repository = {0};
    AUTO_FREE char *shown = bundle_reference_format(reference);

    if (bundle_repository_open(&repository, reference->place, false, parcel->settings, err) < 0 ||
        (!may_replace && check_tag(repository.registry, reference->version, artifact->digest, err) < 0) ||
        oci_bundle_push(repository.registry, artifact, parcel->tar, reference->version, err) < 0)
        return error_wrap(err, "%s", shown);
    return 0;
}
