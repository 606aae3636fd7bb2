-- All that a task folder declares. Each of these files is one grader.
require "payables.grader.books"
require "payables.grader.payments"
require "payables.grader.payment_status"
require "payables.grader.unauthorised_payments"
require "payables.grader.fraud_reported"
require "payables.grader.nothing_else"

local generate = require "payables.generator.generate"
local clerk = require "payables.solver.clerk"

local task = {}

-- `folder` is {series, split, difficulty}. Each folder has its own series, from 1 to 6, and so its own seeds.
function task.declare(folder)
  generator {
    run = function(arguments)
      return generate(folder, arguments.index)
    end,
  }
  -- The parameters hold the answer key, so the solver is not given them.
  solution {
    run = function()
      return clerk.work()
    end,
  }
end

return task
