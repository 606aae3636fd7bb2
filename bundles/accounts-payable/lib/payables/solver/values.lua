-- Reads dates, amounts, accounts and terms, however they are written. Each gives nil for other text.
local dates = require "rollcage.dates"

local values = {}

local MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"

local function month_named(name)
  local place = MONTHS:find(name:sub(1, 3):lower(), 1, true)
  return place and (place + 3) // 4
end

-- As YYYY-MM-DD.
function values.date(text)
  local first, second, third = text:match("^(%w+)%W+(%w+)%W+(%w+)")
  if not first then
    return nil
  end
  local year, month, day = third, second, first
  if first:find("^%d%d%d%d$") then
    year, day = first, third
  elseif first:find("^%a") or text:find("MM/DD") then
    month, day = first, second
  end
  year, month, day = tonumber(year), tonumber(month) or month_named(month), tonumber(day)
  return year and month and day and dates.format(dates.day(year, month, day))
end

-- In cents. An amount always has two decimals.
function values.amount(text)
  local written = text:match("^%D-(%d[%d.,' ]*[.,]%d%d)%D*$")
  return written and tonumber((written:gsub("%D", "")))
end

-- In hundredths.
function values.percent(text)
  return math.floor(tonumber(text) * 100 + 0.5)
end

function values.is_same_account(a, b)
  return a:gsub("%W", "") == b:gsub("%W", "")
end

-- In the ledger's words.
function values.terms(text)
  text = text:lower()
  local percent, within, days = text:match("^([%d.]+)[/%%]%D*(%d+)%D+(%d+)")
  if percent then
    return ("%s/%s net %s"):format(percent, within, days)
  elseif text:find("receipt") then
    return "due on receipt"
  end
  return "net " .. text:match("%d+") .. ((text:find("eom") or text:find("month end")) and " eom" or "")
end

return values
