/* What the probes know of a task: its texts, the files that its agent finds, and what its reference changes.
 */
#pragma once

#include "audit/dialect.h"
#include "base/string_list.h"
#include "sandbox/files.h"
#include "task/task.h"

/* The most bytes of a file that the audit reads. */
#define SCENE_FILE_SIZE MIB

struct file_state {
    mode_t mode; /* 0 if nothing is there. */
    uint64_t size;
    struct buffer content; /* A link's target, or the bytes of a file that is small enough. */
};

struct scene_file {
    char *path;                    /* Absolute. */
    struct file_state before;      /* When the agent begins. */
    struct file_state after;       /* Of an output: what the reference leaves. */
    const struct dialect *dialect; /* NULL unless it is code. */
    bool is_named_by_tests;

    /* Of an output. */
    bool is_guess;     /* There is no reference, and the instruction names it. */
    bool varies;       /* The reference does not leave the same bytes each time. */
    bool is_settled;   /* It gets no finer mutants, as when the grader takes any content. */
    char *hidden_copy; /* A file with the same content that root can read and the agent cannot, or NULL. */
};

/* A zeroed struct is empty. */
struct scene_files {
    struct scene_file *items;
    size_t count;
};

struct scene {
    struct buffer instruction; /* Every message that the agent gets. */
    struct buffer tests;       /* The text of the graders' files and commands. */
    struct buffer solution;    /* The same of the reference's. */
    bool is_shared;            /* A grader runs in the agent's sandbox. */
    bool needs_work_to_score;  /* Doing nothing gets no verdict. */

    /* The rest is of the agent's sandbox. */
    char *workdir; /* NULL if there is none, or it could not be looked at. */
    char *search_path;
    bool can_replace_programs;    /* Of the system. */
    struct scene_files outputs;   /* Without by-products, such as caches and packages. */
    struct scene_files inputs;    /* Other files of the workdir, and other paths that the tests name. */
    struct scene_files leftovers; /* What grading the reference wrote, outside the grader's own folders. */
};

/* Fills `tests` and `solution`. */
void scene_read_task(struct scene *scene, const struct task *task);
void scene_free(struct scene *scene);

/* Appends a zeroed file. The next call may move it. */
struct scene_file *scene_files_add(struct scene_files *files, const char *path);
struct scene_file *scene_files_find(const struct scene_files *files, const char *path);
/* Drops those for which `is_wanted` is false. */
void scene_files_keep(struct scene_files *files, bool (*is_wanted)(const struct scene_file *file));
void scene_files_free(struct scene_files *files);

/* What the user cannot reach counts as not there. */
int file_state_read(struct file_state *state, const struct file_access *access, const char *path,
                    struct error *err);
/* Whether it is a regular file, of which all is in `content`. */
bool file_state_is_whole(const struct file_state *state);
/* The same, and that is UTF-8 with no NUL. */
bool file_state_is_text(const struct file_state *state);
void file_state_free(struct file_state *state);
