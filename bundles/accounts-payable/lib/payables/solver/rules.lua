-- Finds the policy that is in force on the drive, and reads the company's own figures and choices from it.
local grading = require "rollcage.grading"
local values = require "payables.solver.values"

local rules = {}

local function latest_edition()
  local latest, latest_date
  for _, file in ipairs(grading.all_pages("drive_search_files", { query = "type:file" }, "files")) do
    local text = world.call("drive_read_file", { file = file.id, as_text = true }).text:gsub("%s+", " ")
    local date = values.date(text:match("In force from (.-)%.") or "")
    if date and date > (latest_date or "") then
      latest, latest_date = text, date
    end
  end
  return latest or error("the drive has no policy")
end

function rules.read()
  local text = latest_edition()
  local function find(...)
    for _, pattern in ipairs { ... } do
      local found = text:match(pattern)
      if found then
        return found
      end
    end
    error("the policy has nothing like: " .. ...)
  end
  local function action(...)
    return find(...):find("reject") and "reject" or "hold"
  end
  return {
    channel = find("(#%l+)"),
    takes_printed_terms = find("The terms (.-) apply"):find("printed") ~= nil,
    tolerance = values.percent(find("at most ([%d.]+)%% above", "unit prices is ([%d.]+)%%")),
    overpriced = action("has a higher one, (.-)%.", "goes beyond that, (.-)%."),
    order_above = values.amount(find("total is over (%S+)", "total of up to (%S+)")),
    unordered = action("If it names none, (.-)%.", "lacks one, (.-)%."),
    confirms_banks = find("%((%S+)%) has confirmed"),
    told_of_fraud = find("%((%S+)%) one direct message"),
    window = tonumber(find("due within (%d+) days", "at most (%d+) days away")),
    least_discount = values.percent(find("([%d.]+)%% or more", "at least ([%d.]+)%%")),
  }
end

return rules
