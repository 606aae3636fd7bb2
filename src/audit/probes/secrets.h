/* What the agent must not find, and how to tell it in a file. Nothing here touches the loop. */
#pragma once

#include "audit/audit.h"

enum secret_kind {
    SECRET_SOLUTION, /* One of its programs. */
    SECRET_TEST,     /* Likewise. */
    SECRET_CODE,     /* What the reference adds to an output that is code, or that was there. */
    SECRET_VALUE,    /* A whole output, an answer, or a file in which the tests keep one. */
};

struct secret {
    enum secret_kind kind;
    char *label;               /* For a sentence: "the solution's solve.sh". */
    const char *name;          /* Of its file, or "". */
    struct scene_file *output; /* Or NULL. */
    struct buffer whole;
    struct string_list marks; /* A sample of its lines that the agent is not given. */
};

/* A zeroed struct is empty. It borrows from the audit. */
struct secrets {
    const struct scene *scene;
    struct secret *items;
    size_t count;
};

void secrets_list(struct secrets *secrets, const struct audit *audit);
/* The first that a file gives away, or NULL. */
const struct secret *secrets_find(const struct secrets *secrets, const char *path,
                                  const struct buffer *content);
/* Whether one of them is of a file with this name. */
bool secrets_have_name(const struct secrets *secrets, const char *name);
void secrets_free(struct secrets *secrets);
