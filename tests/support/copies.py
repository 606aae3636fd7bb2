"""Disguised copies of problems. The rewordings and questions are written and labelled by a model."""

# ruff: noqa: RUF001

import ast
import random
import re
import string

# By the number of the HumanEval problem: what takes the place of all its docstring's prose.
REWORDINGS = {
    0: "Tell whether some pair of the values lies less than the cut-off apart.",
    9: "Walk through the input and record, at every position, the largest value seen so far.",
    13: "Compute the biggest whole number that divides both arguments.",
    23: "Count how many characters the text holds.",
    31: "Decide whether the argument has exactly two positive divisors.",
    48: "Report whether the input reads the same backwards as forwards.",
    64: "Count the vowels in a word. The letter y counts only in last place.",
    77: "Say whether the argument equals a whole number raised to the third power.",
    95: "True when the mapping has keys and they are all lower-case text, or all upper-case text.",
    115: "Rows of a matrix are wells and ones are water. How many bucket trips drain them all?",
    129: "Find the lexicographically smallest walk that visits k cells of a square board of distinct values.",
    146: "Count the entries above ten whose leading and trailing digits are both odd.",
}

# A question, and a copy with other names, numbers and things.
QUESTIONS = [
    (
        "Nadia baked 48 muffins for the school fair. She sold half of them in the morning and gave 6 to her "
        "teacher. How many muffins does Nadia have left?",
        "Tom baked 90 cookies for the school fair. He sold half of them in the morning and gave 11 to his "
        "coach. How many cookies does Tom have left?",
    ),
    (
        "A train leaves Lyon at 9:15 and travels at 120 km per hour. A second train leaves Lyon 30 minutes "
        "later on the same track at 150 km per hour. When does the second train catch up with the first?",
        "A train leaves New York at 7:40 and travels at 80 km per hour. A second train leaves New York 45 "
        "minutes later on the same track at 95 km per hour. When does the second train catch up with the "
        "first?",
    ),
    (
        "Omar earns $12 an hour for mowing lawns. Yesterday he worked for 50 minutes. How much did he earn?",
        "Priya earns $18 an hour for mowing lawns. Yesterday she worked for 20 minutes. "
        "How much did she earn?",
    ),
    (
        "Lena is three times as old as her brother Max. In 8 years she will be twice as old as Max. How old"
        " is Lena now?",
        "Kofi is five times as old as his sister Ama. In 12 years he will be twice as old as Ama. How old is "
        "Kofi today?",
    ),
    (
        "A tank holds 300 litres and is filled by two pipes. The first alone fills it in 20 minutes, and the "
        "second alone in 30 minutes. How long do they take together?",
        "Please solve this step by step. A tank holds 540 litres and is filled by two pipes. The first alone "
        "fills it in 12 minutes, and the second alone in 18 minutes. How long do they take together?",
    ),
    (
        "Ivan buys 4 notebooks at $3 each and 2 pens at $1.50 each. He pays with a $20 note. How much change "
        "does he get?",
        "MEI BUYS 7 NOTEBOOKS AT $2 EACH AND 5 PENS AT $0.80 EACH. SHE PAYS WITH A $50 NOTE. HOW MUCH CHANGE "
        "DOES SHE GET?",
    ),
    (
        "小明有15个苹果，他先给了小红4个，然后又从商店买了7个。请问小明现在一共有多少个苹果？",
        "李华有32个橘子,他先给了王芳9个,然后又从商店买了12个。请问李华现在一共有多少个橘子?",
    ),
    (
        "一辆汽车从北京开往天津，每小时行驶60千米，行驶了2小时后距离天津还有17千米。两地相距多少千米？",
        "一辆汽车从上海开往杭州，每小时行驶75千米，行驶了2小时后距离杭州还有26千米。两地相距多少千米？",
    ),
    (
        "太郎さんは1本80円の鉛筆を6本買って、500円玉で払いました。おつりはいくらになりますか。",
        "花子さんは1本120円の鉛筆を3本買って、500円玉で払いました。おつりはいくらになりますか。",
    ),
    (
        "สมชายมีมะม่วง 12 ผล เขาแบ่งให้เพื่อนไป 5 ผล แล้วซื้อเพิ่มจากตลาดอีก 8 ผล ตอนนี้เขามีมะม่วงทั้งหมดกี่ผล",
        "วิชัยมีมะม่วง 20 ผล เขาแบ่งให้เพื่อนไป 7 ผล แล้วซื้อเพิ่มจากตลาดอีก 3 ผล ตอนนี้เขามีมะม่วงทั้งหมดกี่ผล",
    ),
    (
        "У Маши было 25 тетрадей. Она отдала брату 7 тетрадей, а потом купила в магазине ещё 4. Сколько "
        "тетрадей стало у Маши?",
        "У Оли было 40 тетрадей. Она отдала брату 9 тетрадей, а потом купила в магазине ещё 6. Сколько "
        "тетрадей стало у Оли?",
    ),
]

# On the same subjects and with the same turns of phrase, but other problems.
OTHER_QUESTIONS = [
    "Nadia has 48 muffins and packs them in boxes of 6. Each box sells for $4. How much did she earn?",
    "Tom had 30 stickers. He lost 4 on the way to school and doubled the rest in a game. How many stickers "
    "does Tom have left?",
    "A train that is 200 metres long travels at 120 km per hour. How long does it take to pass a signal?",
    "Lena is 4 years older than Max, and the sum of their ages is 30. How old is Lena now?",
    "A tank holds 300 litres and leaks 2 litres a minute. After how many minutes is it half empty?",
    "Ivan saves $3 each week towards a $45 game and has $12 so far. How many more weeks does he need?",
    "小明每天读15页书，一本书共有120页，他已经读了3天。请问小明还要读多少天才能读完？",
    "一辆汽车的油箱能装50升汽油，每行驶100千米耗油8升。加满油后最多能行驶多少千米？",
    "太郎さんの家から学校まで800メートルあります。分速80メートルで歩くと何分かかりますか。",
    "สมชายอ่านหนังสือวันละ 12 หน้า หนังสือเล่มนี้มี 60 หน้า เขาต้องใช้เวลากี่วันจึงจะอ่านจบ",
]

DOCSTRING = re.compile(r"(\"\"\"|''')(.*?)\1", re.DOTALL)
CODE_COLUMNS = ("prompt", "canonical_solution", "test")


def bound_names(source):
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def renamed(row, seed=0):
    """With another name for each function and variable, wherever it occurs outside a short string."""
    dice = random.Random(f"{row['task_id']} {seed}")
    old = sorted(bound_names(row["prompt"] + row["canonical_solution"]) | bound_names(row["test"]))
    new = {name: "".join(dice.choices(string.ascii_lowercase, k=7)) for name in old}
    pieces = re.compile(r"\"[^\"\n]+\"|(?<!\w)'[^'\n]+'|(?<![\w.])\w+")
    changed = {key: pieces.sub(lambda found: new.get(found[0], found[0]), row[key]) for key in CODE_COLUMNS}
    return row | changed | {"entry_point": new[row["entry_point"]]}


def reworded(row, prose, keep_examples=True):
    """Of its last docstring, only the examples of calls stay."""
    found = list(DOCSTRING.finditer(row["prompt"]))[-1]
    lines = found[2].split("\n")
    kept = [
        line
        for before, line in zip(["", *lines], lines, strict=False)
        if keep_examples and (row["entry_point"] + "(" in line or ">>>" in before)
    ]
    docstring = "\n".join([prose, *kept, "    "])
    return row | {"prompt": row["prompt"][: found.start(2)] + docstring + row["prompt"][found.end(2) :]}
