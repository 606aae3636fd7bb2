/* A package that is only unpacked has no modules.dep, so each module's own list of needs is read. */
#include "sandbox/vm/vm.h"

#include <archive.h>

#include "base/file.h"
#include "sandbox/remote/packing.h"

#define MOST_MODULES 64
#define DEEPEST 16
#define READ_SIZE (64 * KIB)
#define NEEDS_LABEL "\0depends="

/* One that is not found is taken to be built in. */
static const char *const wanted_modules[] = {
    "virtio_mmio", "virtio_blk", "virtio_console", "crc32c_generic", "ext4",
    "fuse",        "overlay",    "unix",           "ipv6",
};

struct gathering {
    struct string_list paths; /* NAME=PATH, of every module. */
    struct string_list seen;
    struct string_list places; /* In the archive. */
    struct buffer contents[MOST_MODULES];
};

static char *module_name(const char *text, size_t length)
{
    char *name = copy_bytes(text, length);

    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    return name;
}

static void index_modules(const char *path, int depth, struct string_list *paths)
{
    AUTO_DIR DIR *folder = open_folder(AT_FDCWD, path);

    for (const struct dirent *entry; folder && (entry = next_entry(folder));) {
        AUTO_FREE char *inner = format_string("%s/%s", path, entry->d_name);
        const char *suffix = strstr(entry->d_name, ".ko");
        AUTO_FREE char *name = suffix ? module_name(entry->d_name, (size_t)(suffix - entry->d_name)) : NULL;

        if (entry->d_type == DT_DIR && depth < DEEPEST)
            index_modules(inner, depth + 1, paths);
        else if (name)
            string_list_addf(paths, "%s=%s", name, inner);
    }
}

static int read_module(const char *path, struct buffer *content, struct error *err)
{
    struct archive *reader = archive_read_new();
    struct archive_entry *entry;
    la_ssize_t size = -1;

    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_filter_gzip(reader);
    archive_read_support_format_raw(reader);
    if (archive_read_open_filename(reader, path, READ_SIZE) == ARCHIVE_OK &&
        archive_read_next_header(reader, &entry) == ARCHIVE_OK) {
        while ((size = archive_read_data(reader, buffer_reserve(content, READ_SIZE), READ_SIZE)) > 0)
            buffer_resize(content, content->size + (size_t)size);
    }
    if (size < 0)
        error_fill(err, ERROR_INPUT, "cannot read the module %s: %s", path, archive_error_string(reader));
    archive_read_free(reader);
    return size < 0 ? -1 : 0;
}

static int add_module(struct gathering *job, const char *name, struct error *err)
{
    const char *path = environment_get(&job->paths, name);
    AUTO_BUFFER struct buffer content = {0};

    if (!path || string_list_has(&job->seen, name))
        return 0;
    string_list_add(&job->seen, name);
    if (job->seen.count > MOST_MODULES)
        return error_set(err, ERROR_INPUT, "the kernel needs more than %d modules", MOST_MODULES);
    if (read_module(path, &content, err) < 0)
        return -1;

    const char *label = memmem(buffer_string(&content), content.size, NEEDS_LABEL, sizeof NEEDS_LABEL - 1);
    AUTO_FREE char *needs = label ? copy_string(label + sizeof NEEDS_LABEL - 1) : NULL;

    for (char *rest = needs, *word; (word = strsep(&rest, ","));) {
        AUTO_FREE char *needed = module_name(word, strlen(word));

        if (add_module(job, needed, err) < 0)
            return -1;
    }
    job->contents[job->places.count] = content;
    content = (struct buffer){0};
    string_list_addf(&job->places, KEEPER_MODULES "/%02zu-%s", job->places.count, name);
    return 0;
}

static void end_gathering(struct gathering *job)
{
    for (size_t i = 0; i < job->places.count; i++)
        buffer_free(&job->contents[i]);
    string_list_free(&job->paths);
    string_list_free(&job->seen);
    string_list_free(&job->places);
}

int initramfs_pack(const char *modules, struct buffer *archive, struct error *err)
{
    AUTO(end_gathering) struct gathering job = {0};
    struct packed_file files[2 + MOST_MODULES] = {{"init", keeper_program_start, KEEPER_PROGRAM_SIZE},
                                                  {.path = KEEPER_MODULES}};
    AUTO_FREE char *top = modules ? realpath(modules, NULL) : NULL;
    size_t count = 2;

    if (modules && !top)
        return error_set(err, ERROR_INPUT, "providers.vm.modules: cannot read %s: %s", modules,
                         strerror(errno));
    if (top)
        index_modules(top, 0, &job.paths);
    for (size_t i = 0; i < COUNT_OF(wanted_modules); i++) {
        if (add_module(&job, wanted_modules[i], err) < 0)
            return -1;
    }
    for (size_t i = 0; i < job.places.count; i++)
        files[count++] =
            (struct packed_file){job.places.items[i], job.contents[i].data, job.contents[i].size};
    return pack_files(PACK_AS_INITRAMFS, files, count, archive, err);
}
