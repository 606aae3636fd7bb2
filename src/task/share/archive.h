/* A bundle's files as a tar. Both ways keep to the limits, refuse links that lead out, and block. */
#pragma once

#include "base/settings.h"
#include "task/ignore.h"

/* A zeroed struct is empty. */
struct bundle_contents {
    struct string_list files;    /* And links. */
    struct string_list left_out; /* Without what lies beneath them. */
};

void bundle_contents_free(struct bundle_contents *contents);

/*
 * Writes the folder to `output`. The bytes depend only on names, contents and which files their owner may
 * execute. It leaves out what the rules name, and Rollcage's own home and scratch.
 */
int bundle_archive_write(const char *folder, const struct ignore_rules *rules,
                         const struct settings *settings, int output, struct bundle_contents *contents,
                         struct error *err);
/* Reads an untrusted tar into `folder`, which it makes. What is wrong with the tar is ERROR_INPUT. */
int bundle_archive_read(int input, const char *folder, const struct settings *settings, struct error *err);
/* Fails, naming the setting, if a bundle cannot have so many bytes. */
int bundle_check_size(uint64_t size, const struct settings *settings, struct error *err);
