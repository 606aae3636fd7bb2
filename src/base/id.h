/* Random identifiers and seeds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ID_SIZE 17

/* Writes 16 random characters (80 bits, lower-case base 32) and a NUL. */
void id_generate(char id[ID_SIZE]);
/* Whether id_generate() could have made it, so that it is safe in a path. Accepts NULL. */
bool is_id(const char *text);
/* From the kernel. */
void random_bytes(void *bytes, size_t size);
/* A well-mixed seed that depends only on its arguments. Below 2^31, so every model server and JSON reader
 * takes it. */
uint32_t seed_derive(uint64_t seed, const char *label, uint64_t index);
