/*
 * What passes between the engine and a keeper: the static program that makes one sandbox on another computer,
 * with the native provider. Both ends come from the same build.
 *
 * One byte stream holds three lanes (lanes.h). The guest's is guest/wire.h as it is. The other two carry
 * messages (messages.h), each answered by ANSWER_DONE or ANSWER_FAILED before the next is sent.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KEEPER_NAME "rollcage-keeper"
/* Its argument when it is the init of a container, or of a virtual machine. */
#define KEEPER_CONTAINER_ROLE "container"
#define KEEPER_MACHINE_ROLE "machine"
#define KEEPER_MODULES "modules" /* There, a folder of modules to load in the order of their names. */
#define KEEPER_BOOTED "booted\n" /* What it writes there before the first frame. */
#define KEEPER_VERSION 1

#define LARGEST_PIECE (256 * 1024) /* Of a file, in one message. */

enum lane {
    LANE_GUEST,
    LANE_CALLS,   /* The engine asks. */
    LANE_LENDING, /* The keeper asks. */
    LANE_COUNT,
};

enum message_kind {
    ANSWER_DONE = 1,
    ANSWER_FAILED, /* message_failure, then the text. */

    /* Calls. Where a comment has an arrow, the answer follows it. */
    CALL_GREET,           /* -> keeper_greeting */
    CALL_PREPARE,         /* keeper_plan, then the certificates to trust, as a string */
    CALL_FILL,            /* uint32_t: a keeper_part. A run of changes follows. */
    CALL_LAUNCH,          /* -> warnings, as strings */
    CALL_ADMIT_GRADER,    /* With the tests in PART_TESTS. */
    CALL_DISMISS_GRADERS, /* Two uint64_t, as provider_type.dismiss_graders has them. */
    CALL_FIND_TRACES,     /* keeper_traces, the PATH and `replaced` -> keeper_traces, `replaced` and links */
    CALL_READ_VERDICT,    /* uint64_t: the limit. Then the names. -> keeper_verdict, then its content */
    CALL_WALK,            /* -> a run of changes */
    CALL_MEASURE,         /* -> sandbox_usage */
    CALL_EXHAUSTION,      /* -> uint32_t */

    /* For a machine that is to be copied. After the second, nothing is on its way in either direction. */
    CALL_FREEZE,
    CALL_HUSH,
    CALL_WAKE, /* keeper_moment */

    /* A run of changes ends with an answer. A file's pieces come before its entry. */
    CHANGE_PIECE, /* uint64_t: the offset. Then the bytes. */
    CHANGE_ENTRY, /* See entry_record.h. */

    /* Of the image, by absolute paths that lead through no link. */
    LEND_LIST, /* The path -> an entry for each name, in the order of their bytes */
    LEND_READ, /* lend_range, then the path -> the bytes */
};

struct message_failure {
    int32_t kind;
    int32_t code;
};

struct keeper_greeting {
    uint32_t version;
    uint8_t can_borrow;   /* It has FUSE. */
    uint8_t is_real_root; /* As it must be to use its computer's root as a layer. */
    uint8_t has_one_id;
    uint8_t unused;
};

/* What a copy of a machine must not share with the others. */
struct keeper_moment {
    int64_t wall; /* As clock_wall() gives it. */
    uint8_t seed[32];
};

enum image_source {
    IMAGE_LENT, /* Each file is asked for when it is first used. */
    IMAGE_SENT, /* All of it comes first, as PART_IMAGE. */
    IMAGE_OWN,  /* The computer's root is the image. */
};

struct keeper_plan {
    struct keeper_moment moment;
    uint64_t memory;
    uint64_t disk;
    uint64_t processes;
    double cpus;
    enum image_source image;
    bool graded;
    bool tests_in_image;
    bool connected;
    bool allow_nesting;
    bool grader_joins_agent_pids;
};

/* The first three are layers, lowest first. */
enum keeper_part {
    PART_IMAGE,
    PART_ADDED,
    PART_UPPER,
    PART_TESTS,
    PART_COUNT,
};

struct keeper_traces {
    uint32_t replaced_count;
    uint8_t before_grading;
    uint8_t left_running;
    uint16_t unused;
};

struct keeper_verdict {
    int32_t found;       /* The index of a name, or -1. */
    uint32_t is_refused; /* The reason follows, in place of the content. */
};

struct lend_range {
    uint64_t offset;
    uint64_t size;
};
