/* The `db` table. */
#include <string.h>

#include "world/lua/values.h"
#include "world/sql/statement.h"

static struct transaction *transaction_of(lua_State *lua)
{
    struct transaction *transaction = machine_of(lua)->around->transaction;

    if (!transaction)
        luaL_error(lua, "only tools and seed loaders have a db, and only while they run");
    return transaction;
}

static void raise_failure(lua_State *lua, const struct error *err)
{
    struct machine *machine = machine_of(lua);

    if (machine->around->allowance->overrun)
        machine_exit(machine);
    if (err->code == EEXIST) {
        free(machine->conflict);
        machine->conflict = copy_string(err->message);
    }
    machine_raise(machine, err);
}

/* SQLite would drop all that follows a NUL, such as a WHERE. */
static const char *check_text(lua_State *lua, int index)
{
    size_t size;
    const char *text = luaL_checklstring(lua, index, &size);

    luaL_argcheck(lua, strlen(text) == size, index, "it cannot hold a NUL byte");
    return text;
}

static sqlite3_stmt *start(lua_State *lua, const char *sql)
{
    struct error err;
    sqlite3_stmt *statement = statement_start(transaction_of(lua), sql, &err);

    if (!statement)
        raise_failure(lua, &err);
    return statement;
}

static bool step(lua_State *lua)
{
    struct error err;
    int more = statement_step(transaction_of(lua), &err);

    if (more < 0)
        raise_failure(lua, &err);
    return more > 0;
}

/* Binds the value on top, and pops it. A string must stay in the caller's arguments. */
static void bind_parameter(lua_State *lua, sqlite3_stmt *statement, int number)
{
    bool is_blob = value_has_mark(lua, -1, BLOB_MARK);
    int status = SQLITE_OK;
    struct error err;
    size_t size;

    if (is_blob) {
        lua_rawgeti(lua, -1, 1);
        lua_replace(lua, -2);
    }
    if (lua_type(lua, -1) == LUA_TSTRING) {
        const char *bytes = lua_tolstring(lua, -1, &size);

        status = is_blob ? sqlite3_bind_blob64(statement, number, bytes, size, SQLITE_STATIC)
                         : sqlite3_bind_text64(statement, number, bytes, size, SQLITE_STATIC, SQLITE_UTF8);
    } else if (lua_isinteger(lua, -1) || lua_isboolean(lua, -1)) {
        sqlite3_bind_int64(statement, number,
                           lua_isboolean(lua, -1) ? lua_toboolean(lua, -1) : lua_tointeger(lua, -1));
    } else if (lua_type(lua, -1) == LUA_TNUMBER) {
        sqlite3_bind_double(statement, number, lua_tonumber(lua, -1));
    } else if (!value_is_null(lua, -1)) {
        luaL_error(lua, "SQL cannot take a %s as a value; json.encode() turns a table into text",
                   luaL_typename(lua, -1));
    }
    if (status != SQLITE_OK) {
        statement_error(transaction_of(lua), &err);
        raise_failure(lua, &err);
    }
    lua_pop(lua, 1);
}

static void bind_table(lua_State *lua, sqlite3_stmt *statement, int count)
{
    for (int i = 1; i <= count; i++) {
        const char *name = sqlite3_bind_parameter_name(statement, i);

        if (name && name[0] != '?')
            lua_pushstring(lua, name + 1);
        else
            lua_pushinteger(lua, i);
        lua_rawget(lua, 2);
        bind_parameter(lua, statement, i);
    }
}

/* From the arguments (sql, ...). */
static sqlite3_stmt *start_with_values(lua_State *lua)
{
    sqlite3_stmt *statement = start(lua, check_text(lua, 1));
    int count = sqlite3_bind_parameter_count(statement);
    int given = lua_gettop(lua) - 1;

    if (given == 1 && lua_istable(lua, 2) && !value_has_mark(lua, 2, BLOB_MARK)) {
        bind_table(lua, statement, count);
        return statement;
    }
    if (given != count)
        luaL_error(lua, "the statement has %d parameters, and was given %d", count, given);
    for (int i = 1; i <= count; i++) {
        lua_pushvalue(lua, i + 1);
        bind_parameter(lua, statement, i);
    }
    return statement;
}

static void push_column(lua_State *lua, sqlite3_stmt *statement, int index)
{
    int type = sqlite3_column_type(statement, index);

    if (type == SQLITE_INTEGER) {
        lua_pushinteger(lua, sqlite3_column_int64(statement, index));
    } else if (type == SQLITE_FLOAT) {
        lua_pushnumber(lua, sqlite3_column_double(statement, index));
    } else if (type == SQLITE_NULL) {
        lua_pushnil(lua);
    } else {
        const char *bytes = sqlite3_column_blob(statement, index);

        lua_pushlstring(lua, bytes ? bytes : "", bytes ? (size_t)sqlite3_column_bytes(statement, index) : 0);
    }
}

static void push_row(lua_State *lua, sqlite3_stmt *statement)
{
    int count = sqlite3_column_count(statement);

    lua_createtable(lua, 0, count);
    for (int i = 0; i < count; i++) {
        const char *name = sqlite3_column_name(statement, i);

        push_column(lua, statement, i);
        lua_setfield(lua, -2, name ? name : "");
    }
}

static int list_rows(lua_State *lua, bool first_column)
{
    sqlite3_stmt *statement = start_with_values(lua);

    lua_newtable(lua);
    for (lua_Integer count = 1; step(lua); count++) {
        if (!first_column)
            push_row(lua, statement);
        else if (sqlite3_column_type(statement, 0) == SQLITE_NULL)
            value_push_null(lua);
        else
            push_column(lua, statement, 0);
        lua_rawseti(lua, -2, count);
    }
    return 1;
}

static int first_row(lua_State *lua, bool first_column)
{
    sqlite3_stmt *statement = start_with_values(lua);

    if (!step(lua)) {
        lua_pushnil(lua);
        return 1;
    }
    if (first_column)
        push_column(lua, statement, 0);
    else
        push_row(lua, statement);
    /* A write with RETURNING checks its foreign keys at the end. */
    while (!sqlite3_stmt_readonly(statement) && step(lua))
        continue;
    return 1;
}

static int query(lua_State *lua)
{
    return list_rows(lua, false);
}

static int column(lua_State *lua)
{
    return list_rows(lua, true);
}

static int one(lua_State *lua)
{
    return first_row(lua, false);
}

static int value(lua_State *lua)
{
    return first_row(lua, true);
}

static int finish_write(lua_State *lua, sqlite3_stmt *statement)
{
    while (step(lua))
        continue;
    lua_pushinteger(lua,
                    sqlite3_stmt_readonly(statement) ? 0 : sqlite3_changes64(transaction_of(lua)->sqlite));
    return 1;
}

static int execute(lua_State *lua)
{
    return finish_write(lua, start_with_values(lua));
}

/* A table of values by column, among the arguments. */
struct cells {
    int index;
    const struct key *keys;
    size_t count;
};

static struct cells cells_at(lua_State *lua, int index)
{
    struct cells cells = {.index = index};

    luaL_checktype(lua, index, LUA_TTABLE);
    cells.keys = keys_of_table(lua, index, &cells.count);
    for (size_t i = 0; i < cells.count; i++)
        luaL_argcheck(lua,
                      cells.keys[i].type == LUA_TSTRING && strlen(cells.keys[i].text) == cells.keys[i].size,
                      index, "its keys must be the names of columns");
    return cells;
}

static void write_names(struct buffer *sql, const struct cells *cells, const char *after, const char *between)
{
    for (size_t i = 0; i < cells->count; i++) {
        buffer_append_string(sql, i > 0 ? between : "");
        sql_append_name(sql, cells->keys[i].text);
        buffer_append_string(sql, after);
    }
}

static void bind_cells(lua_State *lua, sqlite3_stmt *statement, const struct cells *cells, size_t before)
{
    for (size_t i = 0; i < cells->count; i++) {
        key_push(lua, &cells->keys[i]);
        lua_rawget(lua, cells->index);
        bind_parameter(lua, statement, (int)(before + i + 1));
    }
}

static int insert(lua_State *lua)
{
    struct buffer *sql = &machine_of(lua)->text;
    const char *table = check_text(lua, 1);
    struct cells row = cells_at(lua, 2);

    buffer_append_string(sql, "INSERT INTO ");
    sql_append_name(sql, table);
    buffer_append_string(sql, row.count > 0 ? " (" : " DEFAULT VALUES");
    write_names(sql, &row, "", ",");
    for (size_t i = 0; i < row.count; i++)
        buffer_append_string(sql, i == 0 ? ") VALUES (?" : ",?");
    buffer_append_string(sql, row.count > 0 ? ")" : "");

    sqlite3_stmt *statement = start(lua, sql->data);

    bind_cells(lua, statement, &row, 0);
    finish_write(lua, statement);
    lua_pushinteger(lua, sqlite3_last_insert_rowid(transaction_of(lua)->sqlite));
    return 1;
}

static int update(lua_State *lua)
{
    struct buffer *sql = &machine_of(lua)->text;
    const char *table = check_text(lua, 1);

    luaL_checktype(lua, 3, LUA_TTABLE);

    struct cells where = cells_at(lua, 2);
    struct cells values = cells_at(lua, 3);

    /* An id that is nil must not come to mean every row. */
    luaL_argcheck(lua, where.count > 0, 2, "it names no column");
    if (values.count == 0) {
        lua_pushinteger(lua, 0);
        return 1;
    }
    buffer_append_string(sql, "UPDATE ");
    sql_append_name(sql, table);
    buffer_append_string(sql, " SET ");
    write_names(sql, &values, " = ?", ", ");
    buffer_append_string(sql, " WHERE ");
    write_names(sql, &where, " IS ?", " AND ");

    sqlite3_stmt *statement = start(lua, sql->data);

    bind_cells(lua, statement, &values, 0);
    bind_cells(lua, statement, &where, values.count);
    return finish_write(lua, statement);
}

static int blob(lua_State *lua)
{
    luaL_checkstring(lua, 1);
    lua_settop(lua, 1);
    value_wrap(lua, BLOB_MARK);
    return 1;
}

void db_open(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"query", query},     {"column", column}, {"one", one},       {"value", value},
        {"execute", execute}, {"insert", insert}, {"update", update}, {0},
    };

    lua_newtable(lua);
    host_set_functions(lua, functions);
    lua_pushcfunction(lua, blob);
    lua_setfield(lua, -2, "blob");
    lua_setglobal(lua, "db");
}
