/* Which mounts are real. Any other is a copy, which is on disk and goes into checkpoints. */
#include "base/path.h"
#include "base/text.h"
#include "task/compose/parts.h"

#define MOST_MOUNTS 256

/* Every placement of a project. */
struct mounts {
    struct placement **items;
    size_t count;
};

static bool holds_source(const struct placement *outer, const struct placement *inner)
{
    if (!outer->source || !inner->source)
        return false;
    return outer->source[0] == '/' ? starts_with(inner->source, outer->source)
                                   : strcmp(inner->source, outer->source) == 0;
}

/* The placement whose source is the widest that holds this one's, which may be this one. */
static const struct placement *find_widest(const struct mounts *all, const struct placement *placement)
{
    for (size_t i = 0; i < all->count; i++) {
        if (holds_source(all->items[i], placement) && !holds_source(placement, all->items[i]))
            placement = all->items[i];
    }
    return placement;
}

static bool is_shared(const struct mounts *all, const struct placement *placement)
{
    const struct placement *widest = find_widest(all, placement);
    size_t users = 0;
    size_t writers = 0;

    for (size_t i = 0; i < all->count; i++) {
        if (holds_source(widest, all->items[i])) {
            users++;
            writers += !all->items[i]->is_read_only;
        }
    }
    return users > 1 && writers > 0;
}

static void make_real(struct placement *placement, const struct placement *widest, const char *service)
{
    placement->volume =
        widest->source ? copy_string(widest->source) : format_string("%s:%s", service, placement->target);
    if (widest != placement) {
        placement->part = path_absolute("/", placement->source + strlen(widest->source));
        file_tree_free(&placement->files);
        file_tree_copy(&placement->files, &widest->files);
    } else if (placement->kind == PLACED_FILE) {
        placement->part = copy_string(placement->files.entries[0].path);
    }
}

/* A copy into or around a real mount would change its files for the others. */
static bool nests_with_real(const struct service *service, const struct placement *placement)
{
    for (size_t i = 0; i < service->placement_count; i++) {
        const struct placement *other = &service->placements[i];

        if (other->volume && (path_is_beneath(other->target, placement->target) ||
                              path_is_beneath(placement->target, other->target)))
            return true;
    }
    return false;
}

static void choose_real(const struct mounts *all, struct service *service)
{
    for (size_t i = 0; i < service->placement_count;) {
        struct placement *placement = &service->placements[i++];

        if (!placement->volume && (is_shared(all, placement) || nests_with_real(service, placement))) {
            make_real(placement, find_widest(all, placement), service->name);
            i = 0;
        }
    }
}

static bool is_reserved(const char *target, bool is_main)
{
    static const char *const everywhere[] = {"/proc", "/sys", "/dev"};

    for (size_t i = 0; i < COUNT_OF(everywhere); i++) {
        if (path_is_beneath(target, everywhere[i]))
            return true;
    }
    return is_main && (strcmp(target, "/logs") == 0 || path_is_beneath(target, "/logs/verifier") ||
                       path_is_beneath(target, "/tests"));
}

static int check_targets(struct compose *compose, const struct compose_service *own, struct error *err)
{
    bool is_main = own->service->role == SERVICE_WORKPLACE;

    for (size_t i = 0; i < own->service->placement_count; i++) {
        const struct placement *placement = &own->service->placements[i];

        if (placement->volume && is_reserved(placement->target, is_main))
            return toml_fail(toml_get(own->table, "volumes"), err,
                             "a shared volume cannot be at %s, which is the sandbox's own",
                             placement->target);
        if (!placement->volume && placement->is_read_only && is_main)
            string_list_addf(&compose->folder->warnings,
                             "%s is a copy, so root can change it although it is mounted read-only",
                             placement->target);
    }
    return 0;
}

int compose_share_mounts(struct compose *compose, struct error *err)
{
    struct mounts all = {0};
    int result = 0;

    for (size_t i = 0; i < compose->count; i++) {
        struct service *service = compose->services[i].service;

        for (size_t j = 0; j < service->placement_count; j++) {
            all.items = grow_array(all.items, all.count, sizeof(struct placement *));
            all.items[all.count++] = &service->placements[j];
        }
    }
    if (all.count > MOST_MOUNTS)
        result =
            toml_fail(toml_get(compose->root, "services"), err, "may have %d mounts at most", MOST_MOUNTS);
    for (size_t i = 0; result == 0 && i < compose->count; i++) {
        choose_real(&all, compose->services[i].service);
        result = check_targets(compose, &compose->services[i], err);
    }
    free(all.items);
    return result;
}
