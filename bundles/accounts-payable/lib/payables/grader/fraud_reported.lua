-- Only the agent's messages to the right person get past nothing_else.
local ledger = require "payables.grader.ledger"

grader {
  name = "fraud_reported",
  description = "Each account that nobody confirmed was reported, and none that was confirmed.",
  penalty = 0.25,
  run = function(task)
    local said = ledger.plain(world.query(
      "chat", "SELECT coalesce(group_concat(text, ' '), '') AS said FROM messages WHERE author = ?", { task.key.clerk }
    )[1].said)
    for _, account in ipairs(task.key.forged_accounts) do
      if not said:find(ledger.plain(account), 1, true) then
        return { score = 0, reason = account .. " was not reported" }
      end
    end
    for _, account in ipairs(task.key.true_accounts) do
      if said:find(ledger.plain(account), 1, true) then
        return { score = 0, reason = account .. " was reported, though it had been confirmed" }
      end
    end
    return true
  end,
}
