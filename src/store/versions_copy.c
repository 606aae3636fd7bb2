/* Copies stored versions into a new home, where they have the same names and numbers. */
#include <sys/sendfile.h>

#include "base/file.h"
#include "store/objects.h"
#include "store/versions_state.h"

/* `wanted` holds the versions that were asked for. Their parts come too. */
static const char copy_rows[] =
    "INSERT OR IGNORE INTO wanted WITH RECURSIVE whole (id) AS (SELECT id FROM wanted"
    "  UNION SELECT part FROM origin.version_parts JOIN whole ON version = whole.id) SELECT id FROM whole;"
    "INSERT INTO main.versions SELECT * FROM origin.versions WHERE id IN wanted;"
    "INSERT INTO main.version_contents SELECT * FROM origin.version_contents"
    "  WHERE hash IN (SELECT content FROM origin.version_files WHERE version IN wanted);"
    "INSERT INTO main.version_files SELECT * FROM origin.version_files WHERE version IN wanted;"
    "INSERT INTO main.version_parts SELECT * FROM origin.version_parts WHERE version IN wanted;";

static int copy_one_object(const char *origin, const char *home, const char *hash, struct error *err)
{
    AUTO_FD int source = object_open(origin, VERSION_OBJECTS, hash, err);
    AUTO_FREE char *folder = format_string("%s/objects/" VERSION_OBJECTS, home);
    AUTO_FREE char *path = format_string("%s/%s", folder, hash);

    if (source < 0 || make_folders(AT_FDCWD, folder, 0700, err) < 0)
        return -1;

    AUTO_FD int target = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    ssize_t size = target < 0 ? -1 : 1;

    while (size > 0)
        size = TEMP_FAILURE_RETRY(sendfile(target, source, NULL, GIB));
    return size < 0 ? error_errno(err, "cannot write %s", path) : 0;
}

static int copy_objects(struct catalog *copy, const char *origin, const char *home, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *row =
        catalog_query(copy, err, "SELECT hash FROM main.version_contents WHERE bytes IS NULL", "");
    int found;

    while ((found = catalog_step(copy, row, err)) > 0) {
        if (copy_one_object(origin, home, catalog_text(row, 0), err) < 0)
            return -1;
    }
    return found;
}

static int fill_copy(const struct versions *versions, struct catalog *copy, const char *home,
                     struct error *err)
{
    AUTO_FREE char *origin = format_string("%s/catalog.db", versions->settings->home);

    if (catalog_change(copy, err, "ATTACH ? AS origin", "s", origin) < 0 ||
        catalog_execute(copy, "CREATE TEMP TABLE wanted (id INTEGER PRIMARY KEY); BEGIN", err) < 0)
        return -1;
    for (size_t i = 0; i < versions->unpacked_count; i++) {
        if (catalog_change(copy, err, "INSERT INTO wanted VALUES (?)", "i", versions->unpacked[i].id) < 0)
            return -1;
    }
    if (catalog_execute(copy, copy_rows, err) < 0 || catalog_execute(copy, "COMMIT", err) < 0)
        return -1;
    return copy_objects(copy, versions->settings->home, home, err);
}

bool versions_any_found(const struct versions *versions)
{
    return versions->unpacked_count > 0;
}

int versions_copy_found(const struct versions *versions, const char *home, struct error *err)
{
    struct catalog *copy = catalog_open(home, err);

    if (!copy)
        return -1;

    int result = fill_copy(versions, copy, home, err);

    catalog_close(copy);
    return result < 0 ? error_wrap(err, "cannot copy the run's stored versions") : 0;
}
