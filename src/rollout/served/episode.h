/* One episode of a served run, from its place among those in flight to its row in the journal. */
#pragma once

#include "rollout/served/state.h"

/* Waits until fewer than `parallel` episodes are in flight, and becomes one of them. */
int served_take_place(struct served_run *run, deadline_t deadline, struct error *err);
void served_leave_place(struct served_run *run);

/* As plan_begin_entry(). */
struct journal_entry served_begin_entry(const struct served_run *run, const struct ticket *ticket,
                                        uint64_t seed);
/*
 * Journals it and returns its outcome as JSON. If that fails, the outcome is an error, since no reward may be
 * given that the journal lacks.
 */
json_t *served_record_episode(struct served_run *run, struct journal_entry *entry);

/* As task_images_get() with no hurry, a few tasks at a time. */
int served_fetch_images(struct served_run *run, const struct task *task, struct task_images *images,
                        struct error *err);
/* The same, unless they are ready. */
int served_get_images(struct served_run *run, const struct task *task, struct task_images *images,
                      struct error *err);
