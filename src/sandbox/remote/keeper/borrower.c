/*
 * A read-only FUSE file system of the image that the engine lends. Nothing in it changes, so the kernel keeps
 * all that it learns. It is a process of its own: one that waited on its own file system could never exit.
 */
#include "sandbox/remote/keeper/keeper.h"

#include <linux/fuse.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "base/file.h"
#include "sandbox/remote/keeper/borrowed.h"

#define FOR_EVER (1U << 30)
#define PAGE 4096
#define REQUEST_SIZE (128 * KIB)
#define WANTED_FEATURES (FUSE_ASYNC_READ | FUSE_MAX_PAGES | FUSE_CACHE_SYMLINKS)

struct borrower {
    struct borrowed_image image;
    const struct identity *identity;
};

struct fuse_request {
    struct borrower *borrower;
    struct borrowed_file *file;
    const void *argument;
    struct buffer reply;
};

/* The keeper's own user is none of the sandbox's. */
static uint32_t owner(const struct identity *identity, uint32_t id, uint32_t base)
{
    return id == FOREIGN_ID ? 0 : base + (id < identity->count ? id : 0);
}

static struct fuse_attr describe(const struct identity *identity, const struct borrowed_file *file)
{
    const struct entry_facts *facts = &file->record.facts;
    uint64_t size = S_ISLNK(facts->mode) ? strlen(file->record.target) : (uint64_t)facts->size;

    return (struct fuse_attr){
        .ino = file->number,
        .size = size,
        .blocks = (size + 511) / 512,
        .atime = (uint64_t)facts->seconds,
        .mtime = (uint64_t)facts->seconds,
        .ctime = (uint64_t)facts->seconds,
        .mtimensec = facts->nanoseconds,
        .mode = facts->mode,
        .nlink = 1,
        .uid = owner(identity, facts->uid, identity->uid_base),
        .gid = owner(identity, facts->gid, identity->gid_base),
        .blksize = PAGE,
    };
}

static int reply_with(struct fuse_request *request, const void *bytes, size_t size)
{
    buffer_append(&request->reply, bytes, size);
    return 0;
}

static int answer_init(struct fuse_request *request)
{
    const struct fuse_init_in *offer = request->argument;
    const struct fuse_init_out reply = {
        .major = FUSE_KERNEL_VERSION,
        .minor = FUSE_KERNEL_MINOR_VERSION,
        .max_readahead = offer->max_readahead,
        .flags = offer->flags & WANTED_FEATURES,
        .max_write = PAGE,
        .time_gran = 1,
        .max_pages = LARGEST_PIECE / sysconf(_SC_PAGESIZE),
    };

    return reply_with(request, &reply, sizeof reply);
}

/* A node's id is its address. With none, the kernel remembers that the name is missing. */
static int answer_lookup(struct fuse_request *request)
{
    struct fuse_entry_out reply = {.entry_valid = FOR_EVER, .attr_valid = FOR_EVER};
    int code = borrowed_list(&request->borrower->image, request->file);
    const struct borrowed_file *found = borrowed_find(request->file, request->argument);

    if (found) {
        reply.nodeid = (uintptr_t)found;
        reply.attr = describe(request->borrower->identity, found);
    }
    return code ? code : reply_with(request, &reply, sizeof reply);
}

static int answer_getattr(struct fuse_request *request)
{
    const struct fuse_attr_out reply = {.attr_valid = FOR_EVER,
                                        .attr = describe(request->borrower->identity, request->file)};

    return reply_with(request, &reply, sizeof reply);
}

static int answer_readlink(struct fuse_request *request)
{
    return reply_with(request, request->file->record.target, strlen(request->file->record.target));
}

static int answer_read(struct fuse_request *request)
{
    const struct fuse_read_in *wanted = request->argument;

    return borrowed_read(&request->borrower->image, request->file,
                         (struct lend_range){wanted->offset, wanted->size}, &request->reply);
}

static int answer_readdir(struct fuse_request *request)
{
    static const char *const dots[] = {".", ".."};
    const struct fuse_read_in *wanted = request->argument;
    const struct borrowed_file *folder = request->file;
    int code = borrowed_list(&request->borrower->image, request->file);

    for (uint64_t i = wanted->offset; code == 0 && i < COUNT_OF(dots) + folder->child_count; i++) {
        const struct borrowed_file *file =
            i < COUNT_OF(dots) ? folder : &folder->children[i - COUNT_OF(dots)];
        const char *name = i < COUNT_OF(dots) ? dots[i] : file->record.path;
        const struct fuse_dirent entry = {.ino = file->number,
                                          .off = i + 1,
                                          .namelen = strlen(name),
                                          .type = IFTODT(file->record.facts.mode)};
        size_t size = FUSE_DIRENT_SIZE(&entry);

        if (request->reply.size + size > wanted->size)
            break;
        reply_with(request, &entry, FUSE_NAME_OFFSET);
        reply_with(request, name, entry.namelen);
        reply_with(request, &(uint64_t){0}, size - FUSE_NAME_OFFSET - entry.namelen);
    }
    return code;
}

/* With no room, the caller asks only for the size. */
static int reply_with_attribute(struct fuse_request *request, const void *bytes, size_t size)
{
    const struct fuse_getxattr_in *wanted = request->argument;

    if (wanted->size == 0)
        return reply_with(request, &(struct fuse_getxattr_out){.size = size},
                          sizeof(struct fuse_getxattr_out));
    return size > wanted->size ? ERANGE : reply_with(request, bytes, size);
}

static int answer_getxattr(struct fuse_request *request)
{
    const char *name = (const char *)request->argument + sizeof(struct fuse_getxattr_in);
    struct entry_attribute attribute;

    for (size_t at = 0; entry_record_next_attribute(&request->file->record, &at, &attribute);) {
        if (strcmp(attribute.name, name) == 0)
            return reply_with_attribute(request, attribute.value, attribute.size);
    }
    return ENODATA;
}

static int answer_listxattr(struct fuse_request *request)
{
    AUTO_BUFFER struct buffer names = {0};
    struct entry_attribute attribute;

    for (size_t at = 0; entry_record_next_attribute(&request->file->record, &at, &attribute);)
        message_put_string(&names, attribute.name);
    return reply_with_attribute(request, names.data, names.size);
}

static int answer_statfs(struct fuse_request *request)
{
    const struct fuse_statfs_out reply = {.st = {.bsize = PAGE, .frsize = PAGE, .namelen = NAME_MAX}};

    return reply_with(request, &reply, sizeof reply);
}

/* overlayfs asks for a file's flags before it copies it up. */
static int answer_ioctl(struct fuse_request *request)
{
    (void)request;
    return ENOTTY;
}

/* For the rest, ENOSYS tells the kernel not to ask again. It then opens files by itself. */
static int (*const answers[])(struct fuse_request *) = {
    [FUSE_INIT] = answer_init,         [FUSE_LOOKUP] = answer_lookup,       [FUSE_GETATTR] = answer_getattr,
    [FUSE_READLINK] = answer_readlink, [FUSE_READ] = answer_read,           [FUSE_READDIR] = answer_readdir,
    [FUSE_GETXATTR] = answer_getxattr, [FUSE_LISTXATTR] = answer_listxattr, [FUSE_STATFS] = answer_statfs,
    [FUSE_IOCTL] = answer_ioctl,
};

static void answer_request(struct borrower *borrower, int device, const struct fuse_in_header *header)
{
    uint32_t opcode = header->opcode;
    struct fuse_request request = {borrower, &borrower->image.root, .argument = header + 1};

    if (opcode == FUSE_FORGET || opcode == FUSE_BATCH_FORGET || opcode == FUSE_INTERRUPT)
        return;
    if (header->nodeid > FUSE_ROOT_ID)
        memcpy(&request.file, &header->nodeid, sizeof header->nodeid);

    int code = opcode < COUNT_OF(answers) && answers[opcode] ? answers[opcode](&request) : ENOSYS;
    size_t size = code ? 0 : request.reply.size;
    struct fuse_out_header reply = {.len = sizeof reply + size, .error = -code, .unique = header->unique};

    /* It fails only if the process that asked has been killed. */
    (void)!writev(device, (struct iovec[]){{&reply, sizeof reply}, {request.reply.data, size}}, 2);
    buffer_free(&request.reply);
}

static _Noreturn void serve_kernel(const struct keeper *keeper, int device, int lane)
{
    const struct borrowed_file root = {.record = {.facts.mode = S_IFDIR | 0755, .attributes = ""},
                                       .number = 1};
    struct borrower borrower = {{{.socket = lane}, keeper->borrowing, root, root.number}, &keeper->identity};
    struct fuse_in_header *request = allocate(REQUEST_SIZE);

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(keeper->lanes.input);
    close(keeper->lanes.output);
    for (;;) {
        if (read(device, request, REQUEST_SIZE) > 0)
            answer_request(&borrower, device, request);
        else if (errno != EINTR && errno != ENOENT)
            _exit(0);
    }
}

void borrower_start(struct keeper *keeper, int lane)
{
    AUTO_FD int lending = lane;
    AUTO_FD int device = keeper->identity.has_private_mounts ? open("/dev/fuse", O_RDWR | O_CLOEXEC) : -1;
    AUTO_FREE char *options =
        format_string("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions", device);

    keeper->borrowing = eventfd(1, EFD_CLOEXEC | EFD_SEMAPHORE);
    if (device < 0 || mkdir(BORROWED_FOLDER, 0700) < 0 ||
        mount("image", BORROWED_FOLDER, "fuse", MS_RDONLY | MS_NODEV, options) < 0)
        return;

    pid_t pid = fork();

    if (pid == 0)
        serve_kernel(keeper, device, lending);
    keeper->borrower = pid > 0 ? pid : 0;
}
