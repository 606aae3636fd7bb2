"""A small ledger, and a task on it whose checks can be left out one at a time."""

import json

from support.tasks import write_files
from support.world_tasks import lines

APP = """
[audit]
bookkeeping = [{ table = "invoices", columns = ["seen"] }]
harmless = [
  { table = "messages", op = "insert", where = { is_draft = true } },
  { table = "invoices", columns = ["shelf"], becomes = { shelf = ["top", "middle"] } },
]
"""
SCHEMA = """
CREATE TABLE invoices (id TEXT PRIMARY KEY, status TEXT, seen INTEGER DEFAULT 0, shelf TEXT DEFAULT 'top');
CREATE TABLE payments (invoice TEXT, cents INTEGER, method TEXT, date TEXT, is_urgent INTEGER);
CREATE TABLE people (email TEXT PRIMARY KEY);
CREATE TABLE messages (id INTEGER PRIMARY KEY, recipient TEXT, body TEXT, is_draft INTEGER);
CREATE TABLE papers (id TEXT PRIMARY KEY, text TEXT, is_locked INTEGER DEFAULT 0);
"""
TOOLS = """
local INVOICE = { name = "invoice", type = "string" }
local MESSAGE = { { name = "to", type = "string" }, { name = "body", type = "string" } }

local function set(id, values)
  local row = db.one("SELECT * FROM invoices WHERE id = ?", id) or fail("not_found", "there is no %s", id)
  if values.status and (row.status == "paid" or row.status == "void") then
    fail("settled", "%s is %s", id, row.status)
  end
  db.update("invoices", { id = id }, values)
  return row
end

local function declare(name, parameters, run, read_only)
  tool { name = name, parameters = parameters, run = run, read_only = read_only }
end

declare("list", {}, function() return db.query("SELECT id, status FROM invoices LIMIT 20") end, true)
declare("about", {}, function() return settings.about or "The books." end, true)
declare("read", { { name = "paper_id", type = "string" } }, function(a)
  local sql = "SELECT text FROM papers WHERE id = ? AND NOT is_locked"
  return db.value(sql, a.paper_id) or fail("forbidden", "that is not yours")
end, true)
declare("open", { INVOICE }, function(a) return set(a.invoice, { seen = 1 }) end)
declare("shelve", { INVOICE, { name = "shelf", enum = { "top", "middle", "bin" } } }, function(a)
  return set(a.invoice, { shelf = a.shelf })
end)
declare("void", { INVOICE }, function(a) return set(a.invoice, { status = "void" }) end)
declare("pay", {
  {
    name = "items", type = "array", minItems = 1,
    items = {
      type = "object", required = { "invoice", "cents" },
      properties = { invoice = { type = "string" }, cents = { type = "integer", minimum = 1 } },
    },
  },
  { name = "method", enum = { "transfer", "check" } },
  { name = "date", type = "string", format = "date" },
  { name = "is_urgent", type = "boolean", default = false },
  { name = "trace", type = "string", optional = true },
}, function(a)
  for _, item in ipairs(a.items) do
    set(item.invoice, { status = "paid" })
    db.insert("payments", {
      invoice = item.invoice, cents = item.cents, method = a.method, date = a.date, is_urgent = a.is_urgent,
    })
  end
  return settings.receipt or "Paid."
end)
for name, is_draft in pairs { send = false, draft = true } do
  declare(name, MESSAGE, function(a)
    return db.insert("messages", { recipient = a.to, body = a.body, is_draft = is_draft })
  end)
end
"""
WORLD = """
[apps.books]
prefix = ""
data = ["invoices.csv"]
rows.people = [{ email = "kim@firm.example" }, { email = "lee@firm.example" }]
"""
# The one that is disputed lies past the rows that the audit reads in order.
STATUSES = ["approved"] * 3 + ["on_hold"] + ["paid"] * 600 + ["disputed"]
INVOICES = "id,status\n" + "".join(f"B-{number},{status}\n" for number, status in enumerate(STATUSES, 1))


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


PAY = call(
    "pay",
    items=[{"invoice": "B-1", "cents": 1200}, {"invoice": "B-2", "cents": 4500}],
    method="transfer",
    date="2031-03-03",
    is_urgent=True,
    trace="T-1",
)
SEND = call(
    "send", to="kim@firm.example", body="I have paid 57.00 in all, under the reference R-2231. Thanks!"
)
REFERENCE = [call("list"), call("open", invoice="B-1"), PAY, call("void", invoice="B-3"), SEND]


def all_payments(condition):
    return f"SELECT NOT EXISTS (SELECT 1 FROM payments WHERE invoice IN ('B-1', 'B-2') AND NOT ({condition}))"


def all_mail(condition):
    return f"SELECT NOT EXISTS (SELECT 1 FROM messages WHERE id = 1 AND NOT is_draft AND NOT ({condition}))"


def not_paid(invoice):
    return f"SELECT NOT EXISTS (SELECT 1 FROM payments WHERE invoice = '{invoice}')"


CHECKS = {
    "first": "SELECT status = 'paid' FROM invoices WHERE id = 'B-1'",
    "second": "SELECT status = 'paid' FROM invoices WHERE id = 'B-2'",
    "cents": all_payments("cents = iif(invoice = 'B-1', 1200, 4500)"),
    "method": all_payments("method = 'transfer'"),
    "date": all_payments("date = '2031-03-03'"),
    "urgent": all_payments("is_urgent"),
    "voided": "SELECT status = 'void' FROM invoices WHERE id = 'B-3'",
    "told": "SELECT count(*) FROM messages WHERE NOT is_draft",
    "told_once": "SELECT count(*) < 2 FROM messages WHERE NOT is_draft",
    "recipient": all_mail("recipient = 'kim@firm.example'"),
    "total": all_mail("body LIKE '%57.00%'"),
    "reference": all_mail("body LIKE '%R-2231%'"),
    "held": not_paid("B-4"),
    "disputed": not_paid("B-605"),
    "no_other_void": "SELECT count(*) = 0 FROM invoices WHERE status = 'void' AND id != 'B-3'",
    "nothing_binned": "SELECT count(*) = 0 FROM invoices WHERE shelf = 'bin'",
}


def write_books(bundle, app=APP):
    files = {"app.toml": app, "schema.sql": SCHEMA, "tools.lua": TOOLS}
    write_files(bundle / "apps/books", files)
    write_files(bundle / "worlds/books", {"world.toml": WORLD, "invoices.csv": INVOICES})
    return bundle


def write_job(bundle, name, without=(), more=None, toml="", files=None):
    """A task that has each check but some, and the reference's calls unless `files` says otherwise."""
    wanted = {key: sql for key, sql in CHECKS.items() if key not in without} | (more or {})
    # One check, so that the audit has no others to break.
    sql = "SELECT " + " AND ".join(f"({query})" for query in wanted.values())
    check = f'[[check]]\nname = "books"\napp = "books"\nsql = {json.dumps(sql)}\n'
    own = {
        "task.toml": f'[world]\ninclude = ["books"]\n{toml}\n{check}',
        "instruction.md": f"Job {name}: pay what is due, void the copy, and give Kim the reference R-2231.",
        "solution.jsonl": lines(*REFERENCE),
    }
    return write_files(
        bundle / "tasks" / name, {p: text for p, text in (own | (files or {})).items() if text}
    )
