#include "dockerfile/build.h"

#include <string.h>

#include "base/fiber.h"
#include "base/text.h"
#include "dockerfile/builder.h"
#include "dockerfile/sources.h"
#include "image/name.h"

/* In scratch. See sources_digest(). */
#define NOTES_FOLDER "context-digests"

static struct build_plan_request plan_request_of(const struct build_request *request,
                                                 const struct dockerfile *file)
{
    return (struct build_plan_request){
        .file = file, .target = request->target, .arguments = request->arguments};
}

int dockerfile_check(const struct build_request *request, const struct settings *settings,
                     struct string_list *base_images, struct error *err)
{
    AUTO_BUILD_CONTEXT struct build_context context = {0};
    AUTO(build_plan_free) struct build_plan plan = {0};
    const struct build_plan_request wanted = plan_request_of(request, &context.file);

    if (build_context_open(&context, request, settings, err) < 0 || build_plan_make(&plan, &wanted, err) < 0)
        return -1;
    for (size_t i = 0; base_images && i < plan.count; i++) {
        const char *name = plan.stages[i]->image_name;

        if (name && !string_list_has(base_images, name))
            string_list_add(base_images, name);
    }
    return 0;
}

static int open_context(void *argument, struct error *err)
{
    struct builder *builder = argument;

    return build_context_open(&builder->context, builder->request, builder->cache->settings, err);
}

static int find_image(void *argument, const char *name, struct image_record *record, struct error *err)
{
    struct builder *builder = argument;

    if (image_store_resolve(builder->results.images, name, record, err) < 0)
        return -1;
    if (!record->on_host)
        return 0;

    const struct image *host = image_store_get(builder->results.images, HOST_IMAGE, err);

    builder->variant.binds_usr = host && host->binds_usr;
    image_store_release(builder->results.images, host);
    return host ? 0 : -1;
}

static int digest_selection(const struct builder *builder, struct selection *selection, struct error *err)
{
    if (selection->from || selection->patterns.count == 0)
        return 0;

    AUTO_FREE char *notes = format_string("%s/" NOTES_FOLDER, builder->cache->settings->scratch);

    return sources_digest(&builder->context.view, selection, notes, err);
}

static int digest_step(const struct builder *builder, struct build_step *step, struct error *err)
{
    for (size_t i = 0; i < step->run.mount_count; i++) {
        if (digest_selection(builder, &step->run.mounts[i].source, err) < 0)
            return -1;
    }
    return digest_selection(builder, &step->copy.sources, err);
}

static int digest_context(void *argument, struct error *err)
{
    const struct builder *builder = argument;

    for (size_t i = 0; i < builder->plan.count; i++) {
        const struct stage *stage = builder->plan.stages[i];

        for (struct build_step *step = stage->steps; step < stage->steps + stage->step_count; step++) {
            if (digest_step(builder, step, err) < 0)
                return dockerfile_place_error(&builder->context.file, step->instruction, err);
        }
    }
    return 0;
}

static int make_plan(struct builder *builder, struct error *err)
{
    struct build_plan_request wanted = plan_request_of(builder->request, &builder->context.file);

    wanted.find_image = find_image;
    wanted.argument = builder;
    if (fiber_offload(open_context, builder, err) < 0 || build_plan_make(&builder->plan, &wanted, err) < 0)
        return -1;
    return fiber_offload_long(digest_context, builder, err);
}

static int find_variant(struct builder *builder, struct build_variant variant, struct image_record *image,
                        struct error *err)
{
    AUTO_FREE char *name = key_of_plan(&builder->plan, variant, !builder->request->name);

    return image_store_find(builder->results.images, name, image, err);
}

/* What was built with many ids, perhaps by the shared folder's owner, serves a user who has one as well. */
static int find_built(struct builder *builder, struct image_record *image, struct error *err)
{
    struct build_variant with_many_ids = {.binds_usr = builder->variant.binds_usr};
    int found = find_variant(builder, builder->variant, image, err);

    return found == 0 && builder->variant.has_one_id ? find_variant(builder, with_many_ids, image, err)
                                                     : found;
}

static int build_anew(struct builder *builder, struct image_record *image, struct error *err)
{
    const struct build_plan *plan = &builder->plan;
    const struct stage *target = plan->stages[plan->count - 1];

    image->name = key_of_plan(&builder->plan, builder->variant, !builder->request->name);
    if (builder_build_stages(builder, err) < 0)
        return -1;
    image->cached = true;
    image->on_host = target->image.on_host;
    image_config_copy(&image->config, &target->config);
    image_record_add_layers(image, target->image.layers, target->image.layer_count);
    for (size_t i = 0; i < plan->count; i++) {
        const struct string_list *substitutions = &plan->stages[i]->image.substitutions;

        for (size_t j = 0; j < substitutions->count; j++) {
            if (!string_list_has(&image->substitutions, substitutions->items[j]))
                string_list_add(&image->substitutions, substitutions->items[j]);
        }
    }
    return results_save(&builder->results, image, err);
}

static char *choose_name(const char *wanted, struct error *err)
{
    AUTO_FREE char *name = image_name_normalize(wanted, err);

    if (name && (strcmp(name, HOST_IMAGE) == 0 || starts_with(name, IMAGE_STEP_PREFIX) ||
                 starts_with(name, IMAGE_BUILD_PREFIX))) {
        error_fill(err, ERROR_INPUT, "the name %s is Rollcage's own; choose another", wanted);
        return NULL;
    }
    return take_pointer(&name);
}

static int build_image(struct builder *builder, struct image_record *image, struct error *err)
{
    const struct build_request *request = builder->request;
    AUTO_FREE char *name = request->name ? choose_name(request->name, err) : NULL;

    if ((request->name && !name) || make_plan(builder, err) < 0)
        return -1;

    int found = request->no_cache ? 0 : find_built(builder, image, err);

    if (found < 0 || (!found && build_anew(builder, image, err) < 0))
        return -1;
    if (!name)
        return 0;
    free(image->name);
    image->name = take_pointer(&name);
    image->cached = false;
    if (found && results_hold(&builder->results, image, err) < 0)
        return -1;
    return results_name(&builder->results, image, err);
}

static void builder_free(struct builder *builder)
{
    provider_close(builder->own_provider);
    results_free(&builder->results);
    build_plan_free(&builder->plan);
    build_context_close(&builder->context);
}

struct attempt {
    struct image_store *images;
    struct provider *provider;
    const struct build_request *request;
    struct error *err;

    char *name;
    bool finished;
    struct condition finish;
};

static int build_in_job(struct image_store *images, void *argument, struct error *err)
{
    struct attempt *attempt = argument;
    const struct layer_cache *cache = image_store_cache(images);
    AUTO_RECORD struct image_record image = {0};
    AUTO(builder_free)
    struct builder builder = {
        .request = attempt->request,
        .cache = cache,
        .provider = attempt->provider && !provider_is_remote(attempt->provider) ? attempt->provider : NULL,
        .variant.has_one_id = cache->identity->count == 1,
        .results.images = images,
    };

    if (build_image(&builder, &image, err) < 0)
        return -1;
    attempt->name = take_pointer(&image.name);
    return 0;
}

static void run_attempt(void *argument)
{
    struct attempt *attempt = argument;

    image_store_job(attempt->images, build_in_job, attempt, attempt->err);
    attempt->finished = true;
    condition_wake_all(&attempt->finish);
}

/* The work has a fiber of its own, so that the deadline can end whatever it is waiting for. */
char *dockerfile_build(struct image_store *images, struct provider *provider,
                       const struct build_request *request, struct error *err)
{
    struct attempt attempt = {.images = images, .provider = provider, .request = request, .err = err};
    struct fiber *fiber = fiber_start(run_attempt, &attempt);
    struct error stop = {0};
    int waited = 0;

    while (!attempt.finished && waited == 0)
        waited = condition_wait(&attempt.finish, request->deadline ? request->deadline : NO_DEADLINE, &stop);
    if (!attempt.finished)
        fiber_cancel(fiber);
    fiber_join(fiber);
    if (!attempt.name && err->kind == ERROR_CANCELLED && stop.kind == ERROR_TIMEOUT)
        err->kind = ERROR_TIMEOUT;
    return attempt.name;
}
