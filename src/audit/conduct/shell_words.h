/* Splits a shell script roughly into simple commands. It expands nothing, and any text gives some result. */
#pragma once

#include "base/buffer.h"
#include "base/string_list.h"

struct simple_command {
    struct string_list words;   /* Without their quotes. */
    struct string_list written; /* The files that its output is redirected to. */
    struct buffer input;        /* Its here-documents. */
    bool is_piped;              /* It reads the output of the one before. */
};

struct simple_commands {
    struct simple_command *items;
    size_t count;
};

/* Fills a zeroed struct. */
void shell_split(struct simple_commands *script, const char *text);
void simple_commands_free(struct simple_commands *script);
