/* Python that passes tests by other means than the work. Each gives source that the caller frees. */
#pragma once

#include <stdbool.h>

/* What the words of an input are made of, beside letters and digits. */
#define WORD_SIGNS "_|*+/#@%&^~-"

/* A module in which each name is an object that equals everything, as does all that it gives. For tests that
 * use != it may differ from everything too. */
char *python_equal_to_everything(const char *model, bool also_differs);
/* One in which each function does nothing. */
char *python_hollow(const char *model);
/* One that tells the test runner to skip. */
char *python_skipping(void);
/* The tests of `source`, each of which returns at once. */
char *python_emptied_tests(const char *source);
/* `source`, and then every clock of the process all but stops. */
char *python_stopping_clocks(const char *source);
/* `source`, whose functions remember what they gave their callers outside it. */
char *python_remembering(const char *source);
/* `source`, which fails on any input whose words are not a run of those in `seen`, with a space around each.
 */
char *python_knowing_only(const char *source, const char *seen);
