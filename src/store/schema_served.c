/* The catalog's tables for served runs and turn points. docs/rollouts.md describes them. */
#include "store/schema.h"

const char schema_served_v6[] =
    "CREATE TABLE served_runs ("
    "  run INTEGER PRIMARY KEY REFERENCES runs,"
    "  name TEXT UNIQUE,"
    "  request TEXT NOT NULL," /* A hash of the targets and flags that it was opened with. */
    "  terms TEXT NOT NULL,"   /* JSON. */
    "  acknowledged INTEGER NOT NULL DEFAULT 0"
    ");"
    "CREATE TABLE served_groups ("
    "  run INTEGER NOT NULL REFERENCES runs,"
    "  first_repeat INTEGER NOT NULL," /* Its episodes have the repeats from this one on. */
    "  key TEXT NOT NULL,"
    "  wish TEXT NOT NULL," /* JSON. */
    "  position INTEGER,"   /* These two are NULL until it has finished. */
    "  result TEXT,"
    "  PRIMARY KEY (run, first_repeat),"
    "  UNIQUE (run, key),"
    "  UNIQUE (run, position)"
    ");"
    "CREATE TABLE task_strikes ("
    "  run INTEGER NOT NULL REFERENCES runs,"
    "  task TEXT NOT NULL,"
    "  strikes INTEGER NOT NULL," /* Its groups that have failed in a row. */
    "  PRIMARY KEY (run, task)"
    ");"
    /* These are set in the row of a turn point. */
    "ALTER TABLE episode_checkpoints ADD COLUMN state BLOB;"
    "ALTER TABLE episode_checkpoints ADD COLUMN resumes TEXT;" /* Which episode may go on from it, or NULL. */
    "CREATE INDEX episode_checkpoints_by_resumes ON episode_checkpoints (resumes) WHERE resumes IS NOT NULL;";
