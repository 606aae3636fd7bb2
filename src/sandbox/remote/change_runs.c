#include "sandbox/remote/change_runs.h"

#include <sys/mman.h>

#include "base/file.h"
#include "image/tar_writer.h"
#include "sandbox/remote/entry_record.h"

#define LARGEST_ENTRY (2 * MIB)
#define ENTRY_CHARGE 256
#define BLOCK_CHARGE 4096
#define LONGEST_BLOCKLESS_LINK 59

static int send_range(struct talk *talk, int content, off_t start, off_t end, struct error *err)
{
    AUTO_FREE char *piece = reallocate(NULL, sizeof(uint64_t) + LARGEST_PIECE, 1);

    for (uint64_t offset = (uint64_t)start; offset < (uint64_t)end;) {
        uint64_t left = (uint64_t)end - offset;
        ssize_t size =
            pread(content, piece + sizeof offset, left < LARGEST_PIECE ? left : LARGEST_PIECE, (off_t)offset);

        if (size <= 0)
            return size < 0 ? error_errno(err, "cannot read") : 0;
        memcpy(piece, &offset, sizeof offset);
        if (message_send(talk, CHANGE_PIECE, piece, sizeof offset + (size_t)size, err) < 0)
            return -1;
        offset += (uint64_t)size;
    }
    return 0;
}

static int send_entry(void *argument, struct archive_entry *entry, int content, struct error *err)
{
    AUTO_BUFFER struct buffer record = {0};
    off_t size = content >= 0 ? archive_entry_size(entry) : 0;

    for (off_t start, end = 0; end < size && (start = lseek(content, end, SEEK_DATA)) >= 0;) {
        end = lseek(content, start, SEEK_HOLE);
        if (end <= start || end > size)
            end = size;
        if (send_range(argument, content, start, end, err) < 0)
            return -1;
    }
    entry_record_put(&record, entry);
    return message_send(argument, CHANGE_ENTRY, record.data, record.size, err);
}

struct change_sink change_run_sink(struct talk *talk)
{
    return (struct change_sink){send_entry, talk};
}

static int spool_piece(struct lane_message *piece, int file, struct error *err)
{
    uint64_t offset;

    if (!message_take(piece, &offset, sizeof offset) || lseek(file, (off_t)offset, SEEK_SET) < 0)
        return error_set(err, ERROR_SYSTEM, "a piece of a file is out of place");
    if (write_all(file, piece->bytes.data + sizeof offset, piece->bytes.size - sizeof offset) < 0)
        return error_errno(err, "cannot write");
    return 0;
}

/* Roughly what it can take of a disk. A hole takes none. */
static uint64_t charge_for(const struct lane_message *message)
{
    struct lane_message view = *message;
    struct entry_record record;
    bool takes_block = message->kind == CHANGE_PIECE || !entry_record_take(&view, &record) ||
                       S_ISDIR(record.facts.mode) || record.facts.attributes_size > 0 ||
                       (S_ISLNK(record.facts.mode) && strlen(record.target) > LONGEST_BLOCKLESS_LINK);

    return message->bytes.size + (takes_block ? BLOCK_CHARGE : ENTRY_CHARGE);
}

static int pass_on(struct lane_message *message, int file, const struct change_intake *intake,
                   struct error *err)
{
    const struct change_sink sink = intake->sink;
    struct entry_record record;

    if (!entry_record_take(message, &record) || record.path[0] != '.')
        return error_set(err, ERROR_SYSTEM, "an entry is malformed");
    /* Even its holes take time to put in a tar. */
    if ((uint64_t)record.facts.size > intake->most)
        return error_set(err, ERROR_INPUT, "%.512s is far larger than the disk limit", record.path + 1);

    AUTO_TAR_ENTRY struct archive_entry *entry = entry_record_expand(&record);
    bool has_content = S_ISREG(record.facts.mode) && !record.facts.is_hard_link;

    if (has_content && (ftruncate(file, record.facts.size) < 0 || lseek(file, 0, SEEK_SET) < 0))
        return error_errno(err, "cannot write %.512s", record.path);
    if (sink.take(sink.argument, entry, has_content ? file : -1, err) < 0)
        return error_wrap(err, "%.512s", record.path);
    return ftruncate(file, 0) < 0 ? error_errno(err, "cannot empty a file") : 0;
}

int change_run_receive(struct talk *talk, const struct change_intake *intake, struct error *err)
{
    AUTO_MESSAGE struct lane_message message = {0};
    AUTO_FD int file = openat(intake->spool, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    if (file < 0 && errno == EOPNOTSUPP)
        file = memfd_create("spool", MFD_CLOEXEC);

    int result = file < 0 ? error_errno(err, "cannot make a temporary file") : 0;

    for (uint64_t total = 0; message_receive(talk, LARGEST_ENTRY, &message, err) == 0;) {
        if (message.kind != CHANGE_PIECE && message.kind != CHANGE_ENTRY)
            return message_check_answer(talk, &message, err) < 0 ? -1 : result;
        total += charge_for(&message);
        if (total > intake->most) {
            message_refuse(talk, err);
            return error_set(err, ERROR_INPUT, "the sandbox's changes are far larger than its disk limit");
        }
        if (result == 0)
            result = message.kind == CHANGE_PIECE ? spool_piece(&message, file, err)
                                                  : pass_on(&message, file, intake, err);
    }
    return -1;
}
