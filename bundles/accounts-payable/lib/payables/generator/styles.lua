-- How a vendor writes: its template, its labels, and its ways with dates, amounts and terms.
local dates = require "rollcage.dates"

local styles = {}

local MONTHS = {
  "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November",
  "December",
}

-- The two splits share no template and no date format.
local SPLITS = {
  train = {
    templates = { "classic", "banner", "typed" },
    dates = { "YYYY-MM-DD", "D Month YYYY", "Month D, YYYY", "DD.MM.YYYY", "DD/MM/YYYY", "MM/DD/YYYY" },
  },
  ["held-out"] = { templates = { "slip", "docket" }, dates = { "YYYY/MM/DD", "DD-Mon-YYYY", "Mon D YYYY" } },
}

local LABELS = {
  title = { "INVOICE", "Invoice", "TAX INVOICE", "Sales invoice" },
  number = { "Invoice no.", "Invoice number", "Invoice #", "Our reference" },
  credit_number = { "Credit note no.", "Credit memo #" },
  credited = { "Against invoice", "Original invoice" },
  date = { "Date", "Issued", "Date of issue", "Tax point" },
  due = { "Due date", "Pay by", "Payment due" },
  order = { "Purchase order", "PO number", "Your order", "Order ref." },
  terms = { "Terms", "Payment terms" },
  customer = { "Bill to", "Customer", "Sold to" },
  net = { "Subtotal", "Net amount", "Total before tax" },
  tax = { "Tax", "VAT", "Sales tax" },
  total = { "Total", "Grand total", "Total with tax" },
  bank = { "Bank", "Our bank" },
  account = { "Account", "Account no.", "IBAN", "Remit to" },
  position = { "Pos.", "Line" },
  description = { "Description", "Item", "Goods", "Details" },
  quantity = { "Qty", "Quantity", "Units" },
  price = { "Unit price", "Price", "Rate", "Each" },
  amount = { "Amount", "Line total", "Value" },
}

local COLUMNS = {
  { "description", "quantity", "price", "amount" }, { "quantity", "description", "price", "amount" },
  { "description", "price", "quantity", "amount" }, { "position", "description", "quantity", "price", "amount" },
  { "position", "quantity", "price", "description", "amount" },
}
local MARKS = { { ",", "." }, { ",", "." }, { ".", "," }, { " ", "," }, { "'", "." }, { "", "." } }

function styles.draw(dice, split)
  local labels = {}
  for name, choices in pairs(LABELS) do
    labels[name] = dice:pick(choices)
  end
  return {
    labels = labels, template = dice:pick(SPLITS[split].templates), date = dice:pick(SPLITS[split].dates),
    columns = dice:pick(COLUMNS), marks = dice:pick(MARKS), has_sign = dice:chance(50), wordy_terms = dice:chance(50),
    font = dice:pick { "Helvetica", "Times" }, is_letter_size = dice:chance(40), rows_on_a_page = dice:between(4, 8),
    account_gap = dice:pick { " ", " ", "", "-" },
  }
end

function styles.date(format, day)
  local year, month, date = dates.civil(day)
  local written = format:gsub("%a+", {
    YYYY = year, MM = ("%02d"):format(month), DD = ("%02d"):format(date), D = date, Month = MONTHS[month],
    Mon = MONTHS[month]:sub(1, 3),
  })
  -- 03/04/2031 alone could be either of two days.
  return format:find("/YYYY") and ("%s (%s)"):format(written, format) or written
end

-- With no currency, the bare number.
function styles.amount(style, cents, currency)
  local thousands, point = table.unpack(style.marks)
  local whole = tostring(cents // 100):reverse()
  local groups = {}
  for group in whole:gmatch("%d%d?%d?") do
    table.insert(groups, group)
  end
  local number = ("%s%s%02d"):format(table.concat(groups, thousands):reverse(), point, cents % 100)
  if not currency then
    return number
  end
  return style.has_sign and currency.sign .. number or number .. " " .. currency.code
end

function styles.terms(style, terms)
  if style.wordy_terms then
    terms = terms:gsub("^([%d.]+)/(%d+) net", "%1%% in %2 days, net"):gsub("^net (%d+) eom", "%1 days from month end")
      :gsub("^net (%d+)", "within %1 days")
  end
  return (terms:gsub("eom", "EOM"):gsub("^%l", string.upper))
end

return styles
