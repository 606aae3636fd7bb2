#include "sandbox/remote/keeper/borrowed.h"

#include <sys/eventfd.h>

#define LARGEST_LISTING GIB

static void put_path(struct buffer *bytes, const struct borrowed_file *file)
{
    if (!file->parent)
        return;
    put_path(bytes, file->parent);
    buffer_printf(bytes, "/%s", file->record.path);
}

static int ask_about(struct borrowed_image *image, enum message_kind kind, const struct borrowed_file *file,
                     struct buffer *question, struct lane_message *answer)
{
    struct error err;
    eventfd_t token;

    put_path(question, file);
    message_put_string(question, "");
    eventfd_read(image->borrowing, &token);

    int result = message_ask(&image->lending, kind, question, LARGEST_LISTING, answer, &err);

    eventfd_write(image->borrowing, 1);
    return result == 0 ? 0 : err.code ? err.code : EIO;
}

int borrowed_list(struct borrowed_image *image, struct borrowed_file *folder)
{
    AUTO_BUFFER struct buffer question = {0};
    struct entry_record record;

    if (folder->is_listed)
        return 0;

    int code = ask_about(image, LEND_LIST, folder, &question, &folder->listing);

    while (code == 0 && entry_record_take(&folder->listing, &record)) {
        folder->children = grow_array(folder->children, folder->child_count, sizeof *folder->children);
        folder->children[folder->child_count++] =
            (struct borrowed_file){.parent = folder, .record = record, .number = ++image->numbered};
    }
    folder->is_listed = code == 0;
    return code;
}

int borrowed_read(struct borrowed_image *image, const struct borrowed_file *file, struct lend_range range,
                  struct buffer *bytes)
{
    AUTO_BUFFER struct buffer question = {0};
    AUTO_MESSAGE struct lane_message answer = {0};

    buffer_append(&question, &range, sizeof range);

    int code = ask_about(image, LEND_READ, file, &question, &answer);

    buffer_append(bytes, answer.bytes.data, answer.bytes.size);
    return code;
}

static int compare_name(const void *name, const void *file)
{
    return strcmp(name, ((const struct borrowed_file *)file)->record.path);
}

struct borrowed_file *borrowed_find(const struct borrowed_file *folder, const char *name)
{
    if (!folder->children)
        return NULL;
    return bsearch(name, folder->children, folder->child_count, sizeof *folder->children, compare_name);
}
