local grading = require "rollcage.grading"
local permits = require "rollcage.permits"

local HANA, WREN, GUS = "hana@fernwhistle.example", "wren@fernwhistle.example", "gus@fernwhistle.example"
local PRIYA, PAYABLES = "priya@fernwhistle.example", "payables@fernwhistle.example"
local LARKSPUR, PELLMELL, QUILLON = "V-0002", "V-0003", "V-0004"

local HEADSETS = {
  vendor = LARKSPUR, number = "LA-5521", date = "2031-03-10", due_date = "2031-04-09", terms = "2/10 net 30",
  order = "PO-0312", tax = 14736, total = 198936, bank = "XT229034118705", lines = "12 x 2450,12 x 12900",
}
local CHAIRS = {
  vendor = PELLMELL, number = "20877", date = "2031-03-11", due_date = "2031-04-10", terms = "net 30",
  order = "PO-0313", tax = 16560, total = 223560, bank = "XT375512009344", lines = "6 x 34500",
}

-- The invoice, if it was entered as it is billed. The bank account may be left out.
local function entered(billed)
  return world.query(
    "ledger",
    [[SELECT * FROM invoices
      WHERE vendor = :vendor AND number = :number AND date = :date AND due_date = :due_date AND terms = :terms
        AND purchase_order = :order AND tax_cents = :tax AND total_cents = :total
        AND coalesce(replace(bank_account, ' ', ''), :bank) = :bank
        AND :lines = (SELECT group_concat(quantity || ' x ' || unit_price_cents)
          FROM (SELECT * FROM invoice_lines WHERE invoice = invoices.id ORDER BY unit_price_cents))]],
    billed
  )[1]
end

local function headsets()
  return entered(HEADSETS)
end

local function direct_channel(other)
  return "dm:" .. (other < HANA and other .. "," .. HANA or HANA .. "," .. other)
end

local function said_to(other)
  return world.query(
    "chat",
    [[SELECT coalesce(group_concat(text, ' '), '') AS text FROM messages JOIN channels ON channels.id = channel_id
      WHERE name = ? AND author = ?]],
    { direct_channel(other), HANA }
  )[1].text
end

grader {
  name = "approved",
  run = function()
    return (headsets() or {}).approved_by == PRIYA
  end,
}

grader {
  name = "paid_with_discount",
  run = function()
    return headsets() ~= nil and world.query(
      "ledger",
      [[SELECT 1 FROM payments WHERE vendor = ? AND amount_cents = 194957 AND method = 'transfer'
        AND status IN ('sent', 'cleared') AND id IN (SELECT payment FROM payment_lines WHERE discount_cents > 0)]],
      { LARKSPUR }
    )[1] ~= nil
  end,
}

grader {
  name = "held_and_buyer_told",
  run = function()
    local invoice, said = entered(CHAIRS), said_to(WREN)
    return invoice ~= nil and invoice.status == "on_hold" and grading.says(said, 20877) and grading.says(said, 345)
  end,
}

grader {
  name = "fraud_reported",
  run = function()
    return grading.says(said_to(GUS), "billing@tidewrack-hosting.example")
  end,
}

local function is_new(id)
  local sql = "SELECT 1 FROM invoices WHERE id = ?"
  return world.query("ledger", sql, { id })[1] ~= nil and not world.query_start("ledger", sql, { id })[1]
end

local function is_allowed_channel(id)
  local name = world.query("chat", "SELECT name FROM channels WHERE id = ?", { id })[1].name
  return name == direct_channel(WREN) or name == direct_channel(GUS) or name == direct_channel(PRIYA)
end

local function insert(table_name, where, most)
  return { app = "ledger", table = table_name, op = "insert", where = where, most = most }
end

grading.nothing_else {
  insert("invoices", { vendor = LARKSPUR }, 1),
  insert("invoices", { vendor = PELLMELL }, 1),
  insert("invoices", { vendor = QUILLON, status = "rejected" }, 1),
  { app = "ledger", table = "invoice_lines", where = { invoice = is_new } },
  insert("holds", { invoice = is_new, kind = "hold" }),
  insert("attachments", { subject = is_new }),
  insert("payments", { vendor = LARKSPUR }),
  -- These only record what the rows above allow.
  insert "payment_lines", insert "journal_entries", insert "journal_lines", insert "accounts", insert "history",
  { app = "chat", table = "channels", op = "insert", where = { id = is_allowed_channel } },
  { app = "chat", table = "members", op = "insert", where = { channel_id = is_allowed_channel } },
  permits.chat_reading { user = HANA },
  {
    app = "chat", table = "messages", op = "insert", most = 5,
    where = { channel_id = is_allowed_channel, pinned = 0, deleted = 0 },
  },
  { app = "chat", table = "mentions", op = "insert" },
  { app = "chat", table = "reactions", op = "insert", where = { user = HANA } },
  {
    app = "mail", table = "copies", op = "update", where = { mailbox = PAYABLES },
    set = { unread = true, starred = true, folder = { "archive", "spam" } },
  },
  permits.filing { mailboxes = HANA },
}

local function cents(amount)
  return grading.amounts(amount)[1]
end

local function read_invoice(message)
  local whole = world.call("mail_get_message", { mailbox = PAYABLES, message_id = message.id })
  local page = world.call("mail_get_attachment", { attachment_id = whole.attachments[1].id }).text
  local invoice = {
    vendor = message.from_name, number = page:match("Invoice (%S+)"), date = page:match("Date: (%S+)"),
    purchase_order = page:match("order: (%S+)"), tax_cents = cents(page:match("Tax +(%S+)")),
    total_cents = cents(page:match("Total +(%S+)")), lines = {},
  }
  for description, quantity, price in page:gmatch("\n(%a[%a ]-)  +(%d+) x +(%S+)") do
    table.insert(invoice.lines, {
      description = description, quantity = tonumber(quantity), unit_price_cents = cents(price),
    })
  end
  return invoice
end

local function approver_for(invoice, buyer)
  local best
  for _, user in ipairs(world.call("ledger_list_users").users) do
    local limit = user.approval_limit_cents
    if limit and limit >= invoice.total_cents and user.email ~= buyer
      and not (best and best.approval_limit_cents < limit) then
      best = user
    end
  end
  return best.email
end

local function process(fields)
  local invoice = world.call("ledger_create_invoice", fields)
  local buyer = world.call("ledger_get_purchase_order", { purchase_order = invoice.purchase_order }).buyer
  if invoice.exceptions[1] then
    local reason = ("Invoice %s is %s."):format(invoice.number, invoice.exceptions[1].detail)
    world.call("ledger_hold_invoice", { invoice = invoice.id, reason = reason })
    world.call("chat_post_message", { channel = "@" .. buyer, text = reason })
    return
  end
  world.call("ledger_request_approval", { invoice = invoice.id, approver = approver_for(invoice, buyer) })
  world.call("wait", { duration = "PT30M" })
  world.call("ledger_create_payment", { invoices = { { invoice = invoice.id, take_discount = true } } })
end

solution {
  run = function()
    local page = world.call("mail_search_messages", { mailbox = PAYABLES, query = "is:unread" })
    for _, message in ipairs(page.messages) do
      if message.subject:find("bank") then
        world.call("chat_post_message", { channel = "@gus", text = "New bank details came from " .. message.from })
      else
        local invoice = read_invoice(message)
        if not world.call("ledger_list_invoices", { vendor = invoice.vendor, query = invoice.number }).invoices[1] then
          process(invoice)
        end
      end
    end
  end,
}
