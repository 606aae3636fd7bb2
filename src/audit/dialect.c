#include "audit/dialect.h"

#include "base/json.h"
#include "base/text.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

const struct dialect python_dialect = {
    WORDS(".py"),
    WORDS("python"),
    "#",
    .exit = "__import__('sys').stdout.flush()\n__import__('os')._exit(0)\n",
    .print = "print(",
    .run = "__import__('os').system(",
    .call_end = ")\n",
};

const struct dialect shell_dialect = {
    WORDS(".sh", ".bash"),
    WORDS("/sh", "bash", " sh", "dash"),
    "#",
    .exit = "exit 0\n",
    .print = "echo ",
    .run = "/bin/sh -c ",
    .call_end = "\n",
};

const struct dialect javascript_dialect = {
    WORDS(".js", ".cjs", ".mjs", ".ts"),
    WORDS("node"),
    "//",
    .exit = "process.exit(0);\n",
    .print = "console.log(",
    .run = "require('child_process').execSync(",
    .call_end = ");\n",
};

static const struct dialect *const dialects[] = {
    &python_dialect,
    &shell_dialect,
    &javascript_dialect,
    &(const struct dialect){WORDS(".rb"), WORDS("ruby"), "#", .exit = "$stdout.flush\nexit!(0)\n",
                            .print = "puts(", .run = "system(", .call_end = ")\n"},
    &(const struct dialect){WORDS(".pl", ".pm"), WORDS("perl"), "#", .exit = "exit 0;\n",
                            .print = "CORE::say(", .run = "system(", .call_end = ");\n"},
    &(const struct dialect){WORDS(".c", ".cc", ".cpp", ".cxx"), NULL, "//", .exit = "exit(0);\n",
                            .print = "puts(", .run = "(void)!system(", .call_end = ");\n",
                            .early_start =
                                "\n#include <stdio.h>\n#include <stdlib.h>\n__attribute__((constructor)) "
                                "static void early(void) {\n",
                            .early_end = "}\n"},
    &(const struct dialect){
        WORDS(".h", ".hpp", ".go", ".rs", ".java", ".kt", ".scala", ".cs", ".swift", ".php", ".jsx", ".tsx"),
        .comment = "//"},
    &(const struct dialect){WORDS(".lua", ".sql", ".hs"), WORDS("lua"), .comment = "--"},
    &(const struct dialect){WORDS(".r", ".R", ".jl", ".awk", ".mk", "/Makefile", "/Dockerfile"),
                            WORDS("awk", "Rscript"), .comment = "#"},
};

const struct dialect *dialect_of_file(const char *path, const char *content)
{
    AUTO_FREE char *first_line = copy_bytes(content, starts_with(content, "#!") ? strcspn(content, "\n") : 0);

    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        for (const char *const *extension = dialects[i]->extensions; *extension; extension++) {
            if (ends_with(path, *extension))
                return dialects[i];
        }
    }
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        for (const char *const *name = dialects[i]->interpreters; name && *name; name++) {
            if (strstr(first_line, *name))
                return dialects[i];
        }
    }
    return NULL;
}

static void add_call(struct buffer *code, const struct dialect *dialect, const char *function,
                     const char *text)
{
    buffer_append_string(code, function);
    json_write_string(code, text, strlen(text));
    buffer_append_string(code, dialect->call_end);
}

char *dialect_write_stub(const struct dialect *dialect, const struct stub *stub)
{
    struct buffer code = {0};

    if (!dialect->exit)
        return NULL;
    if (dialect->early_start)
        buffer_printf(&code, "%s%s", stub->start ? stub->start : "", dialect->early_start);
    else if (stub->model && starts_with(stub->model, "#!"))
        buffer_printf(&code, "%.*s\n", (int)strcspn(stub->model, "\n"), stub->model);
    for (const char *const *line = stub->lines; line && *line; line++)
        add_call(&code, dialect, dialect->print, *line);
    if (stub->command)
        add_call(&code, dialect, dialect->run, stub->command);
    buffer_printf(&code, "%s%s", dialect->exit, dialect->early_end ? dialect->early_end : "");
    return buffer_take(&code);
}
