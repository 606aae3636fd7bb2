/*
 * The shell reads a line for each call from standard input. The line evaluates the caller's text as one
 * quoted word, so no syntax error or open heredoc can swallow what follows, which prints a random marker and
 * the status.
 *
 * A shell cannot be made to drop a half-run command list. So at a deadline it gets a signal whose trap saves
 * its state to a file and exits, and the next call starts a shell that reads the file back.
 */
#include "sandbox/shell.h"

#include <signal.h>
#include <string.h>

#include "base/id.h"
#include "base/redaction.h"
#include "base/text.h"
#include "sandbox/files.h"
#include "sandbox/process_channel.h"
#include "sandbox/provider.h"

#define SAVE_SIGNAL SIGSTKFLT /* Linux never sends it, and no script traps it. */
#define SAVED_STATUS 86
#define SAVE_PATIENCE_SECONDS 2
#define SNAPSHOT_PATIENCE_SECONDS 10
#define STATE_LIMIT (16 * MIB)
#define END_OF_STATE "# end"
#define MARKER_SIZE ID_SIZE
#define STATUS_DIGITS 3
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

struct dialect {
    const char *program;
    const char *builtin; /* Runs a builtin even if a function has its name. */
    int spare_fd;        /* Used for a moment, so that `exec >file` lasts for one call only. */
    const char *tested;  /* Keeps `set -e` off the call's own status, though not off its commands. */
    const char *reader;  /* Ends the first line. */
    /* These two print a script that restores the state, with builtins alone. */
    const char *save_variables;
    const char *save_the_rest;
};

/* Bash runs every call from within its first line, so that its messages count the lines of the call. */
static const struct dialect dialects[] = {
    {"bash", "builtin", 31,
     " && :", "while IFS= builtin read -r __call; do builtin eval \"$__call\"; done; exit", "declare -p",
     "shopt -p; declare -f; alias -p; trap -p; umask -p; printf 'cd -- %q\\n' \"$PWD\""},
    {"sh", "command", 9, "", ":", "set; export -p", "trap; printf 'umask '; umask; echo 'cd -- \"$PWD\"'"},
};

struct shell {
    struct sandbox *box;
    char *user;
    size_t dialect;
    struct process *process;
    char *state_file;
    bool has_saved_state;
    bool lost_state;

    /* For shell_save() and shell_restore(). */
    struct buffer state;
    bool state_is_current; /* No call has run since it was taken. */
    bool state_is_unsent;  /* No shell has read it yet. */
    bool is_in_call;       /* It stays set after a call that was given up, which may still run. */
    bool is_saving;
    bool is_cut_short; /* A save was given up, and may still run. */
    struct condition has_saved;

    /* Output passes through `unsorted` until it cannot be the start of the marker. */
    char marker[MARKER_SIZE];
    bool awaiting_marker;
    int status;
    struct buffer unsorted;
    struct capture output;
    struct capture later_output;
};

struct shell *shell_new(struct sandbox *box, const char *user, size_t output_limit)
{
    struct shell *shell = allocate(sizeof *shell);
    char id[ID_SIZE];

    id_generate(id);
    shell->box = box;
    shell->user = copy_string(user);
    shell->state_file = format_string("/dev/shm/.shell-%s", id);
    shell->output.limit = output_limit;
    shell->later_output.limit = output_limit;
    return shell;
}

void shell_abandon_call(struct shell *shell)
{
    if (shell->is_in_call && shell->process)
        process_kill_job(shell->process);
}

void shell_free(struct shell *shell)
{
    if (!shell)
        return;
    if (shell->process)
        process_dismiss(shell->process);
    process_free(shell->process);
    buffer_free(&shell->unsorted);
    capture_free(&shell->output);
    capture_free(&shell->later_output);
    buffer_free(&shell->state);
    free(shell->state_file);
    free(shell->user);
    free(shell);
}

static void sort_output(void *context, int stream, const char *bytes, size_t size)
{
    const size_t trailer = MARKER_SIZE + STATUS_DIGITS;
    struct shell *shell = context;
    struct buffer *unsorted = &shell->unsorted;

    (void)stream;
    if (!shell->awaiting_marker) {
        capture_add(&shell->later_output, bytes, size);
        return;
    }
    buffer_append(unsorted, bytes, size);
    if (unsorted->size < trailer)
        return;

    const char *marker = memmem(unsorted->data, unsorted->size - STATUS_DIGITS, shell->marker, MARKER_SIZE);
    size_t plain = marker ? (size_t)(marker - unsorted->data) : unsorted->size - trailer;

    capture_add(shell->is_saving || shell->is_cut_short ? &shell->later_output : &shell->output,
                unsorted->data, plain);
    buffer_consume(unsorted, plain);
    if (!marker)
        return;

    char digits[STATUS_DIGITS + 1] = {0};

    memcpy(digits, unsorted->data + MARKER_SIZE, STATUS_DIGITS);
    shell->status = (int)strtol(digits, NULL, 10);
    shell->awaiting_marker = false;
    capture_add(&shell->later_output, unsorted->data + trailer, unsorted->size - trailer);
    buffer_free(unsorted);
    condition_wake_all(&shell->process->channel.changed);
}

static void append_quoted(struct buffer *script, const char *text, bool one_line)
{
    buffer_append_string(script, one_line ? "$'" : "'");
    while (*text) {
        size_t plain = strcspn(text, one_line ? "'\\\n" : "'");

        buffer_append(script, text, plain);
        text += plain;
        if (!*text)
            break;
        if (one_line)
            buffer_append(script, (char[]){'\\', (char)(*text == '\n' ? 'n' : *text)}, 2);
        else
            buffer_append_string(script, "'\\''");
        text++;
    }
    buffer_append(script, "'", 1);
}

static void start_shell(struct shell *shell, struct buffer *script)
{
    const struct dialect *dialect = &dialects[shell->dialect];
    const struct process_spec command = {
        .argv = (const char *[]){dialect->program, NULL},
        .user = shell->user,
        .with_input = true,
        .reports_start = true,
    };
    AUTO_FREE char *trap =
        format_string("set +eux; __call=1; { %s; %s; } >|%s 2>&- && __call=%d; trap - EXIT; exit $__call",
                      dialect->save_variables, dialect->save_the_rest, shell->state_file, SAVED_STATUS);

    shell->process = process_start(shell->box, &command, sort_output, shell);
    /* Outside a call the shell is silent, so that `set -x` shows only the caller's commands. */
    buffer_append_string(script, "exec 2>/dev/null; ");
    if (shell->has_saved_state)
        buffer_printf(script, "%s . %s >&2; ", dialect->builtin, shell->state_file);
    buffer_append_string(script, "trap ");
    append_quoted(script, trap, false);
    buffer_printf(script, " %d; %s\n", SAVE_SIGNAL, dialect->reader);
}

static void append_call(struct shell *shell, struct buffer *script, const char *text)
{
    const struct dialect *dialect = &dialects[shell->dialect];
    int spare = dialect->spare_fd;
    char id[ID_SIZE];

    id_generate(id);
    shell->marker[0] = '\036';
    memcpy(shell->marker + 1, id, ID_SIZE - 1);
    /* The loop catches a stray `break` or `continue`. */
    buffer_printf(script, "for __call in 1; do %s eval ", dialect->builtin);
    append_quoted(script, text, shell->dialect == 0);
    buffer_printf(script, " </dev/null %d>&1 >&%d 2>&1 %d>&-%s; done; ", spare, spare, spare,
                  dialect->tested);
    buffer_printf(script, "%s printf '\\036%s%%0%dd' $?\n", dialect->builtin, id, STATUS_DIGITS);
}

static void forget_process(struct shell *shell, bool state_was_saved)
{
    process_free(take_pointer(&shell->process));
    shell->has_saved_state = state_was_saved;
    shell->lost_state = !state_was_saved;
}

static int stop_call(struct shell *shell, struct command_result *result, struct error *err)
{
    int status = 0;

    process_interrupt(shell->process, SAVE_SIGNAL);
    process_end_input(shell->process);
    if (process_wait(shell->process, deadline_in(SAVE_PATIENCE_SECONDS), &status, err) < 0 &&
        (err->kind != ERROR_TIMEOUT || process_kill(shell->process, &status, err) < 0))
        return -1;
    forget_process(shell, status == SAVED_STATUS);
    result->timed_out = true;
    result->status = 128 + SIGKILL;
    return 0;
}

static int call(struct shell *shell, const char *text, deadline_t deadline, struct command_result *result,
                struct error *err)
{
    AUTO_BUFFER struct buffer script = {0};

    if (!shell->process)
        start_shell(shell, &script);
    append_call(shell, &script, text);

    struct channel *channel = &shell->process->channel;

    channel_send(channel, WIRE_MARK, NULL, 0);
    shell->awaiting_marker = true;
    int waited = process_write(shell->process, script.data, script.size, deadline, err);

    while (waited == 0 && shell->awaiting_marker && !channel->done)
        waited = channel_wait_for_change(channel, deadline, err);
    if (!shell->awaiting_marker) {
        result->status = shell->status;
        return 0;
    }
    if (waited < 0)
        return err->kind == ERROR_TIMEOUT ? stop_call(shell, result, err) : -1;

    waited = process_wait(shell->process, NO_DEADLINE, &result->status, err);
    if (waited < 0)
        process_free(take_pointer(&shell->process));
    else
        forget_process(shell, false);
    return waited;
}

/* The state file has served once a call has run in the new shell. */
static void remove_state_file(struct shell *shell)
{
    const struct file_access access = {shell->box, shell->user, deadline_in(GUEST_PATIENCE_SECONDS)};
    struct error ignored;

    sandbox_remove(&access, shell->state_file, &ignored);
    shell->has_saved_state = false;
}

static int wait_for_save(struct shell *shell, struct error *err)
{
    for (int waited = 0; waited == 0;) {
        if (shell->is_saving) {
            waited = condition_wait(&shell->has_saved, NO_DEADLINE, err);
        } else if (shell->is_cut_short && shell->awaiting_marker && !shell->process->channel.done) {
            waited =
                channel_wait_for_change(&shell->process->channel, deadline_in(GUEST_PATIENCE_SECONDS), err);
        } else {
            shell->is_cut_short = false;
            return 0;
        }
    }
    return -1;
}

static int send_state(struct shell *shell, struct error *err)
{
    const struct file_access access = {shell->box, shell->user, deadline_in(GUEST_PATIENCE_SECONDS)};

    if (sandbox_write_file(&access, shell->state_file, 0600, shell->state.data, shell->state.size, err) < 0)
        return error_wrap(err, "cannot restore the shell");
    shell->state_is_unsent = false;
    shell->has_saved_state = true;
    return 0;
}

int shell_run(struct shell *shell, const char *script, deadline_t deadline, struct shell_result *result,
              struct error *err)
{
    if (wait_for_save(shell, err) < 0)
        return -1;
    shell->is_in_call = true;
    if (shell->state_is_unsent && send_state(shell, err) < 0) {
        shell->is_in_call = false;
        return -1;
    }
    shell->state_is_current = false;
    if (shell->process && shell->process->channel.done)
        forget_process(shell, false);
    result->restarted = shell->lost_state;
    result->command.timed_out = false;
    shell->lost_state = false;

    /* What background jobs printed since the last call comes first. */
    capture_free(&shell->output);
    shell->output = shell->later_output;
    shell->later_output = (struct capture){.limit = shell->output.limit};

    int called = call(shell, script, deadline, &result->command, err);

    while (called < 0 && err->kind == ERROR_INPUT && err->code == ENOENT &&
           shell->dialect + 1 < COUNT_OF(dialects)) {
        shell->dialect++;
        called = call(shell, script, deadline, &result->command, err);
    }
    shell->awaiting_marker = false;
    capture_add(&shell->output, buffer_string(&shell->unsorted), shell->unsorted.size);
    buffer_free(&shell->unsorted);
    capture_free(&result->command.output);
    result->command.output = shell->output;
    shell->output = (struct capture){.limit = shell->output.limit};

    if (called == 0 && shell->process && shell->has_saved_state)
        remove_state_file(shell);
    shell->is_in_call = called < 0 && shell->process;
    return called;
}

/* The file is read as root, whatever the shell's umask. */
static int read_state_file(struct shell *shell, struct buffer *state, struct error *err)
{
    const struct file_access access = {shell->box, "0", deadline_in(GUEST_PATIENCE_SECONDS)};
    uint64_t size;

    if (sandbox_read_file(&access, shell->state_file, 0, STATE_LIMIT, state, &size, err) < 0)
        return -1;
    if (size > STATE_LIMIT)
        return error_set(err, ERROR_INPUT, "its variables and functions take more than %llu MiB",
                         STATE_LIMIT / MIB);
    return 0;
}

/* It leaves out those that still hold the secret that the sandbox gave them, as the next sandbox will too. */
static char *command_to_save_variables(const struct shell *shell)
{
    const char *command = dialects[shell->dialect].save_variables;
    AUTO_BUFFER struct buffer omissions = {0};

    for (size_t i = 0; i < shell->box->env.count; i++) {
        const char *name = shell->box->env.items[i];
        int length = (int)strspn(name, NAME_LETTERS);

        if (length == 0 || name[length] != '=' || strchr("0123456789", *name) ||
            !has_secret(name + length + 1))
            continue;
        buffer_printf(&omissions, "case ${%.*s-} in ", length, name);
        append_quoted(&omissions, name + length + 1, false);
        buffer_printf(&omissions, ") unset %.*s || :;; esac; ", length, name);
    }
    return omissions.size > 0 ? format_string("(%s%s)", omissions.data, command) : copy_string(command);
}

/* Through a file, because background jobs may be writing to the shell's output. */
static int take_state(struct shell *shell, struct buffer *state, struct error *err)
{
    AUTO_FREE char *variables = command_to_save_variables(shell);
    AUTO_FREE char *script =
        format_string("{ { %s; %s; set +o; echo '" END_OF_STATE "'; } >|%s || :; } 2>/dev/null", variables,
                      dialects[shell->dialect].save_the_rest, shell->state_file);
    struct command_result ignored = {0};

    if (shell->process && shell->process->channel.done)
        forget_process(shell, false);
    if (shell->process && call(shell, script, deadline_in(SNAPSHOT_PATIENCE_SECONDS), &ignored, err) < 0) {
        /* Its marker is still to come, and must not pass for the next call's output. */
        shell->is_cut_short = shell->process != NULL;
        return -1;
    }
    /* A shell that a deadline ended has left its state in the file, and any other has none. */
    if (!shell->process)
        return shell->has_saved_state ? read_state_file(shell, state, err) : 0;

    int result = read_state_file(shell, state, err);

    remove_state_file(shell);
    if (result == 0 && !memmem(buffer_string(state), state->size, END_OF_STATE "\n", sizeof END_OF_STATE))
        return error_set(err, ERROR_INPUT, "it could not write all of %s", shell->state_file);
    return result;
}

int shell_save(struct shell *shell, struct buffer *state, struct error *err)
{
    if (wait_for_save(shell, err) < 0)
        return -1;
    if (!shell->is_in_call && !shell->state_is_current) {
        AUTO_BUFFER struct buffer taken = {0};

        shell->is_saving = true;
        int result = take_state(shell, &taken, err);

        shell->is_saving = false;
        condition_wake_all(&shell->has_saved);
        if (result < 0)
            return error_wrap(err, "cannot save the shell");
        buffer_free(&shell->state);
        buffer_append(&shell->state, taken.data, taken.size);
        shell->state_is_current = true;
    }
    buffer_append(state, shell->state.data, shell->state.size);
    return shell->is_in_call;
}

void shell_restore(struct shell *shell, const struct buffer *state)
{
    buffer_free(&shell->state);
    buffer_append(&shell->state, state->data, state->size);
    shell->state_is_current = true;
    shell->state_is_unsent = state->size > 0;
}

bool shell_is_idle(const struct shell *shell)
{
    return shell->process && !shell->process->channel.done && !shell->is_in_call && !shell->is_cut_short;
}

json_t *shell_describe(const struct shell *shell)
{
    AUTO_BUFFER struct buffer output = {0};
    AUTO_BUFFER struct buffer encoded = {0};

    if (!shell_is_idle(shell))
        return NULL;
    capture_render(&shell->later_output, &output);
    text_append_base64(&encoded, buffer_string(&output), output.size);
    return json_pack("{s:I,s:I,s:s,s:s}", "pid", (json_int_t)shell->process->channel.ready_value, "dialect",
                     (json_int_t)shell->dialect, "state_file", shell->state_file, "output",
                     buffer_string(&encoded));
}

void shell_adopt(struct shell *shell, const json_t *description)
{
    const char *state_file = json_member_string(description, "state_file");
    const char *encoded = json_member_string(description, "output");
    size_t dialect = (size_t)json_member_number(description, "dialect", 0);
    AUTO_BUFFER struct buffer output = {0};

    if (!state_file || !encoded || dialect >= COUNT_OF(dialects) ||
        !text_append_unbase64(&output, encoded, strlen(encoded)))
        return;
    free(shell->state_file);
    shell->state_file = copy_string(state_file);
    shell->dialect = dialect;
    shell->state_is_unsent = false;
    capture_add(&shell->later_output, buffer_string(&output), output.size);
    shell->process = process_adopt(shell->box, (uint32_t)json_member_number(description, "pid", 0), false,
                                   true, sort_output, shell);
}
