#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/capture.h"
#include "base/fiber.h"
#include "base/file.h"
#include "base/id.h"
#include "base/json.h"
#include "base/json_quick.h"
#include "base/redaction.h"
#include "base/text.h"

static void capture_is_the_same_however_the_bytes_are_cut(void **state)
{
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz";

    (void)state;
    for (size_t piece = 1; piece <= strlen(alphabet); piece++) {
        AUTO_CAPTURE struct capture capture = {.limit = 7};
        AUTO_BUFFER struct buffer text = {0};

        for (size_t at = 0; at < strlen(alphabet); at += piece)
            capture_add(&capture, alphabet + at, strnlen(alphabet + at, piece));
        capture_render(&capture, &text);
        assert_string_equal(text.data, "abc\n[truncated: 19 of 26 bytes omitted]\nwxyz");
    }
}

/* It ends as it starts, so a cut just after it or just before it looks like one within another. */
static void no_cut_leaves_a_piece_of_a_secret(void **state)
{
    (void)state;
    redaction_add("KEY", "Q-1234567-Q");
    for (size_t limit = 2; limit < 50; limit++) {
        static const char whole[] = "....Q-1234567-Q....................Q-1234567-Q....";
        AUTO_CAPTURE struct capture capture = {.limit = limit};
        AUTO_BUFFER struct buffer text = {0};

        capture_add(&capture, whole, strlen(whole));
        capture_render(&capture, &text);
        redact_buffer(&text);
        assert_null(strpbrk(text.data, "Q-"));
    }
}

static void bytes_that_are_not_utf8_are_replaced(void **state)
{
    static const char *const bad[] = {"\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82", "\x80"};

    (void)state;
    assert_int_equal(utf8_valid_prefix("a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80", 10), 10);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        AUTO_BUFFER struct buffer text = {0};

        text_append_lossy(&text, bad[i], strlen(bad[i]));
        assert_int_equal(text.size, 3 * strlen(bad[i]));
    }
}

static void json_prints_short_reals_and_reads_back_equal(void **state)
{
    static const char expected[] =
        "{\"z\":[0.1,1.0,1e+300,0.30000000000000004,-7],\"a\":\"\\u0000\\\"\\\\\\n\\u001f\"}";
    struct error err;
    AUTO_JSON json_t *value = json_parse(expected, strlen(expected), "text", 1, &err);
    AUTO_FREE char *text = json_to_string(value);

    (void)state;
    assert_string_equal(text, expected);
}

static char *as_jansson_reads(const struct buffer *text)
{
    AUTO_JSON json_t *value = json_loadb(text->data, text->size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

    return value ? json_to_string(value) : NULL;
}

static void the_quick_parser_agrees_with_jansson(void **state)
{
    static const char *const samples[] = {
        "{\"a\": [1, -0, 10, -25, 0.5, 1e3, true, false, null], \"a long key\": {\"\": []}, \"a\": {}} ",
        "[\"plain text of some length\", \"caf\xc3\xa9 \xf0\x9f\x98\x80 and so on\"]",
        "[\"\\\"\\u0000\\ud83d\\ude00\\\\\"]",
        "[999999999999999999, 9223372036854775807, -9223372036854775808]",
    };
    static const char letters[] = "{}[]\",:\\ \n\t\f\x1f\x7f\x80\xc3\xed-+.eE019tu";
    size_t agreed = 0;

    (void)state;
    for (uint64_t round = 0; round < 30000; round++) {
        AUTO_BUFFER struct buffer text = {0};

        buffer_append_string(&text, samples[round % COUNT_OF(samples)]);
        /* The NUL that ends `letters` is among them. */
        for (uint64_t change = 0; change < round / COUNT_OF(samples) % 3; change++)
            text.data[seed_derive(round, "place", change) % text.size] =
                letters[seed_derive(round, "letter", change) % sizeof letters];
        if (round % 7 == 6)
            buffer_resize(&text, 1 + seed_derive(round, "size", 0) % text.size);

        /* With no NUL after it, a sanitizer sees any read past the end. */
        AUTO_FREE char *exact = memcpy(allocate(text.size), text.data, text.size);
        AUTO_JSON json_t *value = json_parse_quickly(exact, text.size);
        AUTO_FREE char *expected = as_jansson_reads(&text);
        AUTO_FREE char *written = value ? json_to_string(value) : NULL;

        assert_true(value || round >= COUNT_OF(samples));
        if (value)
            assert_string_equal(written, expected ? expected : "a refusal");
        agreed += value != NULL;
    }
    assert_true(agreed > 10000);
}

static void each_byte_is_written_so_that_it_reads_back(void **state)
{
    (void)state;
    for (int byte = 0; byte < 0x80; byte++) {
        for (size_t place = 0; place < 20; place++) {
            char bytes[] = "twenty bytes in all.\xc3\xa9";
            AUTO_BUFFER struct buffer text = {0};

            bytes[place] = (char)byte;
            json_write_string(&text, bytes, sizeof bytes - 1);

            AUTO_JSON json_t *value =
                json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

            assert_int_equal(json_string_length(value), sizeof bytes - 1);
            assert_memory_equal(json_string_value(value), bytes, sizeof bytes - 1);
        }
    }
}

static void a_tree_deeper_than_any_path_is_removed_and_no_link_followed(void **state)
{
    char top[] = "/tmp/rollcage-test-XXXXXX";
    struct error err;

    (void)state;
    assert_non_null(mkdtemp(top));
    AUTO_FD int root = open(top, O_RDONLY | O_CLOEXEC);
    AUTO_FD int dir = dup(root);

    assert_int_equal(make_folders(root, "kept/inside", 0700, &err), 0);
    for (int depth = 0; depth < 1500; depth++) {
        AUTO_FD int parent = take_fd(&dir);

        assert_int_equal(mkdirat(parent, "deep", 0700), 0);
        dir = openat(parent, "deep", O_RDONLY | O_CLOEXEC);
    }
    assert_int_equal(symlinkat("../kept", root, "deep/link"), 0);
    assert_int_equal(remove_tree(root, "deep", &err), 0);
    assert_int_equal(faccessat(root, "deep", F_OK, 0), -1);
    assert_int_equal(faccessat(root, "kept/inside", F_OK, 0), 0);
    assert_int_equal(remove_tree(AT_FDCWD, top, &err), 0);
}

static void wait_three_times(void *argument)
{
    enum error_kind *kinds = argument;
    struct condition never = {0};
    struct error err;

    condition_wait(&never, deadline_in(0.001), &err);
    kinds[0] = err.kind;
    for (int i = 1; i < 3; i++) {
        condition_wait(&never, NO_DEADLINE, &err);
        kinds[i] = err.kind;
    }
}

static void cancel_a_waiter(void *argument)
{
    const enum error_kind *kinds = argument;
    struct fiber *waiter = fiber_start(wait_three_times, argument);
    struct error err;

    while (kinds[0] != ERROR_TIMEOUT)
        fiber_sleep_until(deadline_in(0.001), &err);
    fiber_cancel(waiter);
    fiber_join(waiter);
}

static void a_wait_times_out_and_cancellation_sticks(void **state)
{
    enum error_kind kinds[3] = {0};

    (void)state;
    fiber_main(cancel_a_waiter, kinds);
    assert_int_equal(kinds[0], ERROR_TIMEOUT);
    assert_int_equal(kinds[1], ERROR_CANCELLED);
    assert_int_equal(kinds[2], ERROR_CANCELLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(capture_is_the_same_however_the_bytes_are_cut),
        cmocka_unit_test(no_cut_leaves_a_piece_of_a_secret),
        cmocka_unit_test(bytes_that_are_not_utf8_are_replaced),
        cmocka_unit_test(json_prints_short_reals_and_reads_back_equal),
        cmocka_unit_test(the_quick_parser_agrees_with_jansson),
        cmocka_unit_test(each_byte_is_written_so_that_it_reads_back),
        cmocka_unit_test(a_tree_deeper_than_any_path_is_removed_and_no_link_followed),
        cmocka_unit_test(a_wait_times_out_and_cancellation_sticks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
