/* SHA-256, as lower-case hex. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define HASH_SIZE 65

struct hash;

struct hash *hash_start(void);
void hash_add(struct hash *hash, const void *bytes, size_t size);
/* Adds the string with its NUL, so that neighbouring strings cannot run together. */
void hash_add_string(struct hash *hash, const char *text);
/* Frees `hash`. */
void hash_finish(struct hash *hash, char hex[HASH_SIZE]);

void hash_bytes(const void *bytes, size_t size, char hex[HASH_SIZE]);
/* Hashes what is left of `fd`. Blocks. */
int hash_fd(int fd, char hex[HASH_SIZE], struct error *err);

/* Whether it has the form of one, so that it is safe in a path. Accepts NULL. */
bool is_hash(const char *text);
