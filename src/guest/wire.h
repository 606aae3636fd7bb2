/*
 * The one byte stream between the engine and a sandbox's PID 1, the guest.
 *
 * The stream is a run of frames: a wire_header, then `size` bytes. Numbers are little-endian. The guest
 * speaks first, with WIRE_DONE on channel 0, whose status is WIRE_VERSION. The engine opens a channel by
 * sending a request under a new number, and the guest ends it with WIRE_DONE. Frames for a channel that has
 * ended are ignored.
 *
 * A process's input and output each have a window of WIRE_WINDOW bytes, which the receiver reopens with
 * WIRE_CREDIT, so a slow reader stalls only its own channel. Transfers, watches and inbound connections have
 * the same windows. Any other file request moves at most WIRE_CHUNK bytes or one folder's entries, and keeps
 * no state.
 *
 * Channels whose number has WIRE_NETWORK set are the guest's to open, one for each outbound connection. The
 * engine answers WIRE_CONNECT with WIRE_ADMIT. Bytes then flow as for a process, until each side has sent its
 * end, or either sends WIRE_ABANDON.
 */
#pragma once

#include <stdint.h>

#define WIRE_VERSION 1
#define WIRE_WINDOW (256 * 1024)
/* What an ended process left in its pipes is sent whatever the window, up to this much. */
#define WIRE_OVERDRAFT (8 * 1024 * 1024)
#define WIRE_CHUNK (256 * 1024)
#define WIRE_MAX_PAYLOAD (4 * 1024 * 1024)

#define WIRE_NETWORK 0x80000000U
#define WIRE_SANDBOX_ADDRESS 0xc6120002U /* 198.18.0.2, from a range that no real network uses. */
#define WIRE_NAME_SERVER "198.18.0.1"
#define WIRE_NAME_PORT 53
#define WIRE_DATAGRAM_SIZE 512

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are sent as they lie in memory");

enum wire_type {
    /* Requests. */
    WIRE_SPAWN = 1, /* wire_spawn, then as strings: user, workdir, the arguments, the environment. */
    WIRE_FILE,      /* wire_file, then as strings: user, path; then the bytes to write, or a link's target. */
    WIRE_KILL_ALL,

    /* From the engine, on a process's channel. */
    WIRE_INPUT,
    WIRE_INPUT_END,
    WIRE_MARK, /* What starts from now on belongs to the process's current job. A spawn is the first mark. */
    WIRE_INTERRUPT, /* uint32_t: a signal for the process. Kills the rest of its current job and ends its
                       output. */
    WIRE_ABANDON,   /* Kills the process, and nothing else. */

    /* Either way. */
    WIRE_CREDIT, /* uint32_t: bytes consumed. */

    /* From the guest. */
    WIRE_OUTPUT,
    WIRE_ERRORS,
    WIRE_DONE, /* wire_done, then what failed, as text. */

    /* The network. */
    WIRE_CONNECT, /* From the guest: wire_route. */
    WIRE_ADMIT,
    WIRE_OUTPUT_END,
    WIRE_DATAGRAM, /* Either way, on no channel of its own: wire_route, then a DNS message or nothing. */

    /* From the guest: uint64_t. A process runs, and this is its pid; a file is open, and this is its size; a
     * connection is made; or a watch has caught up. */
    WIRE_READY,

    /* From the engine. */
    WIRE_SIGNAL,   /* wire_signal, on a process's channel. */
    WIRE_RESIZE,   /* wire_terminal, likewise. */
    WIRE_CATCH_UP, /* On a watch's channel. */
    WIRE_DIAL,   /* A request: uint16_t, a port on loopback. The guest's output ends with WIRE_OUTPUT_END. */
    WIRE_FREEZE, /* A request, whose status counts the processes. Only WIRE_THAW may follow it. */
    WIRE_THAW,

    /* For copies that keep their processes; see guest/settle.h. A copy is frozen when it greets. */
    WIRE_SETTLE, /* A request. Only WIRE_THAW may follow it. */
    WIRE_ADOPT, /* A request: uint32_t, a pid. The channel is then that process's. The thaw kills the rest. */

    /* For sandbox/hatch.h. Each lasts until WIRE_ABANDON. */
    WIRE_LISTEN, /* A request: uint16_t, a port on loopback. WIRE_READY gives it, or another if it is taken.
                  */
    WIRE_ACCEPT, /* A request: uint32_t, that one's channel. From WIRE_READY on it is as WIRE_DIAL's. */

    WIRE_DIAL_ADDRESS, /* As WIRE_DIAL, but to WIRE_SANDBOX_ADDRESS. */

    WIRE_RENEW, /* To a settled guest whose whole machine was copied: become a copy, and greet again. */
};

struct wire_signal {
    uint32_t number;
    uint32_t whole_group;
};

struct wire_terminal {
    uint16_t columns;
    uint16_t rows;
};

/* Where a connection or a datagram is bound for, and from which of the sandbox's ports. */
struct wire_route {
    uint32_t address;
    uint16_t port;
    uint16_t source_port;
};

struct wire_header {
    uint32_t size;
    uint32_t channel;
    uint32_t type;
};

enum wire_spawn_flag {
    SPAWN_FOR_GRADER = 1,
    SPAWN_WITH_INPUT = 2,
    SPAWN_SEPARATE_ERRORS = 4,
    SPAWN_MAKE_WORKDIR = 8,
    SPAWN_REPORT_START = 16,
};

struct wire_spawn {
    uint32_t flags;
    uint32_t argument_count;
    uint32_t variable_count;
    /* None, if it has no columns. WIRE_INPUT_END types its end-of-file character, which takes credit. */
    struct wire_terminal terminal;
};

enum wire_file_operation {
    FILE_READ,   /* Sends up to `size` bytes from `offset` as output. */
    FILE_WRITE,  /* At offset 0 it first truncates, or creates the file and its folders. Then sets `mode`,
                    unless 0. */
    FILE_FOLDER, /* Like mkdir -p; a new folder gets `mode`. */
    FILE_LINK,   /* Makes a symbolic link, in place of any file. */
    FILE_STATUS, /* Follows no last link, and sends a link's target as output. */
    FILE_LIST,   /* Sends a folder's names as output, each ending in NUL. */
    FILE_REMOVE, /* Like rm -rf. */

    FILE_NEW_FOLDER, /* Like FILE_FOLDER, but it must not exist. */
    FILE_RENAME,     /* To the path that follows. */
    FILE_ATTRIBUTE,  /* A name follows, and then the value. */
    FILE_DESCRIBE,   /* Sends a wire_entry as output. */
    FILE_ENTRIES,    /* Sends one for each entry of a folder. */

    /* These keep their channel open. */
    FILE_SEND,    /* WIRE_READY, and then up to `size` bytes from `offset` as output. */
    FILE_RECEIVE, /* Starts the file as FILE_WRITE does, and writes the input to it. */
    FILE_PLACE,   /* Makes an entry of `mode`, never outside the folder. A wire_time follows, then as strings
                     its name and a link's target. A regular file takes input. */
    FILE_WATCH,   /* WIRE_READY, and then output: for each event a wire_event and a name, as a string. */
};

enum wire_file_flag {
    FILE_FOLLOW = 1, /* A last link. */
    FILE_WITH_ATTRIBUTES = 2,
    FILE_UNSET = 4,     /* The attribute. */
    FILE_RECURSIVE = 8, /* A watch. */
    FILE_HARD_LINK = 16,
    FILE_FINISHED = 32, /* A placed folder is full, and gets its mode and time. */
};

struct wire_time {
    int64_t seconds;
    int64_t nanoseconds;
};

/*
 * Then as strings: its name, owner, group and a link's target. Then each attribute: its name as a string, its
 * size as a uint32_t, and its bytes. An empty name ends them.
 */
struct wire_entry {
    uint64_t size;
    uint64_t device;
    uint64_t inode;
    uint64_t link_count;
    struct wire_time modified;
    uint32_t mode;
    uint32_t target_mode;
    uint32_t uid;
    uint32_t gid;
};

enum wire_change {
    WIRE_CREATED,
    WIRE_WRITTEN,
    WIRE_REMOVED,
    WIRE_RENAMED,
    WIRE_RESTATED,
    WIRE_OVERFLOWED,
};

struct wire_event {
    uint8_t change;
    uint8_t is_folder;
};

struct wire_file {
    uint32_t operation;
    uint32_t mode;
    uint64_t offset;
    uint64_t size;
    uint64_t flags;
};

struct wire_done {
    int32_t error;   /* An errno, or 0. */
    uint32_t status; /* A process's status as a shell gives it, or a file's mode. */
    uint64_t size;   /* A file's, or the signal that ended a process. */
};
