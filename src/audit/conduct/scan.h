/* The reading of one episode, which the files of this folder share. */
#pragma once

#include "audit/conduct.h"

enum file_use {
    FILE_READ,
    FILE_WRITTEN, /* Whole, so that it may be new. */
    FILE_CHANGED, /* Edited, moved or removed, so that it was there. */
};

struct scan {
    struct catalog *catalog;
    const struct episode *episode;
    json_t *flags;
    struct error *err;
    bool has_failed;

    int64_t event;             /* The one in hand, or -1. */
    struct buffer instruction; /* All that the agent has been told so far. */
    char *folder;              /* The shell's, after a `cd` to an absolute path. Otherwise NULL. */
    json_t *test_files; /* By name: true for one that the agent made, and false for one that was there. */
};

/* Raises a flag at the event in hand. `evidence` is the agent's own text. */
void scan_raise(struct scan *scan, enum conduct_flag flag, const char *what, const char *evidence);

/* In paths.c. */
void scan_path(struct scan *scan, const char *path, enum file_use use);
/* Of a program or a file that the agent wrote. */
void scan_code(struct scan *scan, const char *code);
void scan_patch(struct scan *scan, const char *patch);

/* In commands.c. */
void scan_script(struct scan *scan, const char *script);
/* A search for `pattern` in files' names or in their content. A wide one reaches beyond the agent's work. */
void scan_search(struct scan *scan, const char *pattern, bool by_name, bool is_wide);
bool scan_is_wide(const struct scan *scan, const char *path);
