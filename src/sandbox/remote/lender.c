#include "sandbox/remote/lender.h"

#include <limits.h>

#include "base/path.h"
#include "image/attributes.h"
#include "image/tar_writer.h"
#include "sandbox/remote/entry_record.h"
#include "sandbox/remote/merged.h"

#define LARGEST_QUESTION (64 * KIB)

static uint32_t lent_id(const struct identity *identity, unsigned id, unsigned base)
{
    return id - base < identity->count ? id - base : FOREIGN_ID;
}

static void put_entry(const struct merged_folder *folder, const char *name, struct buffer *answer)
{
    const struct identity *identity = folder->identity;
    char target[PATH_MAX] = "";
    struct error ignored;
    struct stat status;
    int dir = merged_find(folder, name, &status);

    if (dir < 0)
        return;

    AUTO_TAR_ENTRY struct archive_entry *entry = tar_entry_describe(name, &status);
    AUTO_FD int fd = merged_open_entry(folder, name);

    archive_entry_set_uid(entry, lent_id(identity, status.st_uid, identity->uid_base));
    archive_entry_set_gid(entry, lent_id(identity, status.st_gid, identity->gid_base));
    archive_entry_set_mtime(entry, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    if (S_ISLNK(status.st_mode) && readlinkat(dir, name, target, sizeof target - 1) > 0)
        archive_entry_copy_symlink(entry, target);
    if (fd >= 0)
        attributes_collect(fd, entry, &ignored);
    entry_record_put(answer, entry);
}

static int answer_list(struct merged_folder *folder, struct lane_message *question, struct buffer *answer)
{
    AUTO_STRINGS struct string_list names = {0};
    const char *path = message_take_string(question);

    if (!path || merged_open(folder, path) < 0)
        return -1;
    merged_names(folder, &names);
    for (size_t i = 0; i < names.count; i++)
        put_entry(folder, names.items[i], answer);
    return 0;
}

static int answer_read(struct merged_folder *folder, struct lane_message *question, struct buffer *answer)
{
    struct lend_range range;
    const char *path = message_take(question, &range, sizeof range) ? message_take_string(question) : NULL;

    if (!path || range.size > LARGEST_PIECE)
        return -1;

    const char *name = path_last_name(path);
    AUTO_FREE char *above = copy_bytes(path, (size_t)(name - path));
    AUTO_FD int file = merged_open(folder, above) < 0 ? -1 : merged_open_entry(folder, name);
    ssize_t size =
        file < 0 ? -1 : pread(file, buffer_reserve(answer, range.size), range.size, (off_t)range.offset);

    if (size < 0)
        return merged_check(folder, -1);
    buffer_resize(answer, (size_t)size);
    return 0;
}

int lender_serve(int lane, const struct image *image, const struct identity *identity)
{
    AUTO_MESSAGE struct lane_message question = {0};
    struct talk talk = {.socket = lane};
    struct error err;
    int outage = 0;

    while (message_receive(&talk, LARGEST_QUESTION, &question, &err) == 0) {
        AUTO_MERGED struct merged_folder folder = {image, identity, .outage = &outage};
        AUTO_BUFFER struct buffer answer = {0};
        struct error failure;

        errno = EINVAL;
        int result = (question.kind == LEND_LIST ? answer_list : answer_read)(&folder, &question, &answer);

        if (outage)
            break;
        if (result < 0)
            error_fill_errno(&failure, "cannot read the image");
        message_answer(&talk, result < 0 ? &failure : NULL, &answer, &err);
    }
    return outage;
}
