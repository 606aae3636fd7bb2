#include "dockerfile/builder.h"

#include <stdio.h>
#include <string.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/log.h"
#include "base/owned_folder.h"
#include "base/redaction.h"
#include "base/text.h"
#include "dockerfile/step.h"
#include "image/job.h"

/* With the place and the cause, it fits in an error's message. */
#define OUTPUT_TAIL_SIZE 1000
#define SHOWN_INSTRUCTION_SIZE 200

static void show_step(const struct builder *builder, const struct build_step *step, bool is_cached)
{
    const char *text = step->instruction->text;
    size_t length = strnlen(text, SHOWN_INSTRUCTION_SIZE);
    AUTO_BUFFER struct buffer shown = {0};
    size_t total = 0;

    if (!builder->request->shows_output)
        return;
    for (size_t i = 0; i < builder->plan.count; i++)
        total += builder->plan.stages[i]->step_count;
    text_append_printable(&shown, text, utf8_valid_prefix(text, length));
    log_line("[%zu/%zu] %s%s%s", builder->steps_begun, total, buffer_string(&shown),
             text[length] ? "..." : "", is_cached ? " (cached)" : "");
}

static int make_work_folder(void *argument, struct error *err)
{
    struct step_job *job = argument;

    job->work = owned_folder_create(job->cache->settings->scratch, IMAGE_WORK_PREFIX, &job->work_path, err);
    return job->work < 0 ? -1 : 0;
}

static int remove_work_folder(void *argument, struct error *err)
{
    const struct step_job *job = argument;

    return remove_tree(AT_FDCWD, job->work_path, err);
}

static int get_image(struct builder *builder, const struct stage *stage, const struct image **image,
                     struct error *err)
{
    *image = stage ? image_store_get_record(builder->results.images, &stage->image, err) : NULL;
    return stage && !*image ? -1 : 0;
}

static int prepare_job(struct builder *builder, const struct stage *stage, struct step_job *job,
                       struct error *err)
{
    const struct build_step *step = job->step;

    if (step->is_run && !builder->provider) {
        builder->own_provider =
            provider_open(NATIVE_PROVIDER, job->cache->settings, job->cache->identity, err);
        builder->provider = builder->own_provider;
        if (!builder->provider)
            return -1;
    }
    job->provider = builder->provider;
    if (get_image(builder, stage, &job->image, err) < 0 ||
        get_image(builder, step->copy.sources.from, &job->sources[0], err) < 0)
        return -1;
    for (size_t i = 0; i < step->run.mount_count; i++) {
        if (get_image(builder, step->run.mounts[i].source.from, &job->sources[i], err) < 0)
            return -1;
    }
    return fiber_offload(make_work_folder, job, err);
}

static void clear_job(struct builder *builder, struct step_job *job)
{
    struct error err;

    if (job->work_path && fiber_offload_long(remove_work_folder, job, &err) < 0)
        log_warning("%s", err.message);
    close_fd(&job->work);
    free(job->work_path);
    buffer_free(&job->output);
    image_store_release(builder->results.images, job->image);
    for (size_t i = 0; i < COUNT_OF(job->sources); i++)
        image_store_release(builder->results.images, job->sources[i]);
}

static void add_output_to_error(const struct buffer *output, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t used = strlen(err->message);

    text_append_printable(&text, output->data, output->size);
    while (text.size > 0 && text.data[text.size - 1] == '\n')
        buffer_resize(&text, text.size - 1);
    if (text.size == 0)
        return;

    const char *tail = text.data + redaction_tail_start(text.data, text.size, OUTPUT_TAIL_SIZE);

    while (*tail && utf8_valid_prefix(tail, strlen(tail)) == 0)
        tail++;
    snprintf(err->message + used, sizeof err->message - used, "; its output ends:\n%s", tail);
}

static int make_layer(struct builder *builder, struct step_job *job, struct image_record *result,
                      struct error *err)
{
    if ((job->step->is_run ? step_run(job, err) : step_copy(job, err)) < 0) {
        if (!builder->request->shows_output)
            add_output_to_error(&job->output, err);
        return -1;
    }

    AUTO_FD int layer = openat(job->work, STEP_LAYER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (layer < 0)
        return error_errno(err, "cannot open %s/" STEP_LAYER, job->work_path);
    return results_pack(&builder->results, layer, result, err);
}

static int run_step(struct builder *builder, const struct stage *stage, const struct build_step *step,
                    struct image_record *result, struct error *err)
{
    static const struct network_policy open_network = {.mode = NETWORK_OPEN};
    struct step_job job = {
        .step = step,
        .request = builder->request,
        .network = builder->request->network ? builder->request->network : &open_network,
        .cache = builder->cache,
        .context = &builder->context.view,
        .scope = builder->context.scope,
        .work = -1,
    };
    int status = prepare_job(builder, stage, &job, err) < 0 ? -1 : make_layer(builder, &job, result, err);

    clear_job(builder, &job);
    return status < 0 ? -1 : results_save(&builder->results, result, err);
}

static int find_result(struct builder *builder, const char *name, struct image_record *result,
                       struct error *err)
{
    int found = builder->request->no_cache ? 0 : image_store_find(builder->results.images, name, result, err);

    return found > 0 && results_hold(&builder->results, result, err) < 0 ? -1 : found;
}

static int build_step(struct builder *builder, struct stage *stage, const struct build_step *step,
                      struct error *err)
{
    AUTO_FREE char *name = key_of_step(stage, step, builder->variant);
    AUTO_RECORD struct image_record result = {0};
    AUTO_FD int claim = results_claim(&builder->results, name, err);
    int found = claim < 0 ? -1 : find_result(builder, name, &result, err);

    if (found < 0)
        return -1;
    builder->steps_begun++;
    show_step(builder, step, found);
    if (!found) {
        result = (struct image_record){.name = take_pointer(&name), .cached = true};
        if (run_step(builder, stage, step, &result, err) < 0)
            return -1;
    }
    image_record_add_layers(&stage->image, result.layers, result.layer_count);
    return 0;
}

static int build_stage(struct builder *builder, struct stage *stage, struct error *err)
{
    if (stage->parent) {
        const struct image_record *parent = &stage->parent->image;

        stage->image.on_host = parent->on_host;
        stage->image.digest = copy_string(parent->digest);
        image_record_add_layers(&stage->image, parent->layers, parent->layer_count);
    }
    for (const struct build_step *step = stage->steps; step < stage->steps + stage->step_count; step++) {
        if (build_step(builder, stage, step, err) < 0)
            return dockerfile_place_error(&builder->context.file, step->instruction, err);
    }
    return 0;
}

int builder_build_stages(struct builder *builder, struct error *err)
{
    const struct build_plan *plan = &builder->plan;

    if (cache_allow_slow_work(builder->cache, err) < 0)
        return -1;
    for (size_t i = 0; i < plan->count; i++) {
        if (results_hold(&builder->results, &plan->stages[i]->image, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < plan->count; i++) {
        if (build_stage(builder, plan->stages[i], err) < 0)
            return -1;
    }
    return 0;
}
