#include "task/share/shelf.h"

#include <stdio.h>
#include <time.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/owned_folder.h"
#include "base/path.h"
#include "task/share/archive.h"
#include "task/share/card.h"

/* The number is the format's version. */
#define SHELF "%s/bundles/1"
#define PARCEL_PREFIX "parcel-"
/* A task takes what holds the nearest tasks/ above it for its bundle, so this name keeps it in its entry. */
#define FILES "tasks"
#define RECORD "record.json"
#define KEY_LENGTH 32
#define SECONDS_A_DAY 86400.0

struct piece {
    int fd;
    const char *bytes;
    size_t size;
};

static int make_parcel(void *argument, struct error *err)
{
    struct parcel *parcel = argument;
    AUTO_FREE char *shelf = format_string(SHELF, parcel->settings->home);

    if (settings_make_folders(parcel->settings, err) < 0 || make_folders(AT_FDCWD, shelf, 0700, err) < 0)
        return -1;
    owned_folder_sweep(shelf, PARCEL_PREFIX, remove_tree);
    parcel->lock = owned_folder_create(shelf, PARCEL_PREFIX, &parcel->path, err);
    if (parcel->lock < 0)
        return -1;
    parcel->tar = openat(parcel->lock, "tar", O_RDWR | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    if (parcel->tar < 0 || unlinkat(parcel->lock, "tar", 0) < 0)
        return error_errno(err, "cannot write in %s", parcel->path);
    return 0;
}

struct parcel *parcel_open(const struct settings *settings, struct error *err)
{
    AUTO_PARCEL struct parcel *parcel = allocate(sizeof *parcel);

    *parcel = (struct parcel){.settings = settings, .lock = -1, .tar = -1};
    return fiber_offload(make_parcel, parcel, err) < 0 ? NULL : take_pointer(&parcel);
}

static int discard_parcel(void *argument, struct error *err)
{
    struct parcel *parcel = argument;

    close_fd(&parcel->tar);
    return parcel->path ? remove_tree(AT_FDCWD, parcel->path, err) : 0;
}

void parcel_close(struct parcel **address)
{
    AUTO_FREE struct parcel *parcel = take_pointer(address);
    struct error ignored; /* The next parcel sweeps what is left. */

    if (!parcel)
        return;
    fiber_offload(discard_parcel, parcel, &ignored);
    close_fd(&parcel->tar);
    close_fd(&parcel->lock);
    free(parcel->path);
    free(parcel->files);
}

static int append_piece(void *argument, struct error *err)
{
    const struct piece *piece = argument;

    return write_all(piece->fd, piece->bytes, piece->size) < 0 ? error_errno(err, "cannot store the bundle")
                                                               : 0;
}

int parcel_receive(void *argument, const char *bytes, size_t size, struct error *err)
{
    struct parcel *parcel = argument;

    parcel->size += size;
    if (bundle_check_size(parcel->size, parcel->settings, err) < 0)
        return -1;
    return fiber_offload(append_piece, &(struct piece){parcel->tar, bytes, size}, err);
}

char *parcel_digest(struct parcel *parcel, struct error *err)
{
    char hash[HASH_SIZE];

    lseek(parcel->tar, 0, SEEK_SET);
    if (hash_fd(parcel->tar, hash, err) < 0)
        return NULL;
    parcel->size = (uint64_t)lseek(parcel->tar, 0, SEEK_END);
    return format_string("sha256:%s", hash);
}

int parcel_unpack(struct parcel *parcel, int input, const char *name, struct error *err)
{
    lseek(parcel->tar, 0, SEEK_SET);
    parcel->files = format_string("%s/entry/" FILES "/%s", parcel->path, name);
    return bundle_archive_read(input, parcel->files, parcel->settings, err);
}

char *shelf_part_for(const char *folder)
{
    AUTO_FREE char *path = format_string("/%s/", folder ? folder : "");
    const char *end = path + strlen(path) - 1;

    for (const char *found = path; (found = strstr(found, "/tasks/")); found++)
        end = found;
    return end > path ? copy_bytes(path + 1, (size_t)(end - path - 1)) : copy_string("");
}

/* Of what is kept for it, which a repository's other tasks may share. */
static char *stored_reference(const struct bundle_reference *reference)
{
    AUTO_FREE char *part = shelf_part_for(reference->folder);
    struct bundle_reference stored = *reference;

    stored.folder = *part ? part : NULL;
    return bundle_reference_format(&stored);
}

static char *path_for(const char *text, const char *suffix, const struct settings *settings)
{
    char hash[HASH_SIZE];

    hash_bytes(text, strlen(text), hash);
    return format_string(SHELF "/%.*s%s", settings->home, KEY_LENGTH, hash, suffix);
}

static char *entry_of(const struct bundle_reference *reference, const struct settings *settings)
{
    AUTO_FREE char *stored = stored_reference(reference);

    return path_for(stored, "", settings);
}

int shelf_add(struct parcel *parcel, const struct bundle_reference *reference, const json_t *card,
              struct error *err)
{
    AUTO_FREE char *stored = stored_reference(reference);
    AUTO_FREE char *entry = entry_of(reference, parcel->settings);
    AUTO_JSON json_t *record =
        json_pack("{s:s, s:s, s:s*, s:O}", "reference", stored, "name", path_last_name(parcel->files),
                  "version", reference->version, "card", card);
    AUTO_FREE char *text = json_to_string(record);

    if (write_file(parcel->lock, "entry/" RECORD, text, strlen(text), 0644, err) < 0)
        return -1;
    /* Or a crash could leave empty files under a name that vouches for them. */
    if (syncfs(parcel->lock) < 0 ||
        (renameat(parcel->lock, "entry", AT_FDCWD, entry) < 0 && errno != ENOTEMPTY && errno != EEXIST))
        return error_errno(err, "cannot make %s", entry);
    return 0;
}

static json_t *read_record(const char *entry)
{
    AUTO_FREE char *path = format_string("%s/" RECORD, entry);
    AUTO_JSON json_t *record = json_load_file(path, 0, NULL);

    if (!json_member_string(record, "reference") || !json_member_string(record, "name"))
        return NULL;
    return take_pointer(&record);
}

static char *folder_in(const char *entry, const json_t *record, const struct bundle_reference *reference)
{
    return format_string("%s/" FILES "/%s%s%s", entry, json_member_string(record, "name"),
                         reference->folder ? "/" : "", reference->folder ? reference->folder : "");
}

char *shelf_find(const struct bundle_reference *reference, const struct settings *settings)
{
    AUTO_FREE char *entry = entry_of(reference, settings);
    AUTO_JSON json_t *record = read_record(entry);

    if (!record)
        return NULL;
    /* This is the use that shelf_collect() goes by. */
    if (reference->origin == BUNDLE_FROM_UPLOAD)
        utimensat(AT_FDCWD, entry, NULL, 0);
    return folder_in(entry, record, reference);
}

json_t *shelf_describe(const struct bundle_reference *reference, const struct settings *settings)
{
    AUTO_FREE char *entry = entry_of(reference, settings);
    AUTO_JSON json_t *record = read_record(entry);

    if (!record)
        return NULL;

    AUTO_FREE char *folder = folder_in(entry, record, reference);
    AUTO_FREE char *text = bundle_reference_format(reference);
    json_t *card = card_clean(json_object_get(record, "card"));

    json_object_update_missing_new(
        card, json_pack("{s:o, s:s*, s:s, s:s, s:o}", "name", json_from_text(path_last_name(folder)),
                        "version", json_member_string(record, "version"), "reference", text, "origin",
                        reference->origin == BUNDLE_FROM_UPLOAD ? "uploaded" : "pulled", "folder",
                        json_from_text(folder)));
    return card;
}

static void list_references(const struct settings *settings, struct string_list *references)
{
    AUTO_FREE char *shelf = format_string(SHELF, settings->home);
    AUTO_STRINGS struct string_list names = {0};
    struct error ignored; /* Nothing has been pulled. */

    list_folder(AT_FDCWD, shelf, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *entry = format_string("%s/%s", shelf, names.items[i]);
        AUTO_JSON json_t *record = read_record(entry);

        if (record)
            string_list_add(references, json_member_string(record, "reference"));
    }
    string_list_sort(references);
}

void shelf_list(const struct settings *settings, json_t *list)
{
    AUTO_STRINGS struct string_list references = {0};
    struct error ignored;

    list_references(settings, &references);
    for (size_t i = 0; i < references.count; i++) {
        AUTO_BUNDLE_REFERENCE struct bundle_reference reference = {0};

        if (bundle_reference_parse(&reference, references.items[i], &ignored) == 0)
            json_array_append_new(list, shelf_describe(&reference, settings));
    }
}

/* It is moved aside first, so that no part of it stays under its name. */
static int remove_entry(const struct bundle_reference *reference, const struct settings *settings,
                        struct error *err)
{
    AUTO_FREE char *shelf = format_string(SHELF, settings->home);
    AUTO_FREE char *entry = entry_of(reference, settings);
    AUTO_FREE char *aside = NULL;
    AUTO_FD int lock = owned_folder_create(shelf, PARCEL_PREFIX, &aside, err);

    if (lock < 0)
        return -1;
    if (renameat(AT_FDCWD, entry, lock, "entry") < 0)
        return error_errno(err, "cannot remove %s", entry);
    return remove_tree(AT_FDCWD, aside, err);
}

int shelf_forget(const char *text, const struct settings *settings, uint64_t *count, struct error *err)
{
    AUTO_BUNDLE_REFERENCE struct bundle_reference reference = {0};

    if (bundle_reference_parse(&reference, text, err) < 0)
        return -1;
    if (!reference.pin)
        reference.pin = shelf_recall_pin(&reference, settings);

    AUTO_FREE char *folder = reference.pin ? shelf_find(&reference, settings) : NULL;

    if (!folder)
        return error_set(err, ERROR_INPUT, "%s is not in this home; `rollcage list` shows what is", text);
    ++*count;
    return remove_entry(&reference, settings, err);
}

uint64_t shelf_collect(const struct settings *settings)
{
    AUTO_STRINGS struct string_list references = {0};
    struct error ignored; /* What stays is tried again next time. */
    uint64_t removed = 0;

    list_references(settings, &references);
    for (size_t i = 0; i < references.count; i++) {
        AUTO_BUNDLE_REFERENCE struct bundle_reference reference = {0};
        AUTO_FREE char *entry = path_for(references.items[i], "", settings);
        struct stat status;

        if (bundle_reference_parse(&reference, references.items[i], &ignored) == 0 &&
            reference.origin == BUNDLE_FROM_UPLOAD && stat(entry, &status) == 0 &&
            difftime(time(NULL), status.st_mtime) >= settings->version_days * SECONDS_A_DAY)
            removed += remove_entry(&reference, settings, &ignored) == 0;
    }
    return removed;
}

/* A symbolic link, whose target is the pin. */
static char *note_of(const struct bundle_reference *reference, const struct settings *settings)
{
    const struct bundle_reference bare = {reference->origin, reference->place, reference->version, NULL,
                                          NULL};
    AUTO_FREE char *text = bundle_reference_format(&bare);

    return path_for(text, ".pin", settings);
}

int shelf_note_pin(const struct bundle_reference *reference, const struct settings *settings,
                   struct error *err)
{
    AUTO_FREE char *known = shelf_recall_pin(reference, settings);

    if (known && strcmp(known, reference->pin) == 0)
        return 0;

    AUTO_FREE char *shelf = format_string(SHELF, settings->home);
    AUTO_FREE char *note = note_of(reference, settings);
    AUTO_FREE char *aside = NULL;
    AUTO_FD int lock = owned_folder_create(shelf, PARCEL_PREFIX, &aside, err);

    if (lock < 0)
        return -1;
    if (symlinkat(reference->pin, lock, "note") < 0 || renameat(lock, "note", AT_FDCWD, note) < 0)
        return error_errno(err, "cannot write %s", note);
    return remove_tree(AT_FDCWD, aside, err);
}

char *shelf_recall_pin(const struct bundle_reference *reference, const struct settings *settings)
{
    AUTO_FREE char *note = note_of(reference, settings);
    char pin[sizeof "sha256:" + HASH_SIZE] = "";

    return readlink(note, pin, sizeof pin - 1) > 0 ? copy_string(pin) : NULL;
}
