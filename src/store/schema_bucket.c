/* The catalog's tables for the store that homes share. docs/stores.md describes them. */
#include "store/schema.h"

const char schema_bucket_v8[] = "CREATE TABLE unsent ("
                                "    number INTEGER PRIMARY KEY AUTOINCREMENT," /* Never used twice. */
                                "    kind TEXT NOT NULL,"
                                "    key TEXT NOT NULL,"
                                "    UNIQUE (kind, key)"
                                ");"
                                "CREATE TABLE fetched_runs (id TEXT PRIMARY KEY) WITHOUT ROWID;";
