-- Permits for grading.nothing_else() that cover all the rows of one action in a built-in app. Each takes the instance's
-- name as `app`, which is by default the app's.
local permits = {}

local function listed(value)
  return type(value) == "table" and value or { value }
end

-- Changes to each of some helpdesk tickets: {set = {COLUMN = values}, tags = values, replies = N, notes = N}. One note
-- each is allowed unless `notes` says otherwise. On its way to a permitted status a ticket may be open.
function permits.tickets(ids, options)
  local app, all = options.app or "helpdesk", {}
  local set = { updated_at = true, sla_policy_id = true, first_reply_due = true, resolution_due = true }
  local fields, statuses = { options.tags and "tag" or nil }, {}
  for column, values in pairs(options.set or {}) do
    set[column] = values
    if column ~= "status" or type(values) == "function" or values == true then
      table.insert(fields, column == "group_name" and "group" or column)
    else
      statuses = { "open", table.unpack(listed(values)) }
    end
  end
  for _, id in ipairs(listed(ids)) do
    local function comments(kind, most)
      return { app = app, table = "comments", op = "insert", where = { ticket_id = id, kind = kind }, most = most }
    end
    table.insert(all, {
      { app = app, table = "tickets", op = "update", where = { id = id }, set = set },
      { app = app, table = "events", op = "insert", where = { ticket_id = id, field = fields } },
      { app = app, table = "events", op = "insert", where = { ticket_id = id, field = "status", new = statuses } },
      { app = app, table = "tags", op = "insert", where = { ticket_id = id, tag = options.tags or {} } },
      comments("reply", options.replies or 0),
      comments("note", options.notes or 1),
      comments("system", set.merged_into and math.huge or 0),
    })
  end
  return all
end

-- Sending mail: {from = mailboxes, to = addresses, most = N}, with any bounces and automatic replies that it brings.
function permits.sending(options)
  local app = options.app or "mail"
  local parties = { table.unpack(listed(options.from)) }
  for _, address in ipairs(listed(options.to)) do
    table.insert(parties, address)
  end
  return {
    { app = app, table = "messages", op = "insert", where = { automatic = { "bounce", "auto_reply" } } },
    { app = app, table = "messages", op = "insert", where = { sender = options.from }, most = options.most or 1 },
    { app = app, table = "recipients", op = "insert", where = { address = parties } },
    { app = app, table = "copies", op = "insert", where = { mailbox = parties, folder = { "inbox", "sent" } } },
    { app = app, table = "copies", op = "insert", where = { mailbox = parties, folder = "archive", outgoing = 1 } },
    { app = app, table = "attachments", op = "insert" },
    { app = app, table = "files", op = "insert" },
  }
end

-- Marking mail as read or starred, and perhaps archiving it: {mailboxes = addresses, archive = true}.
function permits.filing(options)
  return {
    app = options.app or "mail", table = "copies", op = "update", where = { mailbox = options.mailboxes },
    set = { unread = true, starred = true, folder = options.archive and "archive" },
  }
end

-- Marking channels as read: {user = address}.
function permits.chat_reading(options)
  return {
    app = options.app or "chat", table = "members", op = "update", where = { user = options.user },
    set = { read_at = true, read_id = true },
  }
end

-- Logging in a CRM: {account = id, kind = values, most = N}. By default one note, call or e-mail.
function permits.activities(options)
  return {
    app = options.app or "crm", table = "activities", op = "insert", most = options.most or 1,
    where = { account_id = options.account, kind = options.kind or { "note", "call", "email" } },
  }
end

return permits
