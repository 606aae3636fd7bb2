#include "sandbox/remote/packing.h"

#include <archive.h>
#include <archive_entry.h>

#include "image/tar_writer.h"

static la_ssize_t keep_bytes(struct archive *writer, void *archive, const void *bytes, size_t size)
{
    (void)writer;
    buffer_append(archive, bytes, size);
    return (la_ssize_t)size;
}

static bool add_file(struct archive *writer, const struct packed_file *file)
{
    const struct stat status = {
        .st_mode = (file->content ? S_IFREG : S_IFDIR) | 0755, .st_size = (off_t)file->size, .st_nlink = 1};
    AUTO_TAR_ENTRY struct archive_entry *entry = tar_entry_describe(file->path, &status);

    return archive_write_header(writer, entry) == ARCHIVE_OK &&
           (!file->content || archive_write_data(writer, file->content, file->size) >= 0);
}

int pack_files(enum pack_format format, const struct packed_file *files, size_t count, struct buffer *archive,
               struct error *err)
{
    struct archive *writer = archive_write_new();
    bool is_whole = (format == PACK_AS_TAR ? archive_write_set_format_ustar(writer)
                                           : archive_write_set_format_cpio_newc(writer)) == ARCHIVE_OK &&
                    archive_write_open(writer, archive, NULL, keep_bytes, NULL) == ARCHIVE_OK;

    for (size_t i = 0; is_whole && i < count; i++)
        is_whole = add_file(writer, &files[i]);
    is_whole = is_whole && archive_write_close(writer) == ARCHIVE_OK;
    if (!is_whole)
        error_fill(err, ERROR_SYSTEM, "cannot pack the keeper: %s", archive_error_string(writer));
    archive_write_free(writer);
    return is_whole ? 0 : -1;
}
