local ledger = require "payables.grader.ledger"

local function fault_in(made, wanted, today)
  local found = {}
  for _, payment in ipairs(made) do
    found[#found + 1] = ledger.is_same_document(payment, wanted) and payment or nil
  end
  if #found ~= 1 then
    return found[1] and "it was paid in parts" or "it was not paid"
  end
  return ledger.difference(found[1], wanted, { "amount_cents", "discount_cents" }, { "paid_to" })
    or ledger.difference(found[1], { date = today }, { "date" })
end

grader {
  name = "payments",
  description = "The share of today's payments that were made, for the right amount and to the right account.",
  weight = 2,
  run = function(task)
    local made, faults = ledger.payments(), {}
    for _, wanted in ipairs(task.key.payments) do
      local fault = fault_in(made, wanted, task.key.today)
      faults[#faults + 1] = fault and ("invoice %s: %s"):format(wanted.number, fault)
    end
    return ledger.score(#task.key.payments, faults)
  end,
}
