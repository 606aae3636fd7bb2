/* A small archive, made in memory, that takes the keeper to a computer. */
#pragma once

#include "base/buffer.h"

/* It belongs to root, and anyone may read and run it. */
struct packed_file {
    const char *path;
    const char *content; /* NULL for a folder. */
    size_t size;
};

enum pack_format {
    PACK_AS_TAR,
    PACK_AS_INITRAMFS,
};

/* Appends to `archive`. Blocks. */
int pack_files(enum pack_format format, const struct packed_file *files, size_t count, struct buffer *archive,
               struct error *err);
