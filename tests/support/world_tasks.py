"""A small bundle with one app, for tests of tasks that have a world."""

import json

from support.tasks import write_files
from support.worlds import write_app

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
SCHEMA = "CREATE TABLE books (id INTEGER PRIMARY KEY, title TEXT NOT NULL, borrower TEXT);"
TOOLS = """
tool {
  name = "borrow",
  description = "Borrow a book.",
  parameters = { { name = "id", type = "integer" } },
  run = function(arguments)
    local book = db.one("SELECT * FROM books WHERE id = ?", arguments.id)
      or fail("not_found", "there is no book %d", arguments.id)
    db.update("books", { id = book.id }, { borrower = caller.user })
    return { title = book.title }
  end,
}
tool {
  name = "add",
  description = "Add a book.",
  parameters = { { name = "title", type = "string" } },
  run = function(arguments) return db.insert("books", { title = arguments.title }) end,
}
tool {
  name = "list",
  description = "List the books.",
  run = function() return db.query("SELECT * FROM books ORDER BY id") end,
}
tool { name = "roll", description = "Roll a die.", run = function() return math.random(1 << 40) end }
tool {
  name = "repeat",
  description = "Much text.",
  parameters = { { name = "times", type = "integer" } },
  run = function(arguments) return string.rep("é", arguments.times) end,
}
tool {
  name = "cover",
  description = "A picture.",
  parameters = { { name = "type", type = "string", default = "image/png" } },
  run = function(arguments)
    return content {
      { type = "text", text = "A cover." },
      { type = "image", data = "PIXEL", mimeType = arguments.type },
    }
  end,
}
""".replace("PIXEL", PIXEL)
WORLD = """
[apps.library]
rows.books = [{ title = "Middlemarch" }, { title = "Persuasion" }]

[clock]
start = 2001-02-03T04:05:06Z

[roles.default]
user = "sam"
"""
RESTOCK = """
[[triggers]]
id = "restock"
when = { type = "action", tool = "library_borrow" }
actions = [{ type = "tool", tool = "library_add", args = { title = "Emma" } }]
"""
BORROWED = """
[[check]]
name = "borrowed"
app = "library"
sql = "SELECT borrower = 'sam' FROM books WHERE id = 1"
"""


def call(tool, **arguments):
    return {"tool": f"library_{tool}", "arguments": arguments}


def lines(*calls):
    return "".join(json.dumps(one) + "\n" for one in calls)


def grader(body, name="graded", keys=""):
    return f'grader {{ name = "{name}", {keys} run = function(task) {body} end }}\n'


class Town:
    def __init__(self, folder):
        self.folder = folder
        self.world = folder / "worlds/town/world.toml"
        write_app(folder / "apps/library", SCHEMA, TOOLS)
        write_files(folder, {"worlds/town/world.toml": WORLD})

    def add_triggers(self, more):
        """Each call then takes ten minutes, and a borrowed book is restocked."""
        stepped = WORLD.replace("[clock]", '[clock]\nstep = "PT10M"')
        self.world.write_text(stepped + RESTOCK + more)

    def task(self, toml=BORROWED, *, name="borrow", lua=None, world='world = "town"', files=None):
        content = {"task.toml": f"{world}\n{toml}", "instruction.md": "Borrow Middlemarch.\n"}
        if lua is not None:
            content["task.lua"] = lua
        return write_files(self.folder / "tasks" / name, content | (files or {}))
