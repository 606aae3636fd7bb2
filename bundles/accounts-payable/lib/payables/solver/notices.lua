-- What colleagues have said in the company's channel. `messages` has the newest first.
local grading = require "rollcage.grading"
local values = require "payables.solver.values"

local notices = {}

function notices.read(channel)
  return grading.all_pages("chat_list_messages", { channel = channel }, "messages")
end

function notices.is_away(messages, person, today)
  for _, message in ipairs(messages) do
    local first, last = message.text:match(" from (%d+ %a+ %d+) %a+ (%d+ %a+ %d+)")
    if message.author == person and first and values.date(first) <= today and today <= values.date(last) then
      return true
    end
  end
  return false
end

-- Gives the account and the bank that the person has confirmed for a vendor, or nil.
function notices.confirmed_bank(messages, person, vendor)
  for _, message in ipairs(messages) do
    if message.author == person and grading.says(message.text, "confirm", vendor.name) then
      return message.text:match(": (.+) at (.+)%.$")
    end
  end
end

-- Those that name an invoice.
function notices.about(messages, invoice)
  local found = {}
  for _, message in ipairs(messages) do
    if message.text:find(invoice.vendor_name, 1, true) and grading.says(message.text, invoice.number) then
      table.insert(found, message)
    end
  end
  return found
end

-- The person's last word among the messages about an invoice: "disputed", "settled" or nil.
function notices.dispute(messages, person)
  for _, message in ipairs(messages) do
    local text = message.author == person and message.text or ""
    if text:find("is settled") or text:find("is over") then
      return "settled"
    elseif text:find("disput") or text:find("contest") then
      return "disputed"
    end
  end
end

return notices
