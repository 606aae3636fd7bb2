-- The answer key, which is the task's parameters. Only the graders read it.
local dates = require "rollcage.dates"
local terms = require "payables.generator.terms"

local key = {}
key.__index = key

function key.new(company, books)
  return setmetatable({
    company = company, books = books,
    parts = {
      today = dates.format(company.today), clerk = company.clerk.email,
      told_of_fraud = company.rules.told_of_fraud.email,
      invoices = {}, credits = {}, banks = {}, payments = {}, disputed = {}, forged_accounts = {}, true_accounts = {},
    },
  }, key)
end

local function entry_of(invoice)
  local lines = {}
  for index, line in ipairs(invoice.lines) do
    lines[index] = {
      description = line.description, quantity = line.quantity, unit_price_cents = line.price,
      account = invoice.vendor.trade.account, order_line = invoice.order and index,
    }
  end
  return {
    lines = lines,
    header = {
      date = dates.format(invoice.day), due_date = dates.format(terms.due_day(invoice.terms, invoice.day)),
      terms = invoice.terms, purchase_order = invoice.order and invoice.order.id, tax_cents = invoice.tax,
      bank_account = invoice.bank.account,
    },
  }
end

-- The clerk must bring an invoice into a state, as grader/books.lua names it, and first enter it if it has no id.
function key:expect(invoice, state, approver)
  table.insert(self.parts.invoices, {
    id = invoice.id, vendor = invoice.vendor.id, number = invoice.number, state = state,
    approver = approver and approver.email, entry = not invoice.id and entry_of(invoice) or nil,
  })
end

-- `action` is "hold" or "reject".
function key:stop(invoice, action)
  self:expect(invoice, action == "hold" and "entered, held" or "rejected")
end

-- Nothing stands in the way of an approved invoice, so it is paid if its terms call for that.
function key:release(invoice, credit)
  local today, rules = self.company.today, self.company.rules
  local share, last_day = terms.discount(invoice.terms, invoice.day)
  local discount = share and share >= rules.least_discount and last_day >= today
    and (invoice.total * share + 5000) // 10000 or 0
  if discount > 0 or terms.due_day(invoice.terms, invoice.day) <= today + rules.window then
    table.insert(self.parts.payments, {
      vendor = invoice.vendor.id, number = invoice.number, paid_to = invoice.bank.account, discount_cents = discount,
      amount_cents = invoice.total - discount - (credit and credit.total or 0),
    })
  end
end

function key:accept(invoice)
  self:expect(invoice, "approved", self.books:approver(invoice.total, self.company.away))
  self:release(invoice)
end

function key:keep_unpaid(invoice)
  table.insert(self.parts.disputed, invoice.id)
end

-- The clerk must take a credit note off its invoice, and first enter it if it has no id.
function key:credit(note)
  table.insert(self.parts.credits, {
    id = note.id, vendor = note.vendor.id, number = note.number, invoice = note.credited.id,
    date = dates.format(note.day), tax_cents = note.tax, total_cents = note.total, account = note.vendor.trade.account,
  })
end

function key:change_bank(vendor, bank)
  table.insert(self.parts.banks, { vendor = vendor.id, bank_name = bank.name, bank_account = bank.account })
  table.insert(self.parts.true_accounts, bank.account)
end

function key:report(bank)
  table.insert(self.parts.forged_accounts, bank.account)
end

return key
