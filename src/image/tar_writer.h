/* Writes a tar, in one pass. All of it blocks, and stops with ERROR_CANCELLED as a tar_stream does. */
#pragma once

#include <sys/stat.h>

#include "image/tar_stream.h"

enum tar_style {
    TAR_FOR_IMAGES, /* Plain, with times in whole seconds. */
    TAR_EXACT,      /* Compressed with zstd, with times in nanoseconds. */
    TAR_REPEATABLE, /* Plain, in GNU's format, and without holes, which depend on the file system. */
};

struct tar_writer;

struct tar_writer *tar_writer_open(enum tar_style style, struct byte_sink sink, struct error *err);
/* `content` is a regular file, whose holes stay holes, or -1 for an entry that has none. */
int tar_writer_add(struct tar_writer *writer, struct archive_entry *entry, int content, struct error *err);
int tar_writer_finish(struct tar_writer *writer, struct error *err);

#define AUTO_TAR_WRITER AUTO(tar_writer_free)
void tar_writer_free(struct tar_writer **address);

#define AUTO_TAR_ENTRY AUTO(tar_entry_free)
void tar_entry_free(struct archive_entry **entry);
/* A new entry with the file's type, mode and size, and what the link resolver needs. */
struct archive_entry *tar_entry_describe(const char *path, const struct stat *status);
