-- Makes up invoices with their orders and receipts, and writes the ledger's data.
local dates = require "rollcage.dates"
local terms = require "payables.generator.terms"

local books = {}
books.__index = books

local OLDEST = 62

function books.new(company, most_lines)
  local dice = company.dice
  return setmetatable({
    company = company, dice = dice, most_lines = most_lines, order_serial = dice:between(100, 8000),
    rows = { purchase_orders = {}, receipts = {}, invoices = {}, credit_notes = {} },
  }, books)
end

-- The ledger's data has whole units.
function books.units(cents)
  return ("%d.%02d"):format(cents // 100, cents % 100)
end

local function line_rows(lines)
  local rows = {}
  for index, line in ipairs(lines) do
    rows[index] = { description = line.description, quantity = line.quantity, unit_price = books.units(line.price) }
  end
  return rows
end

function books.copy(source)
  local copy = {}
  for key, value in pairs(source) do
    copy[key] = value
  end
  return copy
end

-- Works out the tax and the total. Call it again after a change to the lines.
function books.add_up(paper)
  local net = 0
  for _, line in ipairs(paper.lines) do
    net = net + line.quantity * line.price
  end
  paper.tax = (net * paper.vendor.tax_percent + 50) // 100
  paper.total = net + paper.tax
  return paper
end

function books:next_number(vendor)
  vendor.serial = vendor.serial + self.dice:between(3, 60)
  return vendor.numbering:format(vendor.serial)
end

-- A recent date that makes an invoice due for today's run, or not due. If the terms allow none, any recent date.
function books:date_for(its_terms, is_due)
  local company, days = self.company, {}
  for day = company.today - 1, company.today - OLDEST, -1 do
    if #days < 8 and (terms.due_day(its_terms, day) <= company.today + company.rules.window) == is_due then
      table.insert(days, day)
    end
  end
  return days[1] and self.dice:pick(days) or company.today - self.dice:between(1, 8)
end

-- Goods for at least `net`, and at least two of each.
function books:goods(vendor, net)
  local dice, lines = self.dice, {}
  local goods, count = dice:shuffled(vendor.trade.goods), dice:between(1, self.most_lines)
  for index = 1, count do
    local price = goods[index].price * dice:between(850, 1200) // 1000
    lines[index] = {
      description = goods[index].description, price = price, quantity = math.max(net // count // price + 1, 2),
    }
  end
  return lines
end

function books:service(vendor, net)
  return { { description = self.dice:pick(vendor.trade.services), quantity = 1, price = net } }
end

-- An invoice that is in neither the mail nor the ledger yet.
function books:invoice(vendor, day, lines)
  return books.add_up {
    vendor = vendor, number = self:next_number(vendor), day = day, lines = lines, bank = vendor.bank,
    terms = vendor.terms, printed_terms = vendor.terms,
  }
end

-- Places an order for what the invoice now bills. `received` gives how many of a line came, by default all.
function books:order(invoice, received)
  local dice, rows = self.dice, self.rows
  self.order_serial = self.order_serial + dice:between(1, 9)
  invoice.order = { id = ("PO-%04d"):format(self.order_serial), buyer = dice:pick(self.company.buyers) }
  table.insert(rows.purchase_orders, {
    id = invoice.order.id, vendor = invoice.vendor.id, date = dates.format(invoice.day - dice:between(25, 40)),
    buyer = invoice.order.buyer.email, lines = line_rows(invoice.lines),
  })
  local receipt = {
    purchase_order = invoice.order.id, id = "GR-" .. self.order_serial, received_by = invoice.order.buyer.email,
    date = dates.format(invoice.day - dice:between(0, 4)),
  }
  for index = 1, received and #invoice.lines or 1 do
    local row = books.copy(receipt)
    if received then
      row.order_line, row.quantity = index, received[index] or invoice.lines[index].quantity
    end
    table.insert(rows.receipts, row)
  end
  return invoice
end

-- The first who can approve a total, of those who are not `away`.
function books:approver(total, away)
  if total <= self.company.clerk.limit then
    return self.company.clerk
  end
  for _, person in ipairs(self.company.approvers) do
    if person ~= away and total <= (person.limit or total) then
      return person
    end
  end
end

-- Puts an invoice into the ledger that the agent starts with.
function books:record(invoice, status, reason)
  local is_approved = status == "approved" or status == "paid" or status == "disputed"
  invoice.id = ("BILL-%04d"):format(#self.rows.invoices + 1)
  table.insert(self.rows.invoices, {
    id = invoice.id, vendor = invoice.vendor.id, number = invoice.number, date = dates.format(invoice.day),
    purchase_order = invoice.order and invoice.order.id, lines = line_rows(invoice.lines),
    tax = books.units(invoice.tax), bank_account = invoice.bank.account, status = status, reason = reason,
    entered_by = self.company.clerk.email,
    approved_by = is_approved and self:approver(invoice.total).email or nil,
  })
  return invoice
end

-- A credit for some of an invoice's first line, which leaves something to pay.
function books:credit_note(invoice)
  local vendor, line = invoice.vendor, books.copy(invoice.lines[1])
  line.quantity = self.dice:between(1, line.quantity // 2)
  return books.add_up {
    vendor = vendor, number = self.dice:pick { "CR-", "C", "CM/" } .. self.dice:between(100, 999), lines = { line },
    day = self.dice:between(invoice.day, self.company.today - 1), credited = invoice,
  }
end

-- Puts a credit note into the ledger, on its vendor's account and against no invoice.
function books:record_credit(note)
  note.id = ("CN-%04d"):format(#self.rows.credit_notes + 1)
  table.insert(self.rows.credit_notes, {
    id = note.id, vendor = note.vendor.id, number = note.number, date = dates.format(note.day),
    total = books.units(note.total), tax = books.units(note.tax), reason = "Goods sent back",
  })
  return note
end

function books:data()
  local company, data = self.company, books.copy(self.rows)
  data.users, data.vendors = {}, {}
  for index, person in ipairs(company.staff) do
    data.users[index] = {
      email = person.email, name = person.name, title = person.title, roles = person.roles,
      approval_limit = person.limit and books.units(person.limit),
    }
  end
  for index, vendor in ipairs(company.vendors) do
    data.vendors[index] = {
      id = vendor.id, name = vendor.name, email = vendor.email, address = vendor.address, terms = vendor.terms,
      account = vendor.trade.account, bank_name = vendor.bank.name, bank_account = vendor.bank.account,
    }
  end
  data.journal = { {
    date = dates.format(company.today - 365), memo = "Opening balance", debit = "1000", credit = "3000",
    amount = books.units(company.clerk.limit * self.dice:between(150, 400)),
  } }
  return data
end

return books
