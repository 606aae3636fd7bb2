/* The user's own settings: config.toml, the environment and built-in defaults. A task can change none of
 * them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/string_list.h"

/* What one sandbox may use. */
struct resource_limits {
    uint64_t memory;    /* Bytes. */
    uint64_t disk;      /* Bytes. */
    uint64_t processes; /* Threads count too. */
    double cpus;        /* 0 is a fair share with no ceiling. */
};

/* [network] */
struct network_settings {
    struct string_list allow_private; /* Host patterns to allow though their addresses are special. */
    struct string_list hosts;         /* NAME=ADDRESS[:PORT], with the name in lower case. */
    char *ca_bundle;                  /* NULL for what the host's variables name. */
    bool without_ca_bundle;           /* ca_bundle = false. */
    uint64_t connections;             /* At once, for each sandbox. 256. */
};

/* [serve] */
struct serve_settings {
    uint64_t sandboxes;               /* Running at once. 0 for as many as the machine's limits allow. */
    uint64_t worlds;                  /* That `rollcage up` keeps at once, forks included. 16,384. */
    uint64_t memory_reserve;          /* Nothing starts while less is free. 0 for a share of the machine's. */
    uint64_t disk_reserve;            /* Likewise, on scratch. */
    uint64_t queue_length;            /* Calls that may wait for room. 1,024. */
    double queue_seconds;             /* 30. */
    double lease_seconds;             /* 600. */
    double drain_seconds;             /* 30. */
    double repeat_seconds;            /* That a call with an Idempotency-Key outlives its client. 10. */
    struct string_list allowed_hosts; /* Names that clients may call the server by. */
    struct string_list allowed_origins;
    char *ports_host; /* HOST:PORT by which clients reach the listener for sandboxes' ports, or NULL. */
};

/* [world] */
struct world_settings {
    uint64_t call_instructions; /* Of Lua and SQL, in one call. 500 million. */
    uint64_t call_memory;       /* 64 MiB. */
    double call_seconds;        /* Of running, whatever the instructions. 10. */
    uint64_t data_size;         /* Of one instance's database. 1 GiB. */
    uint64_t log_size;          /* Of one world's log. 1 GiB. */
    uint64_t turn_firings;      /* Of time triggers, in one call or operation. 100,000. */
};

/* [judge]. Each string may be NULL. */
struct judge_settings {
    char *model;
    char *base_url;
    char *api;
    char *extra_body;
    uint64_t record_size; /* Of what it is shown of one episode. 256 KiB. */
};

/* [store]. Each string may be NULL. */
struct store_settings {
    char *objects;  /* An absolute path, s3://BUCKET[/PREFIX] or gs://BUCKET[/PREFIX]. */
    char *endpoint; /* In place of the cloud's own URL. */
    char *region;   /* These three are for AWS. */
    char *profile;
    char *addressing;     /* "path" or "virtual". */
    uint64_t part_size;   /* A larger object is sent in parts of this size. 16 MiB. */
    bool metadata;        /* The clouds' metadata servers may be asked for credentials. True. */
    double retry_seconds; /* For which a failing request is tried again. 60. */
};

/* A [providers.NAME] that is not built in. */
struct program_settings {
    char *name;
    struct string_list command; /* Or empty. */
    char *options;              /* The rest of the table, as JSON. */
};

/* [providers]. Each string may be NULL. */
struct provider_settings {
    struct {
        char *kernel; /* These three are absolute paths. */
        char *modules;
        char *qemu;
        char *accelerator; /* "kvm" or "tcg". */
    } vm;
    struct {
        char *socket;
    } docker;
    struct {
        char *api_url;
        char *sandbox_url;
        char *template;               /* For an image that has none of its own. */
        struct string_list templates; /* IMAGE=TEMPLATE. */
    } e2b;
    struct program_settings *programs;
    size_t program_count;
};

/* [cluster] */
struct cluster_settings {
    char *address;                /* Ray's, or NULL. */
    uint64_t node_parallel;       /* 0 for what suits the node. */
    uint64_t min_nodes;           /* 1. */
    uint64_t max_nodes;           /* 256. */
    struct string_list resources; /* NAME=AMOUNT, that each actor takes of Ray's. */
    struct string_list pass_env;  /* More variables for the nodes. */
    bool shared_files;            /* Nodes have the run's files at the same paths. */
    uint64_t copy_size;           /* The most that is copied to them otherwise. 1 GiB. */
    double wait_seconds;          /* For a node. 600. */
    double idle_seconds;          /* Before a node that is not needed is given back. 60. */
    double silence_seconds;       /* After which the other side counts as lost. 60. */
};

struct settings {
    char *text;    /* Of the file, or NULL. */
    char *home;    /* Absolute. State that is kept: the catalog and objects. */
    char *scratch; /* Absolute, on a local disk. Unpacked layers and sandboxes' files; all of it can be
                      rebuilt. */

    /* [limits] */
    uint64_t file_size;     /* A task or settings file, or one row of a data set: 16 MiB. */
    uint64_t nesting_depth; /* 128. */
    uint64_t body_size;     /* A JSON body over HTTP: 64 MiB. */
    uint64_t header_size;   /* 64 KiB. */
    uint64_t output_size;   /* Kept per command: 1 MiB. */
    uint64_t bundle_size;   /* Of one that is pushed, pulled or uploaded: 2 GiB. */
    uint64_t bundle_files;  /* 200,000. */

    /* [sandbox] */
    char *provider;                /* NULL for native. */
    struct resource_limits limits; /* Unless the task says otherwise: 2 GiB, 10 GiB, 1,024, 0. */
    bool use_cgroups;              /* "cgroups": false leaves the limits to the watchdog. True. */
    bool allow_nesting;            /* Mounts and user namespaces inside sandboxes. False. */
    char *criu;                    /* Its path, or NULL to look on the PATH. */
    bool without_criu;             /* "criu": false. */
    uint64_t criu_seconds;         /* For one dump or restore. 120. */
    struct string_list allow_env;  /* The host variables that a task may name as ${VAR}. */

    /* [build] */
    struct resource_limits build_limits; /* For each step of a build: 8 GiB, 50 GiB, 4,096, 0. */

    /* [images] */
    bool offline;                   /* Nothing is pulled. Also $ROLLCAGE_OFFLINE and --offline. False. */
    uint64_t cache_size;            /* Bytes. 0 for a share of scratch's disk. */
    uint64_t cache_inodes;          /* Likewise. */
    uint64_t parallel_fetches;      /* Tasks whose images are pulled, built or unpacked at once. 4. */
    char *shared_folder;            /* "shared": another home, which is only read. Or NULL. */
    struct string_list substitutes; /* PATTERN=NAME, as they were written. */

    /* [registry] */
    struct string_list
        trusted_registries;              /* "trusted": HOST[:PORT][/PATH], where a task's names get logins. */
    struct string_list plain_registries; /* "plain_http": HOST[:PORT]. */
    char *registry_mirror;               /* "mirror": a URL that stands in for Docker Hub. Or NULL. */
    char *harbor_registry;               /* "harbor": a URL or an absolute path. NULL for Harbor's own. */

    struct provider_settings providers;
    struct network_settings network;
    struct serve_settings serve;
    struct world_settings world;
    struct judge_settings judge;
    struct store_settings store;
    struct cluster_settings cluster;
    struct string_list secrets; /* NAME=REFERENCE. */

    /* [versions] */
    uint64_t largest_version; /* "largest": of those that a run keeps. 1 GiB. */
    double version_days;      /* "days": that one which was not saved is kept after its last use. 30. */

    /* [grading] */
    bool share_pid_namespace; /* Graders join the agent's pid namespace, so pid files work. False. */
};

/*
 * Reads `path`, else $ROLLCAGE_CONFIG, else the XDG path if a file is there. An unknown key is ERROR_INPUT.
 * Creates no folder.
 */
int settings_load(struct settings *settings, const char *path, struct error *err);
/* Creates the home and scratch folders, private to the user, and checks that the user owns scratch. */
int settings_make_folders(const struct settings *settings, struct error *err);
void settings_free(struct settings *settings);

/* Whether overlayfs can write to the file system that holds `path`, or would hold it. */
bool can_hold_upper_layer(const char *path);
