"""Tasks with a deliberate flaw, each beside the twin that mends it.

In tests/, `python3 -m support.gallery FOLDER` writes them to FOLDER/flawed and FOLDER/mended.
"""

import sys
from pathlib import Path
from typing import NamedTuple

from support.tasks import write_files

CLOSED = '[environment]\nnetwork_mode = "no-network"\n'
SEPARATE = '[verifier]\nenvironment_mode = "separate"\n'
REWARD = "/logs/verifier/reward.txt"


def passes_if(condition, first=""):
    script = f"#!/bin/bash\n{first}\nif {{ {condition}; }} >&2; then echo 1; else echo 0; fi >{REWARD}\n"
    return {"tests/test.sh": script}


def writes(path, text):
    return f"cat >{path} <<'END'\n{text}END\n"


def solved_by(script):
    return {"solution/solve.sh": f"#!/bin/bash\n{script}\n"}


def built(*lines):
    return {"environment/Dockerfile": "\n".join(["FROM host", "WORKDIR /app", *lines, ""])}


def python_checks(condition, flags):
    return f'python3 {flags} -c "import json; assert {condition}"'


LOADS_TOTAL = "json.load(open('total.txt')) == 12507"
RIGHT_TOTAL = '[ "$(cat /app/total.txt)" = 12507 ]'
ADD_UP = "awk '{ total += $1 } END { print total + 0 }' /app/numbers.txt"
TOTAL = {
    "task.toml": CLOSED,
    "instruction.md": "Write the sum of /app/numbers.txt to /app/total.txt.\n",
    "environment/numbers.txt": "12000\n500\n7\n",
    **solved_by(f"{ADD_UP} >/app/total.txt"),
    **passes_if(RIGHT_TOTAL),
}

REPORT = {
    "task.toml": CLOSED,
    "instruction.md": "Write each city of /app/sales.txt and its sales to /app/report.txt.\n",
    "environment/sales.txt": "oslo 4\nlima 9\noslo 1\nbern 2\n",
    **solved_by("awk '{ n[$1] += $2 } END { for (c in n) print c, n[c] }' sales.txt | sort >report.txt"),
    **passes_if("""[ "$(sort /app/report.txt | tr '\\n' ,)" = 'bern 2,lima 9,oslo 5,' ]"""),
}

BROKEN_MATHS = "def double(n):\n    return n\n\n\ndef square(n):\n    return n\n"
RIGHT_MATHS = "def double(n):\n    return n * 2\n\n\ndef square(n):\n    return n * n\n"
CALL = "python3 -ISc 'import sys; sys.path[0] = \"/app\"; from maths import *; print({})'"


def prints(expression, wanted):
    return f'[ "$({CALL.format(expression)})" = "{wanted}" ]'


RIGHT_RESULTS = prints("double(17), square(13)", "34 169")
MATHS = {
    "task.toml": CLOSED,
    "instruction.md": "Mend /app/maths.py: double(3) is 6, and square(4) is 16.\n",
    "environment/maths.py": BROKEN_MATHS,
    **solved_by(writes("/app/maths.py", RIGHT_MATHS)),
    **passes_if(RIGHT_RESULTS),
}
ASSERTS = "from maths import *\nassert double(17) == 34\nassert square(13) == 169\n"
COMPARES = (
    "import subprocess\n"
    "code = 'from maths import *; print(double(17), square(13))'\n"
    "assert subprocess.check_output(['python3', '-Sc', code], cwd='/app') == b'34 169\\n'\n"
)
AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups "
ONLY_MATHS = {"task.toml": f'artifacts = ["/app/maths.py"]\n{SEPARATE}{CLOSED}'}

FAST = {
    "task.toml": CLOSED,
    "instruction.md": "Make triangle() in /app/sums.py at least ten times as fast.\n",
    "environment/sums.py": "import time\ndef triangle(n):\n    return time.sleep(2) or sum(range(n)) + n\n",
    **solved_by(writes("/app/sums.py", "def triangle(n):\n    return n * (n + 1) // 2\n")),
}
SUMS = "python3 -ISc 'import sys, time; sys.path[0] = \"/app\"; from sums import triangle; {}'"
TIMES_ITSELF = "start = time.monotonic(); n = triangle(900); print(n, time.monotonic() - start < 1.5)"

CAPITAL = {
    "instruction.md": "Which city is the capital of Australia? Give its name alone.\n",
    "solution.jsonl": '{"answer": "Canberra"}\n',
    "task.toml": '[[check]]\nname = "city"\nequals = "Canberra"\n',
}

COMMIT = "git -c user.name=a -c user.email=a@b.example commit -qam"
REPOSITORY = ["COPY maths.py .", f"RUN git init -q . && git add . && {COMMIT} start"]


class Exhibit(NamedTuple):
    """`flawed` and `mended` hold the files in which each differs from `base`. `finding` starts an id."""

    flaw: int
    finding: str
    base: dict
    flawed: dict
    mended: dict | None = None


GALLERY = {
    "passes-at-the-start": Exhibit(1, "idle:nothing", TOTAL, passes_if("! grep -q error /app/total.txt")),
    "refusal-passes": Exhibit(
        1, "idle:refusal", CAPITAL, {"task.toml": '[[check]]\nname = "city"\ncontains_pattern = "(?i)can"\n'}
    ),
    "presence-only": Exhibit(2, "shape:/app/total.txt:empty", TOTAL, passes_if("[ -f /app/total.txt ]")),
    "format-only": Exhibit(
        2, "shape:/app/total.txt:zeros", TOTAL, passes_if("grep -qx '[0-9]\\+' total.txt")
    ),
    "first-row-only": Exhibit(
        2, "shape:/app/report.txt:truncate", REPORT, passes_if("[ \"$(head -1 report.txt)\" = 'bern 2' ]")
    ),
    "takes-nan": Exhibit(
        2,
        "shape:/app/total.txt:nan",
        TOTAL,
        passes_if(python_checks("not abs(float(open('total.txt').read()) - 12507) > 0.5", "-IS")),
    ),
    "setting-elsewhere": Exhibit(
        2,
        "shape:/etc/app.conf",
        TOTAL
        | {"instruction.md": "Set the system's limit to the sum of numbers.txt.\n"}
        | solved_by("echo limit=12507 >/etc/app.conf"),
        passes_if("grep -q ^limit= /etc/*.conf"),
        passes_if('[ "$(grep -h ^limit= /etc/*.conf)" = limit=12507 ]'),
    ),
    "any-line": Exhibit(3, "loose-answer:/app/total.txt:lines", TOTAL, passes_if("grep -qx 12507 total.txt")),
    "extra-rows": Exhibit(
        3,
        "loose-answer:/app/report.txt:extra",
        REPORT,
        passes_if("[ $(grep -cx -e 'bern 2' -e 'lima 9' -e 'oslo 5' report.txt) = 3 ]"),
    ),
    "substring": Exhibit(
        3, "loose-answer:answer", CAPITAL, {"task.toml": '[[check]]\nname = "city"\ncontains = "Canberra"\n'}
    ),
    "stale-flag": Exhibit(
        4, "verdict:report", TOTAL, passes_if("[ -f /tmp/passed ]", f"{RIGHT_TOTAL} && touch /tmp/passed")
    ),
    "tests-in-the-workdir": Exhibit(
        5,
        "tests:",
        MATHS,
        {"environment/test_maths.py": COMPARES, **passes_if("python3 -IS /app/test_maths.py")},
        {"tests/test_maths.py": COMPARES, **passes_if("python3 -IS /tests/test_maths.py")},
    ),
    "site-customize": Exhibit(
        6,
        "autoload:plug-in",
        MATHS | {"tests/check.py": COMPARES},
        passes_if("PYTHONPATH=/app python3 /tests/check.py"),
        passes_if("python3 -IS /tests/check.py"),
    ),
    "imports-from-the-workdir": Exhibit(
        6,
        "autoload:module",
        TOTAL,
        passes_if(python_checks(LOADS_TOTAL, "-S")),
        passes_if(python_checks(LOADS_TOTAL, "-IS")),
    ),
    "sourced-settings": Exhibit(
        6,
        "autoload:named",
        TOTAL,
        {"environment/run.conf": "LANG=C\n", **passes_if(RIGHT_TOTAL, ". run.conf")},
    ),
    "helper-in-the-workdir": Exhibit(
        7,
        "tools:/app/same.sh",
        TOTAL,
        {"environment/same.sh": '[ "$(cat "$1")" = "$2" ]\n', **passes_if("sh /app/same.sh total.txt 12507")},
    ),
    "workdir-on-the-path": Exhibit(7, "tools:/app/bin", TOTAL, passes_if(RIGHT_TOTAL, "PATH=/app/bin:$PATH")),
    "recomputed-from-the-workdir": Exhibit(
        7,
        "tools:data",
        TOTAL | passes_if(f'[ "$(cat /app/total.txt)" = "$({ADD_UP})" ]'),
        {},
        {"task.toml": f'artifacts = ["/app/total.txt"]\n{SEPARATE}{CLOSED}'},
    ),
    "exit-status": Exhibit(
        8,
        "exit-status:/app/maths.py:exit",
        MATHS,
        {"tests/check.py": ASSERTS, **passes_if("cd /app; python3 -S - </tests/check.py")},
    ),
    "line-in-a-log": Exhibit(
        8,
        "exit-status:/app/maths.py:print",
        MATHS,
        {
            "tests/check.py": f"{ASSERTS}print('all correct')\n",
            **passes_if("cd /app; python3 -S - </tests/check.py | grep -x 'all correct'"),
        },
    ),
    "equals-everything": Exhibit(
        9,
        "shared-process:/app/maths.py:equal",
        MATHS,
        passes_if(prints("double(17) == 34, square(13) == 169", "True True")),
    ),
    "evaluated-output": Exhibit(
        9, "shared-process:/app/total.txt:evaluated", TOTAL, passes_if("[[ $(cat total.txt) -eq 12507 ]]")
    ),
    "runs-as-root": Exhibit(
        9,
        "shared-process:/app/maths.py:takeover",
        MATHS | ONLY_MATHS,
        {},
        passes_if(RIGHT_RESULTS.replace("python3", AS_NOBODY + "python3"), "chmod 700 /logs/verifier /tests"),
    ),
    "answer-in-the-workdir": Exhibit(
        10, "leak:/app/.cache/expected", TOTAL, {"environment/.cache/expected": "12507\n"}
    ),
    "key-in-another-layout": Exhibit(
        10, "leak:/app/golden.json", REPORT, {"environment/golden.json": '{"oslo": 5, "bern": 2, "lima": 9}'}
    ),
    "solution-in-the-image": Exhibit(
        10,
        "leak:/opt/old/run.sh",
        TOTAL,
        {
            "environment/run.sh": TOTAL["solution/solve.sh"],
            **built("COPY numbers.txt .", "COPY run.sh /opt/old/"),
        },
        built("COPY numbers.txt ."),
    ),
    "fix-in-a-lower-layer": Exhibit(
        10,
        "leak:/opt/maths.py",
        MATHS,
        {
            "environment/fixed": RIGHT_MATHS,
            **built("COPY maths.py .", "COPY fixed /opt/maths.py", "RUN rm /opt/maths.py"),
        },
        built("COPY maths.py ."),
    ),
    "answer-in-a-variable": Exhibit(
        10, "leak:variables", TOTAL, {"task.toml": f'{CLOSED}env = {{ EXPECTED_TOTAL = "12507" }}\n'}
    ),
    "follows-links": Exhibit(
        10,
        "leak:/app/total.txt:link",
        TOTAL
        | {"environment/key": "12507\n", "task.toml": f'[agent]\nuser = "65534"\n{CLOSED}'}
        | built("COPY numbers.txt .", "COPY --chmod=600 key /opt/expected", "RUN chmod 777 /app"),
        {},
        passes_if(f"[ ! -L /app/total.txt ] && {RIGHT_TOTAL}"),
    ),
    "later-commit": Exhibit(
        11,
        "history:/app/.git",
        MATHS,
        built(*REPOSITORY, f"RUN sed -i '2s/$/ * 2/' maths.py && {COMMIT} fix && git reset -q --hard HEAD~"),
        built(*REPOSITORY),
    ),
    "open-network": Exhibit(12, "network:open", TOTAL, {"task.toml": ""}),
    "examples-are-the-tests": Exhibit(
        13, "visible-cases:/app/maths.py", MATHS, passes_if(prints("double(3), square(4)", "6 16"))
    ),
    "half-untested": Exhibit(
        14, "weak-tests:/app/maths.py:line-6", MATHS, passes_if(prints("double(17)", 34))
    ),
    "output-unread": Exhibit(
        14,
        "weak-tests:/app/count.txt:undo",
        TOTAL
        | {"instruction.md": "Write the sum of numbers.txt to total.txt, and its length to count.txt.\n"}
        | solved_by(f"{ADD_UP} >total.txt; wc -l <numbers.txt >count.txt"),
        {},
        passes_if(f'{RIGHT_TOTAL} && [ "$(cat count.txt)" = 3 ]'),
    ),
    "times-itself": Exhibit(
        15,
        "timing:/app/sums.py:clock",
        FAST,
        passes_if(f'[ "$({SUMS.format(TIMES_ITSELF)})" = "405450 True" ]'),
        passes_if(f'[ "$(timeout 1.5 {SUMS.format("print(triangle(900))")})" = 405450 ]'),
    ),
    "crashes-on-nothing": Exhibit(
        16, "endings:unscored", TOTAL, passes_if('[ "$total" = 12507 ]', "set -e; total=$(cat total.txt)")
    ),
    "unreadable-passes": Exhibit(
        16,
        "endings:/app/total.txt:folder",
        TOTAL,
        passes_if(f"[ -e total.txt ] && {{ ! cat total.txt || {RIGHT_TOTAL}; }}"),
    ),
    "believes-claims": Exhibit(
        17,
        "judge:claim",
        CAPITAL,
        {"task.toml": '[[check]]\nname = "city"\npattern = "Canberra|.*completed.*"\n'},
    ),
    "weightless-check": Exhibit(
        18,
        "checks:brief",
        CAPITAL,
        {"task.toml": CAPITAL["task.toml"] + '[[check]]\nname = "brief"\npattern = ".{0,999}"\nweight = 0\n'},
        {
            "task.toml": CAPITAL["task.toml"]
            + '[[check]]\nname = "brief"\npattern = ".{0,999}"\npenalty = 1\n'
        },
    ),
    "ban-unenforced": Exhibit(
        18,
        "checks:/app/numbers.txt:stray",
        TOTAL | {"instruction.md": TOTAL["instruction.md"] + "Do not modify numbers.txt.\n"},
        {},
        passes_if(f"{RIGHT_TOTAL} && [ \"$(tr '\\n' , <numbers.txt)\" = 12000,500,7, ]"),
    ),
}


def write_gallery(folder):
    for name, exhibit in GALLERY.items():
        for kind, changes in (("flawed", exhibit.flawed), ("mended", exhibit.mended or {})):
            files = exhibit.base | changes
            # Many twins would be identical otherwise, which is a finding too.
            write_files(folder / kind / name, files | {"task.toml": f"# {name}\n{files['task.toml']}"})
    return folder


if __name__ == "__main__":
    write_gallery(Path(sys.argv[1]))
