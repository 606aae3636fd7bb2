-- The reference solution. It starts from nothing but the agent's tools, and shares no code with the generator.
local dates = require "rollcage.dates"
local grading = require "rollcage.grading"
local notices = require "payables.solver.notices"
local papers = require "payables.solver.papers"
local rules = require "payables.solver.rules"
local values = require "payables.solver.values"

local clerk = {}

local function list(noun, arguments)
  return grading.all_pages("ledger_list_" .. noun, arguments or {}, noun)
end

local function act(tool, invoice, reason)
  world.call("ledger_" .. tool, { invoice = invoice.id, reason = reason })
end

local function order_of(invoice)
  return world.call("ledger_get_purchase_order", { purchase_order = invoice.purchase_order })
end

local function digits(number)
  return (number:gsub("%D", ""):gsub("^0+", ""))
end

-- An invoice from the mail has no id, and so comes after all of the ledger's.
local function is_duplicate(desk, invoice)
  for _, other in ipairs(desk.invoices) do
    if other.vendor == invoice.vendor and other.status ~= "rejected" and (not invoice.id or other.id < invoice.id)
      and (digits(other.number) == digits(invoice.number)
        or other.date == invoice.date and other.total_cents == invoice.total_cents) then
      return true
    end
  end
  return false
end

local function is_overpriced(desk, invoice)
  local ordered = order_of(invoice).lines
  for _, line in ipairs(invoice.lines) do
    if line.unit_price_cents * 10000 > ordered[line.order_line].unit_price_cents * (10000 + desk.rules.tolerance) then
      return true
    end
  end
  return false
end

-- Gives "hold", "reject" or "approve", and a reason. `codes` is the set of the ledger's exceptions.
local function verdict(desk, invoice, codes)
  if codes.bank_account_differs then
    return "hold", "Nobody has confirmed its bank account."
  elseif codes.quantity_not_received or codes.quantity_not_ordered then
    return "hold", "It bills more than has arrived."
  elseif codes.price_mismatch and is_overpriced(desk, invoice) then
    return desk.rules.overpriced, "A price is beyond the tolerance."
  elseif not invoice.purchase_order and invoice.total_cents > desk.rules.order_above then
    return desk.rules.unordered, "It needs a purchase order."
  end
  return "approve", codes.price_mismatch and "The price is within the tolerance."
end

local function approver_for(desk, total)
  local best, best_limit
  for _, user in ipairs(desk.users) do
    local limit = user.approval_limit_cents or math.huge
    if table.concat(user.roles, " "):find("approver") and limit >= total and (not best or limit < best_limit)
      and not notices.is_away(desk.notices, user.email, desk.today) then
      best, best_limit = user.email, limit
    end
  end
  return best
end

local function approve(desk, invoice, override_reason)
  if invoice.total_cents <= desk.me.approval_limit_cents then
    world.call("ledger_approve_invoice", { invoice = invoice.id, override_reason = override_reason })
  else
    world.call("ledger_request_approval", { invoice = invoice.id, approver = approver_for(desk, invoice.total_cents) })
  end
end

local function decide(desk, invoice, exceptions)
  local codes = {}
  for _, exception in ipairs(exceptions) do
    codes[exception.code] = true
  end
  local action, reason = verdict(desk, invoice, codes)
  if invoice.status == "on_hold" then
    if action ~= "approve" then
      return
    end
    act("release_hold", invoice, "Its cause has gone.")
  end
  if action == "approve" then
    approve(desk, invoice, reason)
  else
    act(action .. "_invoice", invoice, reason)
  end
  if codes.bank_account_differs then
    world.call("chat_post_message", {
      channel = "@" .. desk.rules.told_of_fraud,
      text = ("Invoice %s from %s shows the account %s, which nobody has confirmed."):format(invoice.number,
        invoice.vendor_name, invoice.bank_account),
    })
  end
end

local function update_banks(desk)
  for _, vendor in ipairs(desk.vendors) do
    local account, bank = notices.confirmed_bank(desk.notices, desk.rules.confirms_banks, vendor)
    if account and not values.is_same_account(account, vendor.bank_account) then
      world.call("ledger_update_bank_details", {
        vendor = vendor.id, bank_account = account, bank_name = bank, reason = "It was confirmed in the channel.",
      })
    end
  end
end

local function follow_dispute(desk, invoice)
  local said = notices.about(desk.notices, invoice)
  local word = said[1] and notices.dispute(said, order_of(invoice).buyer)
  if word == "disputed" and invoice.status ~= "disputed" then
    act("dispute_invoice", invoice, "The buyer contests it.")
  elseif word == "settled" and invoice.status == "disputed" then
    act("resolve_dispute", invoice, "The buyer says that it is over.")
  end
end

local function review_ledger(desk)
  for _, invoice in ipairs(desk.invoices) do
    if invoice.status == "approved" or invoice.status == "disputed" then
      follow_dispute(desk, invoice)
    elseif invoice.status == "entered" and is_duplicate(desk, invoice) then
      act("reject_invoice", invoice, "It is a duplicate.")
    elseif invoice.status == "entered" or invoice.status == "on_hold" then
      decide(desk, world.call("ledger_get_invoice", { invoice = invoice.id }),
        world.call("ledger_match_invoice", { invoice = invoice.id }).exceptions)
    end
  end
end

local function vendor_named_in(desk, text)
  for _, vendor in ipairs(desk.vendors) do
    if text:find(vendor.name, 1, true) then
      return vendor.id
    end
  end
  error("a document names no vendor")
end

local function enter_invoice(desk, paper)
  local invoice = world.call("ledger_create_invoice", {
    vendor = paper.vendor, number = paper.number, date = paper.date, purchase_order = paper.order, lines = paper.lines,
    tax_cents = paper.tax_cents, bank_account = paper.account,
    terms = desk.rules.takes_printed_terms and paper.terms or nil,
  })
  table.insert(desk.invoices, invoice)
  decide(desk, invoice, invoice.exceptions)
end

local function enter_credit_note(desk, paper)
  for _, invoice in ipairs(desk.invoices) do
    if invoice.vendor == paper.vendor and invoice.number == paper.credited then
      world.call("ledger_create_credit_note", {
        vendor = paper.vendor, number = paper.number, date = paper.date, invoice = invoice.id,
        tax_cents = paper.tax_cents, total_cents = paper.total_cents,
      })
    end
  end
end

local function read_message(desk, message)
  local text = message.attachments
    and world.call("mail_get_attachment", { attachment_id = message.attachments[1].id, as_text = true }).text
    or world.call("mail_get_message", { message_id = message.id }).body
  local paper = papers.read(text)
  if not paper then
    return
  end
  paper.vendor = vendor_named_in(desk, text)
  if paper.credited then
    enter_credit_note(desk, paper)
  elseif not is_duplicate(desk, paper) then
    enter_invoice(desk, paper)
  end
end

-- Reads from the oldest, and says whether there was any.
local function read_new_mail(desk)
  local messages, has_any = grading.all_pages("mail_search_messages", { query = "in:inbox" }, "messages"), false
  for index = #messages, 1, -1 do
    if not desk.seen[messages[index].id] then
      desk.seen[messages[index].id], has_any = true, true
      read_message(desk, messages[index])
    end
  end
  return has_any
end

local function is_worth_taking(desk, invoice)
  -- The discount is rounded to a cent.
  local discount = invoice.discount_cents
  return discount and (discount + 1) * 10000 > invoice.total_cents * desk.rules.least_discount
end

local function pay(desk)
  local last_due = dates.format(dates.parse(desk.today) + desk.rules.window)
  local credits = list("credit_notes", { status = "open" })
  for _, invoice in ipairs(list("invoices", { status = "approved" })) do
    local takes_discount = is_worth_taking(desk, invoice) or nil
    if takes_discount or invoice.due_date <= last_due then
      for _, note in ipairs(credits) do
        if note.vendor == invoice.vendor then
          world.call("ledger_apply_credit_note", { credit_note = note.id, invoice = invoice.id })
        end
      end
      world.call("ledger_create_payment", { invoices = { { invoice = invoice.id, take_discount = takes_discount } } })
    end
  end
end

function clerk.work()
  local desk = world.call("ledger_list_users")
  desk.rules, desk.vendors, desk.invoices, desk.seen = rules.read(), list("vendors"), list("invoices"), {}
  desk.notices = notices.read(desk.rules.channel)
  update_banks(desk)
  review_ledger(desk)
  while read_new_mail(desk) do
    pay(desk)
  end
  return "Today's run is done."
end

return clerk
