#include "task/git.h"

char *git_output(const struct git_place *place, const char *const *words, const struct host_program *extras,
                 struct error *err)
{
    /* The user's settings give logins and mirrors, but must not change the files. Without git-lfs, a file
     * that it holds then fails the checkout, and does not stay a pointer. */
    static const char *const start[] = {"git",
                                        "-c",
                                        "core.hooksPath=/dev/null",
                                        "-c",
                                        "core.autocrlf=false",
                                        "-c",
                                        "filter.lfs.process=git-lfs filter-process",
                                        "-c",
                                        "filter.lfs.required=true",
                                        NULL};
    AUTO_FREE char *repository = format_string("GIT_DIR=%s/.git", place->folder);
    AUTO_FREE char *index = format_string("GIT_INDEX_FILE=%s/.git/index", place->folder);
    AUTO_FREE char *tree = format_string("GIT_WORK_TREE=%s", place->folder);
    const char *const variables[] = {repository,
                                     index,
                                     tree,
                                     "GIT_TERMINAL_PROMPT=0",
                                     place->may_be_local ? "GIT_ALLOW_PROTOCOL=https:http:ssh:git:file"
                                                         : "GIT_ALLOW_PROTOCOL=https:http:ssh:git",
                                     NULL};
    struct host_program program = extras ? *extras : (struct host_program){0};
    AUTO_STRINGS struct string_list more = {0};

    for (; *words; words++)
        string_list_add(&more, *words);
    program.words = start;
    program.more = &more;
    program.workdir = place->folder;
    program.variables = variables;
    return host_program_run(&program, err);
}

int git_run(const struct git_place *place, const char *const *words, const struct host_program *extras,
            struct error *err)
{
    AUTO_FREE char *output = git_output(place, words, extras, err);

    return output ? 0 : -1;
}
