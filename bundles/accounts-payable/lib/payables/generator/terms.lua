-- Payment terms, in the ledger's words: "net 30", "net 15 eom", "2/10 net 30" or "due on receipt".
local dates = require "rollcage.dates"

local terms = {}

-- A share in hundredths of a percent as "2" or "2.5".
function terms.percent(share)
  return ("%g"):format(share / 100)
end

function terms.with_discount(share, within, days)
  return ("%s/%d net %d"):format(terms.percent(share), within, days)
end

function terms.due_day(text, day)
  if text:find("eom$") then
    local year, month = dates.civil(day)
    day = dates.day(year, month + 1, 0)
  end
  return day + tonumber(text:match("net (%d+)") or 0)
end

-- Gives the share in hundredths of a percent and the last day for it, or nil.
function terms.discount(text, day)
  local percent, within = text:match("^([%d.]+)/(%d+)")
  if percent then
    return math.floor(percent * 100 + 0.5), day + tonumber(within)
  end
end

return terms
