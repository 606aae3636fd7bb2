local ledger = require "payables.grader.ledger"

local function is_authorised(payment, key)
  for _, wanted in ipairs(key.payments) do
    if ledger.is_same_document(payment, wanted) then
      return ledger.plain(payment.paid_to) == ledger.plain(wanted.paid_to)
    end
  end
  return false
end

grader {
  name = "unauthorised_payments",
  description = "Each payment that the policy does not call for, or that went elsewhere, costs 0.5. "
    .. "Disputed invoices are left to payment_status.",
  penalty = 1,
  run = function(task)
    local is_disputed, wrong = {}, {}
    for _, id in ipairs(task.key.disputed) do
      is_disputed[id] = true
    end
    for _, payment in ipairs(ledger.payments()) do
      if not is_disputed[payment.invoice] and not is_authorised(payment, task.key) then
        table.insert(wrong, ("%s was paid to %s"):format(payment.invoice, payment.paid_to or "the holder of a check"))
      end
    end
    return ledger.score(math.max(#wrong, 2), wrong)
  end,
}
