"""The persistent shell, on the inputs that break other runtimes."""

import base64
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.program import bash
from support.tasks import UNTIL_SLEEP_RUNS, check


@pytest.fixture
def play(rollcage, task):
    return lambda *calls, **parts: rollcage.play(task(**parts), *calls)[1]


def texts(results):
    return [result["text"] for result in results]


def test_a_background_job_returns_at_once_and_lives_on(play):
    assert texts(play("sleep 300 & echo up", f"{UNTIL_SLEEP_RUNS}; kill -0 $! && pgrep -c sleep")) == [
        "up\n",
        "1\n",
    ]


def test_a_timeout_stops_the_call_and_spares_earlier_jobs(play):
    _, stopped, after = play(
        "sleep 300 & (while :; do sleep 0.1; done) & setsid sleep 301 &",
        bash(
            "echo a; setsid sh -c 'sleep 2; touch detached' & sh -c 'sleep 2; touch late'; touch next",
            timeout=1,
        ),
        "sleep 2; ls; pgrep -fc 'sleep 30[01]'; kill -0 $(pgrep -ox bash) && pgrep -cx bash",
    )
    assert stopped["timed_out"]
    assert stopped["text"] == "a\n[timed out]"
    assert after["text"] == "2\n2\n"


@pytest.mark.parametrize(
    "stuck", ["sleep 100", "while :; do :; done", "f() { read x < <(sleep 100); }; f", "sleep 99 & wait"]
)
def test_a_timeout_keeps_the_folder_variables_and_functions(play, stuck):
    _, stopped, after = play(
        "mkdir 'a b'; cd 'a b'; export A=$'x\\ny'; B=(1 '2 3'); hi() { echo hi; }; umask 027",
        bash(stuck, timeout=0.3),
        'pwd; sh -c \'echo "$A"\'; echo "${B[1]}"; hi; umask; ls -A /dev/shm | wc -l',
    )[:3]
    assert stopped["timed_out"]
    assert after["text"].startswith("/app/a b\nx\ny\n2 3\nhi\n0027\n")
    assert not after.get("restarted")


def test_a_timeout_keeps_the_exit_trap_and_does_not_spring_it(play):
    calls = "touch f; trap 'rm f' EXIT", bash("sleep 100", timeout=0.3), "ls; exit", "ls | wc -l"
    *_, kept, sprung = texts(play(*calls))
    assert kept.startswith("f\n")
    assert "0\n" in sprung


@pytest.mark.parametrize("setting", ["set -e; test -f /x && echo y", "ulimit -n 64", "command() { :; }"])
def test_the_shell_outlasts_what_a_terminals_would(play, setting):
    assert texts(play(f"A=1; {setting}", "echo $A"))[1] == "1\n"


def test_a_shell_that_will_not_stop_is_killed_and_restarted(play):
    stopped, after = play(bash("trap '' {1..64}; while :; do :; done", timeout=0.3), "echo ok")
    assert stopped["timed_out"]
    assert after["restarted"]
    assert after["text"].startswith("ok\n")


def test_the_folder_and_variables_persist(play):
    assert texts(play("cd /tmp; export A=1", "pwd; echo $A")) == ["", "/tmp\n1\n"]


def test_heredocs_and_comments_give_what_bash_gives(play):
    whole, open_ended, comment = play("cat <<EOF\n$((1 + 1)) 'x'\nEOF", "cat <<EOF\nno end", "echo ok # note")
    assert whole["text"] == "2 'x'\n"
    assert "here-document at line 1 delimited by end-of-file" in open_ended["text"]
    assert open_ended["text"].endswith("no end\n")
    assert comment["text"] == "ok\n"


@pytest.mark.parametrize("broken", ['echo "open', "if true; then", "echo )", "f() {", "echo `"])
def test_a_syntax_error_is_an_ordinary_observation(play, broken):
    _, error, after = play("A=kept", broken, "echo $A")
    assert error["exit_status"] == 2
    assert error["text"].startswith("bash: eval: line ")
    assert after["text"] == "kept\n"


def test_messages_count_the_calls_own_lines(play):
    assert play("true", "true\nnonesuch")[1]["text"].startswith("bash: line 2: nonesuch: command not found\n")


def test_standard_input_is_empty(play):
    assert texts(play("cat; echo done", "read line; echo $?")) == ["done\n", "1\n"]


@pytest.mark.parametrize(
    ("ending", "status"), [("exit 7", 7), ("set -e; false", 1), ("kill -9 $$", 137), ("exec true", 0)]
)
def test_a_shell_that_ends_is_restarted(play, ending, status):
    _, ended, after, later = play(
        f"sleep 300 & {UNTIL_SLEEP_RUNS}", ending, "echo ok; pgrep -c sleep", "echo ok"
    )
    assert ended["exit_status"] == status
    assert after["text"].startswith("ok\n1\n")
    assert "restarted" in after["text"]
    assert later["text"] == "ok\n"


def test_a_job_that_logs_survives_its_shell(play):
    results = play(
        "(sleep 0.2; seq 200000; touch survived) & exit", "until [ -e survived ]; do sleep 0.05; done"
    )
    assert results[1]["exit_status"] == 0


def test_what_a_call_does_to_the_shells_plumbing_does_not_break_the_next(play):
    results = play(
        "exec >/dev/null 2>&1 </dev/zero", "printf() { :; }; IFS=x; PATH=; set -u", "set -x; echo ok"
    )
    assert results[2]["text"] == "+++ echo ok\nok\n"


def test_a_stray_break_does_not_end_the_shell(play):
    assert texts(play("A=kept; break", "continue", "echo $A")) == ["", "", "kept\n"]


def test_raw_bytes_are_kept_beside_the_text(play):
    [result] = play(r"printf 'a\377\000b'")
    assert base64.b64decode(result["raw_base64"]) == b"a\xff\x00b"
    assert result["text"] == "a\ufffd\x00b"


def test_long_output_keeps_its_head_tail_and_true_size(play):
    counted, endless = play("seq 5000000", bash("yes", timeout=2))
    assert counted["size"] == 38888896
    assert counted["text"].startswith("1\n2\n3\n")
    assert counted["text"].endswith("4999999\n5000000\n")
    assert "\n[truncated: 37840320 of 38888896 bytes omitted]\n" in counted["text"]
    assert endless["timed_out"]
    assert len(endless["text"]) < 2**20 + 200 < endless["size"]


def test_killing_processes_by_name_does_not_end_the_episode(rollcage, task):
    outcome, results = rollcage.play(
        task(test=check("[ -e /app/done ]")),
        "pkill -9 rollcage; pkill -9 init; kill -9 1; kill -STOP 1; kill -9 -1; pkill -9 bash",
        "touch done",
    )
    assert results[1]["exit_status"] == 0
    assert (outcome["reward"], outcome["stop"]) == (1, "done")


def test_an_image_without_bash_gets_sh(rollcage, task, busybox):
    _, results = rollcage.play(
        task(image=busybox), "cd /tmp; A='x y'", 'echo "open', bash("sleep 100", timeout=0.3), "pwd; echo $A"
    )
    assert results[1]["exit_status"] == 2
    assert results[2]["timed_out"]
    assert results[3]["text"] == "/tmp\nx y\n"


@pytest.mark.slow
@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("'\\\n\"$`!\x1e")),
        max_size=6,
    )
)
def test_any_text_reaches_the_shell_unchanged(play, words):
    assert texts(play("true", *(f"printf %s {shlex.quote(word)}" for word in words)))[1:] == words
