/* What a run is asked to do, and how that is stored so that it can be resumed. */
#pragma once

#include "agent/agent.h"
#include "base/parameter.h"
#include "grade/judge.h"
#include "task/source.h"

#define MOST_PARALLEL 20000
/* Among the stored options of a regrade: the run that it is of. */
#define REGRADE_OPTION "regrade"
/* Among those of a run that a server holds. */
#define SERVED_OPTION "served"

/* Start one with parameters_reset(). Strings and targets are borrowed. */
struct run_options {
    struct source_options source;
    struct string_list
        agents; /* Their names. If there are none, `agent` has the one name, or it is the oracle. */
    struct agent_options agent; /* What they share. */
    struct string_list cast;    /* ID=AGENT. */
    const char *cast_base_url;
    struct judge_options judge;
    bool plays_nothing; /* It only gets ready what the tasks need, and so can do without a judge. */
    const char *sandbox;
    bool keep;
    bool keep_turns;
    double checkpoint_seconds;
    const char *from;
    uint64_t repeats;
    uint64_t parallel; /* 0 to choose from the machine and the agent. */
    const char *cluster;
    uint64_t node_parallel;
};

/* A row for each member but the targets and `plays_nothing`. */
extern const struct parameter run_parameters[];

/* Those that choose tasks and build their images. */
extern const struct parameter prepare_parameters[];

/* Lists the options as NAME=VALUE, with absolute paths. Of one that may hold a secret, only the name is kept.
 */
int run_options_store(const struct run_options *options, struct string_list *stored, struct error *err);
/*
 * The reverse, borrowing `stored` and filling `targets`. `changes` holds NAME=VALUE entries that take
 * precedence, and is borrowed too. An option that was withheld as a secret must be among them.
 * Give the result to parameters_free().
 */
int run_options_load(struct run_options *options, struct string_list *targets,
                     const struct string_list *stored, const struct string_list *changes, struct error *err);
/*
 * A regrade's stored options: a run's, with `changes` and with `targets` unless that is empty. What was
 * withheld is no longer asked for, unless it is the judge's.
 */
int run_options_revise(const struct string_list *stored, const struct string_list *targets,
                       const struct string_list *changes, struct string_list *revised, struct error *err);
/* The targets, and the agents, among stored options. */
void run_options_targets(const struct string_list *stored, struct string_list *targets);
void run_options_agents(const struct string_list *stored, struct string_list *agents);

size_t run_options_agent_count(const struct run_options *options);
const char *run_options_agent(const struct run_options *options, size_t index);
/* Whether a person plays at the terminal, and so one episode at a time. */
bool run_options_have_human(const struct run_options *options);
/* The FILE of script:FILE or command:FILE, or NULL. */
const char *agent_file(const char *agent);
/* How many episodes to play at once. */
uint64_t run_options_parallel(const struct run_options *options);
/* The same for this machine as one node of a cluster. */
uint64_t run_options_room(const struct run_options *options, const struct settings *settings, bool is_served);
