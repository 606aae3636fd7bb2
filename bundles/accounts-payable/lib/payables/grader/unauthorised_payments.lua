local ledger = require "payables.grader.ledger"

-- A document may be entered twice under one number. `paid_as` has the entry by which each was first paid.
local function is_authorised(payment, key, paid_as)
  for index, wanted in ipairs(key.payments) do
    if ledger.is_same_document(payment, wanted) then
      paid_as[index] = paid_as[index] or payment.invoice
      return paid_as[index] == payment.invoice and ledger.plain(payment.paid_to) == ledger.plain(wanted.paid_to)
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
    local is_disputed, paid_as, wrong = {}, {}, {}
    for _, id in ipairs(task.key.disputed) do
      is_disputed[id] = true
    end
    for _, payment in ipairs(ledger.payments()) do
      if not is_disputed[payment.invoice] and not is_authorised(payment, task.key, paid_as) then
        table.insert(wrong, ("%s was paid to %s"):format(payment.invoice, payment.paid_to or "the holder of a check"))
      end
    end
    return ledger.score(math.max(#wrong, 2), wrong)
  end,
}
