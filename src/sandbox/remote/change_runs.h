/* A run of changes (sandbox/changes.h) on a lane, in either direction. All of it blocks. */
#pragma once

#include "sandbox/changes.h"
#include "sandbox/remote/messages.h"

/* Sends each entry that it takes. End the run with message_answer(), whatever happened. */
struct change_sink change_run_sink(struct talk *talk);

struct change_intake {
    int spool;     /* A folder, in which each file lies nameless until `sink` has taken it. */
    uint64_t most; /* Bytes of disk in all. More is ERROR_INPUT, and ends the talk. */
    struct change_sink sink;
};

/* Reads to the end of the run, even if the sink fails. */
int change_run_receive(struct talk *talk, const struct change_intake *intake, struct error *err);
