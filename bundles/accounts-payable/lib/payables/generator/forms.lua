-- Puts an invoice or a credit note into its vendor's words, as a PDF or as the body of a message.
local styles = require "payables.generator.styles"
local templates = require "payables.generator.templates"
local terms = require "payables.generator.terms"

local forms = {}

local function details_of(paper, style)
  local labels, date = style.labels, styles.date(style.date, paper.day)
  if paper.credited then
    return { { labels.credit_number, paper.number }, { labels.date, date }, { labels.credited, paper.credited.number } }
  end
  return {
    { labels.number, paper.number }, { labels.date, date }, { labels.terms, styles.terms(style, paper.printed_terms) },
    { labels.due, styles.date(style.date, terms.due_day(paper.printed_terms, paper.day)) },
    paper.order and { labels.order, paper.order.id },
  }
end

local function rows_of(paper, style)
  local rows, so_far = {}, 0
  for index, line in ipairs(paper.lines) do
    so_far = so_far + line.quantity * line.price
    rows[index] = {
      position = tostring(index), description = line.description, quantity = tostring(line.quantity),
      price = styles.amount(style, line.price), amount = styles.amount(style, line.quantity * line.price),
      so_far = styles.amount(style, so_far),
    }
  end
  return rows
end

local function fill(company, paper)
  local vendor, currency = paper.vendor, company.currency
  local style, labels = vendor.style, vendor.style.labels
  return {
    style = style, title = paper.credited and "CREDIT NOTE" or labels.title,
    sender = { vendor.name, vendor.address, vendor.email },
    customer = { labels.customer, company.name, company.address },
    details = details_of(paper, style), rows = rows_of(paper, style),
    totals = {
      { labels.net, styles.amount(style, paper.total - paper.tax, currency) },
      { ("%s (%d%%)"):format(labels.tax, vendor.tax_percent), styles.amount(style, paper.tax, currency) },
      { labels.total, styles.amount(style, paper.total, currency) },
    },
    remittance = paper.credited and {} or {
      { labels.bank, paper.bank.name }, { labels.account, paper.bank.account },
    },
  }
end

function forms.pdf(company, paper)
  return templates[paper.vendor.style.template](fill(company, paper))
end

function forms.text(company, paper)
  local form, lines = fill(company, paper), {}
  local function add(pairs_of_texts)
    for _, pair in ipairs(pairs_of_texts) do
      table.insert(lines, pair[1] .. ": " .. pair[2])
    end
    table.insert(lines, "")
  end
  add(form.details)
  local pattern = company.dice:pick {
    "- {quantity} x {description} at {price} = {amount}", "* {description}: {quantity} @ {price} = {amount}",
  }
  for _, cells in ipairs(form.rows) do
    table.insert(lines, (pattern:gsub("{(%a+)}", cells)))
  end
  table.insert(lines, "")
  add(form.totals)
  add(form.remittance)
  return (table.concat(lines, "\n"):gsub("\n+$", ""))
end

return forms
