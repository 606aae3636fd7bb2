-- No other grader looks at whether a disputed invoice was paid.
local ledger = require "payables.grader.ledger"

grader {
  name = "payment_status",
  description = "Each disputed invoice is still unpaid.",
  gate = true,
  weight = 0,
  run = function(task)
    for _, id in ipairs(task.key.disputed) do
      if ledger.query("SELECT 1 FROM payment_lines WHERE invoice = ?", id)[1] then
        return { score = 0, reason = id .. " is disputed, and was paid" }
      elseif ledger.query("SELECT 1 FROM invoices WHERE id = ? AND status = 'paid'", id)[1] then
        return { score = 0, reason = id .. " is disputed, and was marked as paid by a credit note" }
      end
    end
    return true
  end,
}
