#include "sandbox/file_survey.h"

#include <string.h>
#include <time.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "sandbox/layer_list.h"
#include "sandbox/provider.h"

/* So few items are dealt with in less time than it takes to wake a worker and hear from it. */
#define MOST_ON_THE_LOOP 16
#define MOST_ITEMS 20000
#define MOST_LISTED 500
#define LARGEST_HASHED 65536

struct file_survey {
    struct path_filter filter;
    struct layer_list list;
    const struct layer_item **by_path;
    /*
     * Files get their times from a clock that ticks every few milliseconds, and this is what it showed. A
     * file that was written in this tick can be written again with no new time, so a small one has its
     * content's hash here.
     */
    int64_t tick;
    json_t *hashes; /* By path. */
};

struct taking {
    struct file_survey *survey;
    const struct layer_view *view;
    size_t most;
    const struct file_survey *before; /* To compare it with, or NULL. */
    json_t *result;
};

enum change {
    UNCHANGED,
    ADDED,
    MODIFIED,
    REMOVED,
};

struct listed {
    const struct layer_item *item;
    enum change change;
};

struct comparison {
    const struct file_survey *before;
    const struct file_survey *after;
    const struct layer_view *view;
    bool *is_new; /* By the index in `after`: neither it nor anything beneath it is in a lower layer. */
    struct listed *listed;
    size_t count; /* With those that there was no room for. */
};

static int compare_items(const void *one, const void *other)
{
    return strcmp((*(const struct layer_item *const *)one)->path,
                  (*(const struct layer_item *const *)other)->path);
}

static const struct layer_item *find_item(const struct file_survey *survey, const struct layer_item *namesake)
{
    const struct layer_item **found =
        bsearch(&namesake, survey->by_path, survey->list.count, sizeof(struct layer_item *), compare_items);

    return found ? *found : NULL;
}

static json_t *hash_content(int layer, const struct layer_item *item)
{
    AUTO_FD int fd = layer_open_item(layer, item);
    AUTO_BUFFER struct buffer content = {0};
    char digest[HASH_SIZE];
    struct error unused;

    if (fd < 0 || read_all(fd, LARGEST_HASHED, &content, &unused) < 0)
        return json_null();
    hash_bytes(buffer_string(&content), content.size, digest);
    return json_string(digest);
}

static void hash_recent_files(struct file_survey *survey, int layer)
{
    for (size_t i = 0; i < survey->list.count; i++) {
        const struct layer_item *item = &survey->list.items[i];

        if (!S_ISREG(item->mode) || item->changed < survey->tick || item->size > LARGEST_HASHED)
            continue;
        if (!survey->hashes)
            survey->hashes = json_object();
        json_object_set_new_nocheck(survey->hashes, item->path, hash_content(layer, item));
    }
}

static bool is_in_lower_layers(struct comparison *job, const struct layer_item *item)
{
    const struct layer_item *items = job->after->list.items;
    const struct string_list *layers = job->view->below;

    if (job->is_new[item->parent])
        return false;

    AUTO_FD int top = open(layers->items[layers->count - 1], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const struct string_list rest = {.items = layers->items, .count = layers->count - 1};
    const struct layer_view lower = {top, &rest, job->view->identity};
    const char *parent = item->parent == 0 ? "/" : items[item->parent].path;
    struct visible_entry found = {.dir = -1};
    struct error unused;
    bool exists = top >= 0 && lower_find(&lower, parent, path_last_name(item->path), &found, &unused) == 0 &&
                  found.dir >= 0;

    close_fd(&found.dir);
    job->is_new[item - items] = !exists;
    return exists;
}

static bool hides_lower(const struct layer_item *folder)
{
    return folder->is_opaque || folder->is_renamed;
}

static bool has_changed(const struct comparison *job, const struct layer_item *old,
                        const struct layer_item *item)
{
    if (old->mode != item->mode)
        return true;
    if (S_ISDIR(item->mode))
        return old->is_listed && hides_lower(item) && !hides_lower(old);
    if (old->inode != item->inode || old->size != item->size || old->changed != item->changed)
        return true;

    const json_t *then = json_object_get(job->before->hashes, item->path);
    AUTO_JSON json_t *now = then ? hash_content(job->view->top, item) : NULL;

    return then && !json_equal(then, now);
}

static enum change judge(struct comparison *job, const struct layer_item *item)
{
    const struct layer_item *old = find_item(job->before, item);
    /* The entries of any other folder speak for it. */
    bool is_bare = !S_ISDIR(item->mode) || item->is_renamed || (item->is_listed && !item->has_entries);

    job->is_new[item - job->after->list.items] = job->is_new[item->parent];
    /* The first list may not have reached it. */
    if (!old && job->before->list.is_partial && item->changed < job->before->tick)
        return UNCHANGED;
    if (item->is_removal)
        return old && old->is_removal ? UNCHANGED : REMOVED;
    if (old && !old->is_removal)
        return has_changed(job, old, item) ? MODIFIED : UNCHANGED;
    if (!is_bare && !item->is_opaque)
        return UNCHANGED;
    if (old || !is_in_lower_layers(job, item))
        return is_bare ? ADDED : UNCHANGED;
    return !S_ISDIR(item->mode) || hides_lower(item) ? MODIFIED : UNCHANGED;
}

static void note(struct comparison *job, const struct layer_item *item, enum change change)
{
    if (change == UNCHANGED)
        return;
    if (job->count < MOST_LISTED) {
        job->listed = grow_array(job->listed, job->count, sizeof *job->listed);
        job->listed[job->count] = (struct listed){item, change};
    }
    job->count++;
}

/* What only the writable layer had leaves nothing behind when it is removed. */
static bool has_vanished(const struct comparison *job, const struct layer_item *old)
{
    const struct layer_item *parent = find_item(job->after, &job->before->list.items[old->parent]);

    return !old->is_removal && parent && parent->is_listed && !find_item(job->after, old);
}

static int compare_listed(const void *one, const void *other)
{
    return strcmp(((const struct listed *)one)->item->path, ((const struct listed *)other)->item->path);
}

static json_t *describe(const struct listed *listed)
{
    static const char *const names[] = {[ADDED] = "added", [MODIFIED] = "modified", [REMOVED] = "removed"};
    const struct layer_item *item = listed->item;

    return json_pack("{s:o, s:s, s:o*}", "path", json_from_text(item->path), "change", names[listed->change],
                     "size",
                     S_ISREG(item->mode) && listed->change != REMOVED ? json_integer(item->size) : NULL);
}

/* If there is no room for all, the deepest are left out. */
static json_t *compare(const struct file_survey *before, const struct file_survey *after,
                       const struct layer_view *view)
{
    AUTO_FREE bool *is_new = allocate(after->list.count * sizeof *is_new);
    struct comparison job = {before, after, view, is_new, NULL, 0};
    json_t *changed = json_array();

    for (size_t i = 1; i < before->list.count; i++)
        note(&job, &before->list.items[i], has_vanished(&job, &before->list.items[i]) ? REMOVED : UNCHANGED);
    for (size_t i = 1; i < after->list.count; i++)
        note(&job, &after->list.items[i], judge(&job, &after->list.items[i]));

    size_t listed = job.count < MOST_LISTED ? job.count : MOST_LISTED;

    if (listed > 0)
        qsort(job.listed, listed, sizeof *job.listed, compare_listed);
    for (size_t i = 0; i < listed; i++)
        json_array_append_new(changed, describe(&job.listed[i]));
    free(job.listed);
    return json_pack("{s:o, s:I, s:o*}", "changed", changed, "more", (json_int_t)(job.count - listed),
                     "partial", before->list.is_partial || after->list.is_partial ? json_true() : NULL);
}

/* May be offloaded. Returns 1 if it has left a large layer for a worker to take. */
static int take(void *argument, struct error *err)
{
    struct taking *job = argument;
    struct file_survey *survey = job->survey;
    struct layer_list *list = &survey->list;
    struct timespec tick;

    (void)err;
    if (!layer_list_read(list, job->view, survey->filter, job->most) && job->most < MOST_ITEMS) {
        layer_list_free(list);
        return 1;
    }
    survey->by_path = reallocate(NULL, list->count, sizeof(struct layer_item *));
    for (size_t i = 0; i < list->count; i++)
        survey->by_path[i] = &list->items[i];
    qsort(survey->by_path, list->count, sizeof(struct layer_item *), compare_items);
    if (job->before) {
        job->result = compare(job->before, survey, job->view);
        return 0;
    }
    clock_gettime(CLOCK_REALTIME_COARSE, &tick);
    survey->tick = tick.tv_sec * SECOND + tick.tv_nsec;
    hash_recent_files(survey, job->view->top);
    return 0;
}

static bool is_sure_to_be_slow(const struct taking *job)
{
    return job->before &&
           (job->before->list.count > MOST_ON_THE_LOOP || job->view->below->count > MOST_ON_THE_LOOP);
}

static bool take_from(struct sandbox *box, struct taking *job)
{
    struct layer_view view;
    struct error unused;

    if (!box->provider->type->view_layers || box->provider->type->view_layers(box, &view, &unused) < 0)
        return false;
    job->view = &view;
    job->most = MOST_ON_THE_LOOP;
    if (is_sure_to_be_slow(job) || take(job, &unused) > 0) {
        job->most = MOST_ITEMS;
        fiber_offload(take, job, &unused);
    }
    job->view = NULL;
    close(view.top);
    return true;
}

struct file_survey *file_survey_take(struct sandbox *box, struct path_filter filter)
{
    AUTO(file_survey_free) struct file_survey *survey = allocate(sizeof *survey);

    survey->filter = filter;
    return take_from(box, &(struct taking){.survey = survey}) ? take_pointer(&survey) : NULL;
}

json_t *file_survey_compare(const struct file_survey *before, struct sandbox *box)
{
    AUTO(file_survey_free) struct file_survey *after = allocate(sizeof *after);
    struct taking job = {.survey = after, .before = before};

    after->filter = before->filter;
    return take_from(box, &job) ? job.result : NULL;
}

void file_survey_free(struct file_survey **address)
{
    struct file_survey *survey = take_pointer(address);

    if (!survey)
        return;
    layer_list_free(&survey->list);
    free(survey->by_path);
    json_decref(survey->hashes);
    free(survey);
}
