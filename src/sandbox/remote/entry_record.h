/* A file's name and properties as bytes: an entry_facts, the path and a link's target, then its attributes.
 */
#pragma once

#include <archive_entry.h>

#include "sandbox/remote/messages.h"

/* For an owner who does not exist in a sandbox, as those of the host's /usr do not. */
#define FOREIGN_ID UINT32_MAX

struct entry_facts {
    int64_t size;
    int64_t seconds;
    uint32_t nanoseconds;
    uint32_t mode;
    uint32_t uid;
    uint32_t gid;
    uint32_t is_hard_link;
    uint32_t attributes_size;
};

/* It points into the message that it was read from. */
struct entry_record {
    struct entry_facts facts;
    const char *path;
    const char *target; /* Or "". */
    const char *attributes;
};

struct entry_attribute {
    const char *name;
    const char *value;
    uint32_t size;
};

void entry_record_put(struct buffer *bytes, struct archive_entry *entry);
bool entry_record_take(struct lane_message *message, struct entry_record *record);
/* Gives each attribute in turn. `*position` starts at 0. */
bool entry_record_next_attribute(const struct entry_record *record, size_t *position,
                                 struct entry_attribute *attribute);
/* A new entry. */
struct archive_entry *entry_record_expand(const struct entry_record *record);
