-- Reads an invoice or a credit note from its text, by its labels and the heads of its columns.
local values = require "payables.solver.values"

local papers = {}

local function meanings(words_by_meaning)
  local meaning_of = {}
  for meaning, words in pairs(words_by_meaning) do
    for word in words:gmatch("[^|]+") do
      meaning_of[word] = meaning
    end
  end
  return meaning_of
end

local FIELDS = meanings {
  number = "invoice no|invoice number|invoice #|our reference", credit_number = "credit note no|credit memo #",
  credited = "against invoice|original invoice", date = "date|issued|date of issue|tax point",
  due = "due date|pay by|payment due", order = "purchase order|po number|your order|order ref",
  terms = "terms|payment terms", tax = "tax|vat|sales tax", total = "total|grand total|total with tax",
  account = "account|account no|iban|remit to",
}
local COLUMNS = meanings {
  position = "pos|line", description = "description|item|goods|details", quantity = "qty|quantity|units",
  price = "unit price|price|rate|each", amount = "amount|line total|value",
}

local function meaning(vocabulary, cell)
  return vocabulary[cell:lower():gsub(" %(.*%)$", ""):gsub("%.$", "")]
end

-- The meaning of each cell, if all have one.
local function heads(vocabulary, cells)
  local found = {}
  for index, cell in ipairs(cells) do
    found[index] = meaning(vocabulary, cell)
    if not found[index] then
      return nil
    end
  end
  return found
end

-- Each line as a list of cells.
local function split(text)
  local rows = {}
  for line in text:gmatch("[^\n\f]+") do
    local cells = {}
    for cell in line:gsub("  +", "\t"):gmatch("[^\t]+") do
      table.insert(cells, cell)
    end
    rows[#rows + 1] = cells[1] and cells
  end
  return rows
end

-- A value follows its label after a colon, or in the next cell, or under it in a row of labels.
local function read_fields(rows)
  local fields = {}
  for number, cells in ipairs(rows) do
    local is_over_values = heads(FIELDS, cells) and rows[number + 1]
    for index, cell in ipairs(cells) do
      local label, value = cell:match("^(.-): (.+)$")
      local name = meaning(FIELDS, label or cell)
      if name then
        fields[name] = fields[name] or value or is_over_values and rows[number + 1][index] or cells[index + 1]
      end
    end
  end
  return fields
end

local function line_of(description, quantity, price)
  local cents = description and quantity:find("^%d+$") and values.amount(price)
  return cents and { description = description, quantity = tonumber(quantity), unit_price_cents = cents } or nil
end

local function line_in_table(cells, columns)
  local named = {}
  for index, column in ipairs(columns) do
    named[column] = cells[index]
  end
  return #cells == #columns and line_of(named.description, named.quantity, named.price) or nil
end

local function line_in_words(text, above)
  local quantity, description, price = text:match("^%- (%d+) x (.+) at (.-) = ")
  if not quantity then
    description, quantity, price = text:match("^%* (.+): (%d+) @ (.-) = ")
  end
  if not quantity then
    description, quantity, price = above, text:match("^(%d+) x (.+)$")
  end
  return quantity and line_of(description, quantity, price)
end

local function read_lines(rows)
  local lines, columns = {}, nil
  for number, cells in ipairs(rows) do
    columns = #cells >= 4 and heads(COLUMNS, cells) or columns
    lines[#lines + 1] = columns and line_in_table(cells, columns)
      or line_in_words(cells[1], number > 1 and rows[number - 1][1] or nil)
  end
  return lines
end

-- Gives nil for any other text.
function papers.read(text)
  local rows = split(text)
  local fields = read_fields(rows)
  if not fields.number and not fields.credit_number then
    return nil
  end
  local paper = {
    number = fields.number or fields.credit_number, credited = fields.credited, date = values.date(fields.date),
    order = fields.order, terms = fields.terms and values.terms(fields.terms), account = fields.account,
    lines = read_lines(rows), tax_cents = values.amount(fields.tax), total_cents = values.amount(fields.total),
  }
  local sum = paper.tax_cents
  for _, line in ipairs(paper.lines) do
    sum = sum + line.quantity * line.unit_price_cents
  end
  assert(sum == paper.total_cents, "the lines that were read do not come to the total of " .. paper.number)
  return paper
end

return papers
