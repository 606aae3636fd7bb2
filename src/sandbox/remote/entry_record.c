#include "sandbox/remote/entry_record.h"

#include <archive.h>

#include "base/clock.h"

/* Each is a name, a uint32_t and that many bytes. */
static void put_attributes(struct buffer *bytes, struct archive_entry *entry)
{
    const char *name;
    const void *value;
    size_t size;

    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
        message_put_string(bytes, name);
        buffer_append(bytes, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
        buffer_append(bytes, value, size);
    }
}

void entry_record_put(struct buffer *bytes, struct archive_entry *entry)
{
    AUTO_BUFFER struct buffer attributes = {0};
    const char *hard_link = archive_entry_hardlink(entry);
    const char *target = hard_link ? hard_link : archive_entry_symlink(entry);

    put_attributes(&attributes, entry);

    const struct entry_facts facts = {
        .size = archive_entry_size(entry),
        .seconds = archive_entry_mtime(entry),
        .nanoseconds = (uint32_t)archive_entry_mtime_nsec(entry),
        .mode = archive_entry_mode(entry),
        .uid = (uint32_t)archive_entry_uid(entry),
        .gid = (uint32_t)archive_entry_gid(entry),
        .is_hard_link = hard_link != NULL,
        .attributes_size = (uint32_t)attributes.size,
    };

    buffer_append(bytes, &facts, sizeof facts);
    message_put_string(bytes, archive_entry_pathname(entry));
    message_put_string(bytes, target ? target : "");
    buffer_append(bytes, attributes.data, attributes.size);
}

bool entry_record_take(struct lane_message *message, struct entry_record *record)
{
    if (!message_take(message, &record->facts, sizeof record->facts))
        return false;
    record->path = message_take_string(message);
    record->target = message_take_string(message);
    record->attributes = message_take_bytes(message, record->facts.attributes_size);
    return record->path && record->target && record->attributes && record->facts.size >= 0 &&
           record->facts.nanoseconds < SECOND;
}

bool entry_record_next_attribute(const struct entry_record *record, size_t *position,
                                 struct entry_attribute *attribute)
{
    const char *name = record->attributes + *position;
    size_t left = record->facts.attributes_size - *position;
    size_t head = strnlen(name, left) + 1 + sizeof attribute->size;

    if (head > left)
        return false;
    memcpy(&attribute->size, name + head - sizeof attribute->size, sizeof attribute->size);
    if (attribute->size > left - head)
        return false;
    attribute->name = name;
    attribute->value = name + head;
    *position += head + attribute->size;
    return true;
}

struct archive_entry *entry_record_expand(const struct entry_record *record)
{
    const struct entry_facts *facts = &record->facts;
    struct archive_entry *entry = archive_entry_new();
    struct entry_attribute attribute;

    archive_entry_copy_pathname(entry, record->path);
    archive_entry_set_mode(entry, facts->mode);
    archive_entry_set_size(entry, facts->size);
    archive_entry_set_mtime(entry, facts->seconds, facts->nanoseconds);
    archive_entry_set_uid(entry, facts->uid);
    archive_entry_set_gid(entry, facts->gid);
    if (facts->is_hard_link)
        archive_entry_copy_hardlink(entry, record->target);
    else if (archive_entry_filetype(entry) == AE_IFLNK)
        archive_entry_copy_symlink(entry, record->target);
    for (size_t position = 0; entry_record_next_attribute(record, &position, &attribute);)
        archive_entry_xattr_add_entry(entry, attribute.name, attribute.value, attribute.size);
    return entry;
}
