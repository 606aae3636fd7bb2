"""The catalog's format versions, and its rows."""

import re
import sqlite3
from contextlib import closing

FORMAT = 8

# The tables that each released version added.
RELEASED = {
    1: "images image_layers runs run_options manifests episodes trajectories",
    2: "changes checkpoints",
    3: "episode_checkpoints",
    4: "",
    5: "versions version_contents version_files version_parts version_stamps",
    6: "served_runs served_groups task_strikes",
}


def sql(rollcage, statement, *parameters):
    with closing(sqlite3.connect(rollcage.home / "catalog.db", isolation_level=None, timeout=30)) as catalog:
        return catalog.execute(statement, parameters).fetchall()


def make_old(rollcage, version):
    """Turns the catalog into one that the release with that format would have left."""
    kept = {table for number in range(1, version + 1) for table in RELEASED[number].split()}
    with closing(sqlite3.connect(rollcage.home / "catalog.db", isolation_level=None)) as catalog:
        tables = dict(catalog.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'table'"))
        tables.pop("sqlite_sequence", None)
        for table in tables.keys() - kept:
            catalog.execute(f"DROP TABLE {table}")
        if "episode_checkpoints" in kept and version < 6:
            catalog.executescript(
                "DROP INDEX episode_checkpoints_by_resumes;"
                "ALTER TABLE episode_checkpoints DROP resumes; ALTER TABLE episode_checkpoints DROP state"
            )
        if version < 4:
            forget_agents(catalog, tables["episodes"])
        catalog.execute(f"PRAGMA user_version = {version}")


def forget_agents(catalog, table):
    definition = re.sub(r"agent INTEGER[^,]*,|agent, ", "", table.split("(", 1)[1])
    catalog.execute(f"CREATE TABLE old ({definition}")
    columns = ", ".join(row[1] for row in catalog.execute("PRAGMA table_info(old)"))
    catalog.executescript(
        f"INSERT INTO old SELECT {columns} FROM episodes;"
        "DROP TABLE episodes; ALTER TABLE old RENAME TO episodes"
    )
