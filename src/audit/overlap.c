#include "audit/overlap.h"

#include <math.h>

#include "audit/overlap/benchmark.h"
#include "audit/overlap/documents.h"
#include "audit/overlap/search.h"
#include "base/fiber.h"

/* What a report needs of a task, beside its document. */
struct audited {
    json_t *waivers;
    uint64_t version; /* A hash of its files, or 0 in a row. */
    uint64_t variant;
    uint32_t first_of_folder; /* Of a variant: the first that was read of its generator's. */
};

struct overlap {
    struct string_list benchmarks;
    struct corpus corpus;
    struct audited *tasks;
    uint32_t task_count;
    struct hash_table indexes; /* By name. */
    struct match *matches;
};

struct request {
    struct overlap *overlap;
    const struct source_options *tasks;
    const struct settings *settings;
};

bool overlap_has_probe(const char *name)
{
    return strcmp(name, PROBE_DUPLICATES) == 0 || strcmp(name, PROBE_CONTAMINATION) == 0;
}

static int add_task(struct overlap *overlap, const struct task *task, char **last_folder, struct error *err)
{
    const struct step *world = task_find_step(task, STEP_WORLD);
    uint32_t index = overlap->task_count++;
    struct audited audited = {json_incref(task->waivers), task->row ? 0 : hash_text(0, task->version),
                              world ? world->world.variant : 0, index};

    if (audited.variant > 0 && *last_folder && strcmp(*last_folder, world->world.folder) == 0)
        audited.first_of_folder = overlap->tasks[index - 1].first_of_folder;
    free(*last_folder);
    *last_folder = world ? copy_string(world->world.folder) : NULL;
    overlap->tasks = grow_array(overlap->tasks, index, sizeof *overlap->tasks);
    overlap->tasks[index] = audited;
    hash_table_claim(&overlap->indexes, hash_text(0, task->name), index);
    return document_add_task(&overlap->corpus, task, 0, err);
}

static int read_tasks(const struct request *request, struct error *err)
{
    struct task_source *source = task_source_open(request->tasks, request->settings, err);
    AUTO_FREE char *last_folder = NULL;
    int more = source ? 1 : -1;

    while (more > 0 && !fiber_offload_cancelled()) {
        struct task *task = NULL;

        more = task_source_next(source, &task, err);
        if (more > 0 && add_task(request->overlap, task, &last_folder, err) < 0)
            more = -1;
        task_release(task);
    }
    task_source_close(source);
    return more;
}

/* Offloaded. */
static int search(void *argument, struct error *err)
{
    const struct request *request = argument;
    struct overlap *overlap = request->overlap;
    uint32_t count = (uint32_t)overlap->benchmarks.count;

    if (read_tasks(request, err) < 0)
        return -1;
    for (uint32_t i = 0; i < count; i++) {
        if (benchmark_read(&overlap->corpus, overlap->benchmarks.items[i], i + 1, request->settings, err) < 0)
            return error_wrap(err, "--against");
    }
    overlap->matches = search_corpus(&overlap->corpus, overlap->task_count, count + 1, err);
    return overlap->matches ? 0 : -1;
}

struct overlap *overlap_search(const struct source_options *tasks, const struct string_list *benchmarks,
                               const struct settings *settings, struct error *err)
{
    struct request request = {allocate(sizeof *request.overlap), tasks, settings};

    for (size_t i = 0; i < benchmarks->count; i++) {
        if (!string_list_has(&request.overlap->benchmarks, benchmarks->items[i]))
            string_list_add(&request.overlap->benchmarks, benchmarks->items[i]);
    }
    if (fiber_offload_long(search, &request, err) == 0)
        return request.overlap;
    overlap_free(request.overlap);
    return NULL;
}

void overlap_free(struct overlap *overlap)
{
    if (!overlap)
        return;
    for (size_t i = 0; i < overlap->task_count; i++)
        json_decref(overlap->tasks[i].waivers);
    string_list_free(&overlap->benchmarks);
    corpus_free(&overlap->corpus);
    free(overlap->tasks);
    free(overlap->indexes.slots);
    free(overlap->matches);
    free(overlap);
}

size_t overlap_task_count(const struct overlap *overlap)
{
    return overlap->task_count;
}

struct audit_report overlap_new_report(const struct overlap *overlap, size_t index)
{
    return audit_report_new(overlap->corpus.documents[index].name, overlap->tasks[index].waivers);
}

static double percent(const struct likeness *likeness)
{
    return floor(100.0 * likeness->share + 0.001);
}

static void report_duplicate(const struct overlap *overlap, const struct match *match, bool is_finding,
                             struct audit_report *report)
{
    const char *other = overlap->corpus.documents[match->document].name;
    AUTO_FREE char *id = format_string(PROBE_DUPLICATES ":%s", other);
    AUTO_FREE char *detail = match->likeness.where
                                 ? format_string("It is a near copy of %s: they share %.0f%% of %s.", other,
                                                 percent(&match->likeness), match->likeness.where)
                                 : format_string("It has the same text as %s.", other);
    AUTO_JSON json_t *more =
        json_pack("{s:o, s:f}", "match", json_from_text(other), "share", percent(&match->likeness) / 100);

    if (!is_finding) {
        audit_report_note(report, PROBE_DUPLICATES, "%s", detail);
        return;
    }
    audit_report_find(report, &(struct finding){
                                  .probe = PROBE_DUPLICATES,
                                  .id = id,
                                  .detail = detail,
                                  .fix = "Keep one of the two. If both stay, keep them in the same split.",
                                  .more = more,
                              });
}

static void report_contamination(const struct overlap *overlap, const struct match *match,
                                 struct audit_report *report)
{
    const struct document *item = &overlap->corpus.documents[match->document];
    const char *benchmark = overlap->benchmarks.items[item->source - 1];
    AUTO_FREE char *id = format_string(PROBE_CONTAMINATION ":%s:%s", basename(benchmark), item->name);
    AUTO_FREE char *detail = format_string("It overlaps %s of %s: %.0f%% of %s is in both.", item->name,
                                           benchmark, percent(&match->likeness), match->likeness.where);
    AUTO_JSON json_t *more = json_pack("{s:o, s:o, s:f}", "benchmark", json_from_text(benchmark), "match",
                                       json_from_text(item->name), "share", percent(&match->likeness) / 100);

    audit_report_find(report,
                      &(struct finding){
                          .probe = PROBE_CONTAMINATION,
                          .id = id,
                          .detail = detail,
                          .fix = "Leave it out of training, or do not report a score on that benchmark.",
                          .more = more,
                      });
}

/* An exact copy has no search of its own. All the variants of a folder count as such copies of its first. */
void overlap_report(const struct overlap *overlap, bool was_asked_for, struct audit_report *report)
{
    uint32_t index = hash_table_find(&overlap->indexes, hash_text(0, report->task));

    if (index == NO_DOCUMENT)
        return;

    uint32_t original = overlap->corpus.documents[index].original;
    const struct match *matches = &overlap->matches[original * (overlap->benchmarks.count + 1)];

    audit_report_ran(report, PROBE_DUPLICATES);
    if (original != overlap->tasks[index].first_of_folder)
        report_duplicate(overlap, &(struct match){original, {.share = 1}},
                         was_asked_for || overlap->tasks[index].version == overlap->tasks[original].version,
                         report);
    else if (matches[0].likeness.share > 0 && overlap->tasks[index].variant == 0)
        report_duplicate(overlap, &matches[0], was_asked_for, report);
    for (size_t source = 1; source <= overlap->benchmarks.count; source++) {
        audit_report_ran(report, PROBE_CONTAMINATION);
        if (matches[source].likeness.share > 0)
            report_contamination(overlap, &matches[source], report);
    }
}
