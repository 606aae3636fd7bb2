/* Routes for a sandbox's files. */
#include "api/native/native.h"

#include <string.h>
#include <sys/stat.h>

#include "sandbox/archive.h"
#include "sandbox/entries.h"
#include "sandbox/transfer.h"
#include "sandbox/watch.h"

#define FILES_PATH SANDBOX_PATH "/files"
#define PIECE_SIZE (256 * KIB)
#define TRANSFER_SECONDS (24 * 3600)
#define MOST_LISTED 100000
#define PERMISSIONS 07777

static struct file_access access_of(const struct call *call)
{
    return (struct file_access){lease_sandbox(call->lease), json_member_string(call->input, "user"),
                                deadline_in(TRANSFER_SECONDS)};
}

static const char *path_of(const struct call *call)
{
    return json_member_string(call->input, "path");
}

static int read_file_route(struct call *call, struct error *err)
{
    const struct file_access access = access_of(call);
    uint64_t offset = (uint64_t)json_member_number(call->input, "offset", 0);
    uint64_t length = (uint64_t)json_member_number(call->input, "length", FIELD_LARGEST);
    uint64_t size;
    AUTO_FILE_READER struct file_reader *reader =
        file_reader_open(&access, path_of(call), offset, length, &size, err);
    const char *bytes;

    if (!reader)
        return -1;
    size = size > offset ? size - offset : 0;
    if (http_begin(call->http, 200, BYTES_TYPE, (int64_t)(size < length ? size : length), err) < 0)
        return -1;
    for (ssize_t got; (got = file_reader_next(reader, &bytes, err)) != 0;) {
        if (got < 0 || http_write(call->http, bytes, (size_t)got, err) < 0)
            return -1;
    }
    return 0;
}

static int write_file_route(struct call *call, struct error *err)
{
    const struct file_access access = access_of(call);
    mode_t mode = (mode_t)json_member_number(call->input, "mode", 0);
    AUTO_FILE_WRITER struct file_writer *writer =
        file_writer_open(&access, path_of(call), mode ? S_IFREG | mode : 0);
    AUTO_FREE char *piece = reallocate(NULL, PIECE_SIZE, 1);

    for (ssize_t size; (size = http_read(call->http, piece, PIECE_SIZE, err)) != 0;) {
        if (size < 0 || file_writer_write(writer, piece, (size_t)size, err) < 0)
            return -1;
    }
    return file_writer_finish(writer, err);
}

static int remove_file(struct call *call, struct error *err)
{
    const struct file_access access = access_of(call);

    /* It would stand for the workdir, as an unset variable does in a script. */
    if (!*path_of(call))
        return error_set(err, ERROR_INPUT, "\"path\" is empty");
    return sandbox_remove(&access, path_of(call), err);
}

static int make_folder(struct call *call, struct error *err)
{
    const struct file_access access = access_of(call);

    return sandbox_make_folder(&access, path_of(call), (mode_t)json_member_number(call->input, "mode", 0755),
                               err);
}

static int move_file(struct call *call, struct error *err)
{
    const struct file_access access = access_of(call);

    return sandbox_rename(&access, path_of(call), json_member_string(call->input, "to"), err);
}

static json_t *describe_entry(const struct file_entry *entry)
{
    const char *type = S_ISREG(entry->mode)   ? "file"
                       : S_ISDIR(entry->mode) ? "folder"
                       : S_ISLNK(entry->mode) ? "link"
                                              : "other";

    return json_pack("{s:o,s:s,s:I,s:i,s:o,s:o,s:f,s:o*}", "path", json_from_text(entry->path), "type", type,
                     "size", (json_int_t)entry->size, "mode", (int)(entry->mode & PERMISSIONS), "owner",
                     json_from_text(entry->owner), "group", json_from_text(entry->group), "modified",
                     (double)entry->modified.tv_sec + (double)entry->modified.tv_nsec / SECOND, "target",
                     entry->target ? json_from_text(entry->target) : NULL);
}

static int describe_file(struct call *call, struct error *err)
{
    const struct file_access access = access_of(call);
    AUTO_ENTRY struct file_entry entry = {0};

    if (sandbox_describe(&access, path_of(call), 0, &entry, err) < 0) {
        /* Nothing lies beneath a file. */
        err->code = err->code == ENOTDIR ? ENOENT : err->code;
        return -1;
    }
    call->reply = describe_entry(&entry);
    return 0;
}

static int gather(void *items, const struct file_entry *entry, struct error *err)
{
    if (json_array_size(items) == MOST_LISTED)
        return error_set(err, ERROR_INPUT, "there are more than the limit of %d entries; list less",
                         MOST_LISTED);
    return json_array_append_new(items, describe_entry(entry));
}

static int list_files(struct call *call, struct error *err)
{
    const struct file_access access = access_of(call);
    json_t *items = json_array();

    call->reply = json_pack("{s:o}", "entries", items);
    return sandbox_list(&access, path_of(call), (unsigned)json_member_number(call->input, "depth", 1), 0,
                        gather, items, err);
}

static int send_tar(void *http, const void *bytes, size_t size, struct error *err)
{
    if (http_status(http) == 0 && http_begin(http, 200, TAR_TYPE, -1, err) < 0)
        return -1;
    return http_write(http, bytes, size, err);
}

static int pack_folder(struct call *call, struct error *err)
{
    const struct file_access access = access_of(call);

    return sandbox_pack(&access, path_of(call), send_tar, call->http, err);
}

static ssize_t receive_tar(void *http, void *bytes, size_t size, struct error *err)
{
    return http_read(http, bytes, size, err);
}

static int unpack_folder(struct call *call, struct error *err)
{
    const struct file_access access = access_of(call);

    return sandbox_unpack(&access, path_of(call), receive_tar, call->http, err);
}

static json_t *describe_change(const struct file_event *event)
{
    static const char *const names[] = {
        [CHANGE_CREATED] = "created", [CHANGE_WRITTEN] = "written", [CHANGE_REMOVED] = "removed",
        [CHANGE_RENAMED] = "renamed", [CHANGE_STATUS] = "status",   [CHANGE_OVERFLOW] = "overflow",
    };

    return json_pack("{s:s,s:o,s:b}", "event", names[event->change], "path",
                     json_from_text(event->name ? event->name : ""), "is_folder", event->is_folder);
}

static int watch_folder(struct call *call, struct error *err)
{
    const struct file_access access = access_of(call);
    AUTO_FILE_WATCH struct file_watch *watch =
        file_watch_open(&access, path_of(call), json_member_switch(call->input, "recursive", false), err);
    struct file_event event;

    if (!watch || begin_lines(call, json_pack("{s:s}", "event", "start"), err) < 0)
        return -1;
    for (int more; (more = file_watch_next(watch, deadline_in(HEARTBEAT_SECONDS), &event, err)) != 0;) {
        if (more > 0 ? send_line(call, describe_change(&event), err) < 0 : go_on_after(call, err) < 0)
            return -1;
    }
    return send_line(call, json_pack("{s:s}", "event", "end"), err);
}

static const struct field path_fields[] = {
    {"path", FIELD_TEXT, "Absolute, or from the sandbox's workdir.", .required = true},
    {"user", FIELD_TEXT, "Whose rights apply, and who owns what is made.", .required = false},
    {0},
};

static const struct field read_input[] = {
    {"offset", FIELD_INTEGER, NULL, .least = 0},
    {"length", FIELD_INTEGER, "The most bytes to send.", .least = 0},
    {.more = path_fields},
};

static const struct field mode_input[] = {
    {"mode", FIELD_INTEGER, "Permissions, as a decimal number.", .least = 1, .most = PERMISSIONS},
    {.more = path_fields},
};

static const struct field move_input[] = {{"to", FIELD_TEXT, NULL, .required = true}, {.more = path_fields}};

static const struct field list_input[] = {
    {"depth", FIELD_INTEGER, "1 by default. 0 has no bound.", .most = UINT16_MAX},
    {.more = path_fields},
};

static const struct field watch_input[] = {{"recursive", FIELD_SWITCH, NULL, .required = false},
                                           {.more = path_fields}};

static const struct field entry_fields[] = {
    {"path", FIELD_TEXT, "In a listing, from the listed folder.", .required = true},
    {"type", FIELD_TEXT, "`file`, `folder`, `link` or `other`.", .required = true,
     .choices = "file|folder|link|other"},
    {"size", FIELD_INTEGER, NULL, .required = true},
    {"mode", FIELD_INTEGER, NULL, .required = true},
    {"owner", FIELD_TEXT, NULL, .required = true},
    {"group", FIELD_TEXT, NULL, .required = true},
    {"modified", FIELD_NUMBER, "Seconds since the Unix epoch.", .required = true},
    {"target", FIELD_TEXT, "A link's.", .required = false},
    {0},
};

static const struct field list_output[] = {
    {"entries", FIELD_OBJECTS, "By name, with each folder before what it holds.", .required = true,
     .members = entry_fields},
    {0},
};

static const struct field change_fields[] = {
    {"event", FIELD_TEXT,
     "`start`; then `created`, `written`, `removed`, `renamed` (away), `status`, `overflow` or `heartbeat`; "
     "and last "
     "`end` or `error`.",
     .required = true},
    {"path", FIELD_TEXT, "From the watched folder.", .required = false},
    {"is_folder", FIELD_SWITCH, NULL, .required = false},
    {0},
};

const struct route file_routes[] = {
    {"GET", FILES_PATH, "read_file", "Reads a file.", ROUTE_HOLDS, .input = read_input,
     .reply_type = BYTES_TYPE, .run = read_file_route},
    {"PUT", FILES_PATH, "write_file", "Writes a file, and makes the folders above it.",
     ROUTE_HOLDS | ROUTE_RAW_BODY, .input = mode_input, .body_type = BYTES_TYPE, .run = write_file_route},
    {"DELETE", FILES_PATH, "remove_file", "Removes a file or a whole folder, if it is there.", ROUTE_HOLDS,
     .input = path_fields, .run = remove_file},
    {"GET", FILES_PATH "/status", "describe_file", "Describes a file, without following a last link.",
     ROUTE_HOLDS, .input = path_fields, .output = entry_fields, .run = describe_file},
    {"GET", FILES_PATH "/list", "list_files", "Lists a folder.", ROUTE_HOLDS, .input = list_input,
     .output = list_output, .run = list_files},
    {"POST", FILES_PATH "/folder", "make_folder", "Makes a folder, and those above it.", ROUTE_HOLDS,
     .input = mode_input, .run = make_folder},
    {"POST", FILES_PATH "/move", "move_file", "Renames a file or folder.", ROUTE_HOLDS, .input = move_input,
     .run = move_file},
    {"GET", FILES_PATH "/tar", "pack_folder", "Packs what a folder holds, or one file.", ROUTE_HOLDS,
     .input = path_fields, .reply_type = TAR_TYPE, .run = pack_folder},
    {"PUT", FILES_PATH "/tar", "unpack_folder", "Unpacks a tar, which may be compressed, into a folder.",
     ROUTE_HOLDS | ROUTE_RAW_BODY, .input = path_fields, .body_type = TAR_TYPE, .run = unpack_folder},
    {"GET", FILES_PATH "/watch", "watch_folder",
     "Reports changes in a folder, from `start` until it is removed.", ROUTE_HOLDS, .input = watch_input,
     .output = change_fields, .reply_type = LINES_TYPE, .run = watch_folder},
    {0},
};
