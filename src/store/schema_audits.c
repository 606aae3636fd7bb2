/* The catalog's tables for audits. docs/audit.md describes them. */
#include "store/schema.h"

const char schema_audits_v7[] =
    "CREATE TABLE audits ("
    "  number INTEGER PRIMARY KEY,"
    "  id TEXT NOT NULL UNIQUE,"
    "  created INTEGER NOT NULL,"
    "  folder TEXT,"           /* The working folder, or NULL if it had none. */
    "  targets TEXT NOT NULL," /* These two are JSON. */
    "  against TEXT NOT NULL,"
    "  seconds REAL NOT NULL,"
    "  is_complete INTEGER NOT NULL,"
    "  flawed INTEGER NOT NULL,"
    "  unknown INTEGER NOT NULL,"
    "  sound INTEGER NOT NULL,"
    "  findings INTEGER NOT NULL,"
    "  size INTEGER NOT NULL" /* Bytes of its reports. */
    ");"
    "CREATE TABLE audit_reports ("
    "  audit INTEGER NOT NULL REFERENCES audits ON DELETE CASCADE,"
    "  soundness INTEGER NOT NULL," /* 0 for flawed, 1 for unknown and 2 for sound. */
    "  task TEXT NOT NULL,"
    "  report TEXT NOT NULL" /* JSON. */
    ");"
    "CREATE INDEX audit_reports_in_order ON audit_reports (audit, soundness, task);";
