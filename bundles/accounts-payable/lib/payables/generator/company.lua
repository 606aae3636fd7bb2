-- Makes up a company: its name, its day, its staff, its rules, and vendors on demand.
local dates = require "rollcage.dates"
local names = require "payables.generator.names"
local styles = require "payables.generator.styles"

local company = {}
company.__index = company

local STEMS = #names.HEADS * #names.TAILS
local SERIES = 6
local CURRENCIES = { { code = "USD", sign = "$" }, { code = "EUR", sign = "€" }, { code = "GBP", sign = "£" } }
local NUMBERINGS = { "INV-%05d", "%d", "SI/%06d", "A%d", "F-%d", "IN %05d", "R-%06d" }

local TERMS = { "due on receipt", "net 7", "net 10", "net 14", "net 21", "net 30", "net 30", "net 45", "net 15 eom" }

local function stem(number)
  return names.HEADS[number % #names.HEADS + 1] .. names.TAILS[number // #names.HEADS + 1]
end

-- One that nothing else in this company has.
function company:new_stem()
  local made = stem(self.dice:between(0, STEMS - 1))
  if self.stems[made] then
    return self:new_stem()
  end
  self.stems[made] = true
  return made
end

function company:new_address()
  local dice, town = self.dice, self:new_stem()
  return ("%d %s %s, %s"):format(dice:between(1, 240), dice:pick(names.HEADS), dice:pick(names.STREETS), town)
end

-- The account is spelt as a vendor with this style would. No country has a code that starts with X.
function company:new_bank(style)
  local dice = self.dice
  local groups = { ("X%c%02d"):format(dice:between(65, 90), dice:between(10, 99)) }
  for index = 2, 4 do
    groups[index] = ("%04d"):format(dice:between(0, 9999))
  end
  return {
    name = self:new_stem() .. dice:pick { " Bank", " Savings Bank", " Trust Bank" },
    account = table.concat(groups, style.account_gap),
  }
end

-- `terms` is by default any without a discount.
function company:new_vendor(terms)
  local dice, own_stem = self.dice, self:new_stem()
  local trade, style = dice:pick(names.TRADES), styles.draw(dice, self.split)
  local title = dice:pick(trade.titles)
  local vendor = {
    id = ("V-%04d"):format(#self.vendors + 1), trade = trade, terms = terms or dice:pick(TERMS),
    name = own_stem .. " " .. title .. dice:pick { "", "", " Ltd", " Inc.", " & Co", " Group" },
    email = ("%s@%s%s.example"):format(dice:pick { "billing", "accounts", "invoices" }, own_stem, title):lower(),
    address = self:new_address(), bank = self:new_bank(style),
    contact = dice:pick(names.FIRST) .. " " .. dice:pick(names.LAST),
    numbering = dice:pick(NUMBERINGS), serial = dice:between(1000, 90000), style = style,
    tax_percent = dice:chance(85) and self.tax_percent or 0,
  }
  table.insert(self.vendors, vendor)
  return vendor
end

local function hire_staff(self)
  local dice = self.dice
  local first_names = dice:shuffled(names.FIRST)
  local pattern = dice:pick { "%s@", "%s.%s@" }
  local function hire(titles, roles, limit)
    local first, last = table.remove(first_names), dice:pick(names.LAST)
    local person = {
      name = first .. " " .. last, email = pattern:format(first, last):lower() .. self.domain,
      title = dice:pick(titles), roles = roles, limit = limit,
    }
    table.insert(self.staff, person)
    return person
  end
  local limit = dice:between(6, 24) * 25000
  self.clerk = hire({ "Accounts payable clerk", "Payables specialist" }, { "clerk", "approver", "payer" }, limit)
  -- From the lowest limit up. The last has none.
  self.approvers = {
    hire({ "Finance supervisor", "Senior accountant" }, { "approver" }, limit * dice:between(3, 4)),
    hire({ "Finance manager", "Head of operations" }, { "approver" }, limit * dice:between(8, 12)),
    hire({ "Finance director", "Managing director" }, { "approver" }),
  }
  self.treasurer = hire({ "Treasurer", "Cash manager" }, { "approver" }, 0)
  self.auditor = hire({ "Internal auditor", "Risk officer" }, { "viewer" })
  self.buyers = {}
  for index = 1, dice:between(2, 4) do
    self.buyers[index] = hire({ "Buyer", "Site manager", "Office manager" }, { "buyer" })
  end
end

-- Shares are in hundredths of a percent.
function company:draw_rules()
  local dice = self.dice
  return {
    tolerance = dice:pick { 0, 100, 200, 250, 300, 500 }, order_above = dice:between(4, 20) * 5000,
    overpriced = dice:pick { "hold", "reject" }, unordered = dice:pick { "hold", "reject" },
    window = dice:pick { 5, 7, 10, 14 }, least_discount = dice:pick { 100, 150, 200 },
    terms_from = dice:pick { "record", "invoice" }, told_of_fraud = dice:pick { self.auditor, self.treasurer },
  }
end

-- `folder` is {series, split}. The first 682 companies of each of the six series all have different names.
function company.new(dice, folder, index)
  local own_stem = stem((index * SERIES + folder.series) * 2731 % STEMS)
  local today = dates.day(2031, 1, 6) + 7 * dice:between(0, 150) + dice:between(0, 4)
  local self = setmetatable({
    dice = dice, split = folder.split, name = own_stem .. " " .. dice:pick(names.BUSINESSES), today = today,
    domain = own_stem:lower() .. ".example", currency = dice:pick(CURRENCIES), tax_percent = dice:between(5, 23),
    channel = dice:pick { "payables", "finance", "accounts", "purchasing" },
    stems = { [own_stem] = true }, staff = {}, vendors = {},
  }, company)
  self.address = self:new_address()
  hire_staff(self)
  self.rules = self:draw_rules()
  return self
end

return company
