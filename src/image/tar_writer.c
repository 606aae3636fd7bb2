#include "image/tar_writer.h"

#include "base/fiber.h"

#define BLOCK_SIZE (128 * KIB)
#define STAT_BLOCK_SIZE 512

struct tar_writer {
    struct archive *archive;
    struct byte_sink sink;
    bool keeps_holes;
    bool sink_failed;
    struct error sink_error;
    char *block;
};

static la_ssize_t write_to_sink(struct archive *archive, void *argument, const void *bytes, size_t size)
{
    struct tar_writer *writer = argument;

    (void)archive;
    if (!writer->sink_failed && fiber_offload_cancelled())
        writer->sink_failed = error_set(&writer->sink_error, ERROR_CANCELLED, "cancelled") < 0;
    if (!writer->sink_failed)
        writer->sink_failed = writer->sink.write(writer->sink.argument, bytes, size, &writer->sink_error) < 0;
    return writer->sink_failed ? -1 : (la_ssize_t)size;
}

static int fail(struct tar_writer *writer, struct error *err)
{
    const char *detail = archive_error_string(writer->archive);

    if (!writer->sink_failed)
        return error_set(err, ERROR_INPUT, "cannot be put in a tar (%s)", detail ? detail : "no detail");
    *err = writer->sink_error;
    return -1;
}

static int choose_pax_style(struct archive *archive, enum tar_style style)
{
    if (style == TAR_FOR_IMAGES)
        return archive_write_set_format_pax_restricted(archive);
    if (archive_write_set_format_pax(archive) != ARCHIVE_OK ||
        archive_write_add_filter_zstd(archive) != ARCHIVE_OK)
        return ARCHIVE_FATAL;
    return archive_write_set_options(archive, "zstd:compression-level=1");
}

static int choose_style(struct archive *archive, enum tar_style style)
{
    if (style == TAR_REPEATABLE)
        return archive_write_set_format_gnutar(archive);
    if (choose_pax_style(archive, style) != ARCHIVE_OK)
        return ARCHIVE_FATAL;
    /* Names are bytes, and attributes are spelled as Docker reads them. */
    return archive_write_set_options(archive, "hdrcharset=BINARY,xattrheader=SCHILY");
}

struct tar_writer *tar_writer_open(enum tar_style style, struct byte_sink sink, struct error *err)
{
    AUTO_TAR_WRITER struct tar_writer *writer = allocate(sizeof *writer);

    writer->archive = archive_write_new();
    writer->sink = sink;
    writer->keeps_holes = style != TAR_REPEATABLE;
    writer->block = reallocate(NULL, BLOCK_SIZE, 1);
    archive_write_set_bytes_per_block(writer->archive, BLOCK_SIZE);
    archive_write_set_bytes_in_last_block(writer->archive, 1);
    if (choose_style(writer->archive, style) != ARCHIVE_OK ||
        archive_write_open(writer->archive, writer, NULL, write_to_sink, NULL) != ARCHIVE_OK) {
        fail(writer, err);
        return NULL;
    }
    return take_pointer(&writer);
}

static void note_holes(struct archive_entry *entry, int fd)
{
    struct stat status;
    off_t end = 0;

    if (fstat(fd, &status) < 0 || status.st_blocks * STAT_BLOCK_SIZE >= status.st_size)
        return;
    for (off_t start; (start = lseek(fd, end, SEEK_DATA)) >= 0;) {
        end = lseek(fd, start, SEEK_HOLE);
        if (end <= start)
            break;
        archive_entry_sparse_add_entry(entry, start, end - start);
    }
    if (errno != ENXIO)
        archive_entry_sparse_clear(entry);
    else if (end < status.st_size)
        archive_entry_sparse_add_entry(entry, status.st_size, 0);
}

/* Hands over the bytes from `*position` to `end`. With no descriptor they are a hole, which is skipped. */
static int write_range(struct tar_writer *writer, int fd, off_t *position, off_t end, struct error *err)
{
    while (*position < end) {
        size_t wanted = end - *position < (off_t)BLOCK_SIZE ? (size_t)(end - *position) : BLOCK_SIZE;
        ssize_t size = fd < 0 ? (ssize_t)wanted : pread(fd, writer->block, wanted, *position);

        if (size < 0)
            return error_errno(err, "cannot read");
        if (size == 0)
            return error_set(err, ERROR_INPUT, "it shrank while it was being read");
        if (archive_write_data(writer->archive, writer->block, (size_t)size) < 0)
            return fail(writer, err);
        *position += size;
    }
    return 0;
}

int tar_writer_add(struct tar_writer *writer, struct archive_entry *entry, int content, struct error *err)
{
    off_t position = 0;
    la_int64_t start;
    la_int64_t length;

    if (content >= 0 && writer->keeps_holes)
        note_holes(entry, content);
    if (archive_write_header(writer->archive, entry) < ARCHIVE_WARN)
        return fail(writer, err);
    if (content < 0)
        return 0;
    if (archive_entry_sparse_reset(entry) == 0)
        return write_range(writer, content, &position, archive_entry_size(entry), err);
    while (archive_entry_sparse_next(entry, &start, &length) == ARCHIVE_OK && length > 0) {
        if (write_range(writer, -1, &position, start, err) < 0 ||
            write_range(writer, content, &position, start + length, err) < 0)
            return -1;
    }
    return write_range(writer, -1, &position, archive_entry_size(entry), err);
}

int tar_writer_finish(struct tar_writer *writer, struct error *err)
{
    return archive_write_close(writer->archive) != ARCHIVE_OK ? fail(writer, err) : 0;
}

void tar_writer_free(struct tar_writer **address)
{
    AUTO_FREE struct tar_writer *writer = take_pointer(address);

    if (!writer)
        return;
    /* Or freeing it would pad out the entry that failed, however large. */
    writer->sink_failed = true;
    archive_write_free(writer->archive);
    free(writer->block);
}

void tar_entry_free(struct archive_entry **entry)
{
    archive_entry_free(*entry);
}

struct archive_entry *tar_entry_describe(const char *path, const struct stat *status)
{
    struct archive_entry *entry = archive_entry_new();

    archive_entry_copy_pathname(entry, path);
    archive_entry_set_mode(entry, status->st_mode);
    archive_entry_set_size(entry, S_ISREG(status->st_mode) ? status->st_size : 0);
    archive_entry_set_dev(entry, status->st_dev);
    archive_entry_set_ino64(entry, (la_int64_t)status->st_ino);
    archive_entry_set_nlink(entry, (unsigned)status->st_nlink);
    return entry;
}
