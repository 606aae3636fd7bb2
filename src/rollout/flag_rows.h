/* Rows of flags that several commands share. Their options start with a `struct run_options`. */
#pragma once

#include "rollout/options.h"
#include "sandbox/sandbox.h"

#define FLAG(flag_name, kind, member, value)                                                       \
    .name = (flag_name), .type = PARAMETER_##kind, .offset = offsetof(struct run_options, member), \
    .placeholder = (value)

#define MULTIPLIER(flag_name, phase) \
    FLAG(flag_name, NUMBER, source.timeouts.phase, "X"), .least = 0.001, .most = 1e6

/* clang-format off */
#define TASK_FLAGS \
    {FLAG("seed", COUNT, source.seed, "N"), .fallback = "0", \
     .help = "The seed of the sample, from which each episode's is also derived."}, \
    {FLAG("include", LIST, source.filter.include, "PATTERN"), \
     .help = "Take only tasks whose name matches this, or another --include."}, \
    {FLAG("exclude", LIST, source.filter.exclude, "PATTERN"), \
     .help = "Leave out tasks whose name matches. It may be repeated."}, \
    {FLAG("tag", LIST, source.filter.tags, "TAG"), \
     .help = "Take only tasks with this tag, category or keyword, or another --tag."}, \
    {FLAG("sample", COUNT, source.filter.sample, "TASKS"), .least = 1, \
     .help = "Take this many of the tasks, drawn by the seed."}, \
    {FLAG("limit", COUNT, source.limit, "TASKS"), .least = 1, \
     .help = "Take only the first tasks."}, \
    {FLAG("data", TEXT, source.data, "FILE"), \
     .help = "The rows for a data-set task, as JSON Lines or CSV."}, \
    {FLAG("network", TEXT, source.network, "POLICY"), \
     .help = "Override the tasks' network policy: none, open, or hosts and CIDRs with commas between."}, \
    {MULTIPLIER("timeout-multiplier", all), \
     .help = "Multiply every time limit of the tasks."}, \
    {MULTIPLIER("build-timeout-multiplier", build), \
     .help = "The same for image builds alone, in its place."}

#define GRADING_FLAGS \
    {FLAG("sandbox", TEXT, sandbox, "PROVIDER"), .help = PROVIDER_HELP}, \
    {FLAG("reward-key", TEXT, source.reward_key, "NAME"), \
     .help = "Which of a grader's named rewards is the reward."}, \
    {FLAG("judge", TEXT, judge.model, "NAME"), .help = "The model that judges rubrics."}, \
    {FLAG("judge-base-url", TEXT, judge.base_url, "URL"), .help = "Its server, as for --base-url."}, \
    {FLAG("judge-api", TEXT, judge.api, "openai|anthropic|responses"), .help = "Its protocol, as for --api."}
/* clang-format on */
