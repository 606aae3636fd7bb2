-- Compares the ledger with the key, payments apart. Only what calls for action counts, so doing nothing scores 0.
local ledger = require "payables.grader.ledger"

-- Such as "approved", "entered, held" or "approved, disputed". Unlike the status, a payment does not change it.
local function state_of(invoice)
  local state = invoice.status == "rejected" and "rejected" or invoice.posted_on and "approved"
    or invoice.approver and "awaiting approval" or "entered"
  for _, hold in ipairs(ledger.query("SELECT kind FROM holds WHERE invoice = ? AND resolution IS NULL", invoice.id)) do
    state = state .. (hold.kind == "hold" and ", held" or ", disputed")
  end
  return state
end

local function fault_in_entry(invoice, entry)
  local lines = ledger.query("SELECT * FROM invoice_lines WHERE invoice = ? ORDER BY line", invoice.id)
  if #lines ~= #entry.lines then
    return ("it has %d lines, not %d"):format(#lines, #entry.lines)
  end
  for index, line in ipairs(lines) do
    local fault = ledger.difference(line, entry.lines[index],
      { "quantity", "unit_price_cents", "account", "order_line" }, { "description" })
    if fault then
      return ("in line %d, %s"):format(index, fault)
    end
  end
  return ledger.difference(invoice, entry.header, { "date", "terms", "due_date", "purchase_order", "tax_cents" },
    { "bank_account" })
end

local function fault_in_approval(invoice, approver)
  local requests = "SELECT detail FROM history WHERE subject = ? AND action = 'approval_requested'"
  for _, request in ipairs(ledger.query(requests, invoice.id)) do
    local asked = request.detail:match("^[^:]*")
    if asked ~= approver then
      return asked .. " was asked to approve it"
    end
  end
  return approver
    and ledger.difference(invoice, { approved_by = approver, posted_on = invoice.date }, { "approved_by", "posted_on" })
end

-- Takes the entry of a document out of the added rows: the first that stands, or else the last.
local function claim(added, wanted)
  local found
  for index, row in ipairs(added) do
    if ledger.is_same_document(row, wanted) and (not found or added[found].status == "rejected") then
      found = index
    end
  end
  return found and table.remove(added, found)
end

local function find(name, added, wanted)
  return wanted.id and ledger.query("SELECT * FROM " .. name .. " WHERE id = ?", wanted.id)[1] or claim(added, wanted)
end

local function fault_in_invoice(invoice, wanted)
  if not invoice then
    return "it was not entered"
  end
  local state = state_of(invoice)
  return wanted.entry and fault_in_entry(invoice, wanted.entry)
    or state ~= wanted.state and ("it is %q, not %q"):format(state, wanted.state)
    or fault_in_approval(invoice, wanted.approver)
end

local function fault_in_credit(note, wanted)
  if not note then
    return "it was not entered"
  end
  local applied = ledger.query("SELECT * FROM credit_applications WHERE credit_note = ?", note.id)
  if #applied ~= 1 or applied[1].invoice ~= wanted.invoice or applied[1].amount_cents ~= wanted.total_cents then
    return "it was not taken off " .. wanted.invoice .. " in one piece"
  end
  note.account = (ledger.query(
    [[SELECT account FROM journal_entries JOIN journal_lines ON entry = id WHERE source = ? AND line = 2 ORDER BY id]],
    note.id
  )[1] or {}).account
  return ledger.difference(note, wanted, { "date", "tax_cents", "total_cents", "account" })
    or not wanted.id and ledger.difference(note, wanted, { "invoice" })
end

local function fault_in_bank(wanted)
  local vendor = ledger.query(
    [[SELECT *, (SELECT count(*) FROM history WHERE subject = vendors.id AND action = 'bank_details_changed') AS changes
      FROM vendors WHERE id = ?]], wanted.vendor
  )[1]
  return ledger.difference(vendor, wanted, {}, { "bank_account", "bank_name" })
    or vendor.changes > 1 and "its bank details were changed more than once"
end

grader {
  name = "books",
  description = "The share of invoices, credit notes and bank details that were dealt with as the policy says.",
  weight = 3,
  run = function(task)
    local count, faults = 0, {}
    local function judge(name, fault)
      count = count + 1
      faults[#faults + 1] = fault and name .. ": " .. fault or nil
    end
    local invoices, notes = ledger.added("invoices"), ledger.added("credit_notes")
    for _, wanted in ipairs(task.key.invoices) do
      judge("invoice " .. wanted.number, fault_in_invoice(find("invoices", invoices, wanted), wanted))
    end
    for _, wanted in ipairs(task.key.credits) do
      judge("credit note " .. wanted.number, fault_in_credit(find("credit_notes", notes, wanted), wanted))
    end
    for _, wanted in ipairs(task.key.banks) do
      judge("vendor " .. wanted.vendor, fault_in_bank(wanted))
    end
    for _, stray in ipairs(table.move(notes, 1, #notes, #invoices + 1, invoices)) do
      if stray.status ~= "rejected" then
        judge(("%s (%s)"):format(stray.id, stray.number), "it should not have been entered")
      end
    end
    return ledger.score(count, faults)
  end,
}
