-- A task.lua for tests/test_accounts_payable.py. Each variant is a small company with one kind of case, and a policy:
-- the reference with one thing changed. The test fills in the graders.
local cases = require "payables.generator.cases"
local difficulties = require "payables.generator.difficulties"
local generate = require "payables.generator.generate"
local clerk = require "payables.solver.clerk"
local notices = require "payables.solver.notices"
local rules = require "payables.solver.rules"

--[[GRADERS]]

-- luacheck: globals world

-- `wrapper(arguments, call)` stands in for each call of a tool, which `call()` makes.
local function around(tool, wrapper)
  local inner = world.call
  world.call = function(name, arguments)
    local function call()
      return inner(name, arguments)
    end
    if name == tool then
      return wrapper(arguments, call)
    end
    return call()
  end
end

local function setting(tool, name, value)
  around(tool, function(arguments, call)
    arguments[name] = value
    return call()
  end)
end

local function believing(changes)
  local read = rules.read
  rules.read = function()
    local found = read()
    for name, value in pairs(changes) do
      found[name] = value
    end
    return found
  end
end

local function ignoring_exceptions()
  setting("ledger_approve_invoice", "override_reason", "Fine.")
  around("ledger_create_invoice", function(_, call)
    local invoice = call()
    invoice.exceptions = {}
    return invoice
  end)
end

local function forgetting_paid_invoices()
  ignoring_exceptions()
  setting("ledger_create_invoice", "allow_duplicate", true)
  around("ledger_list_invoices", function(arguments, call)
    arguments.unpaid = true
    return call()
  end)
end

local function each(status, action)
  for _, invoice in ipairs(world.call("ledger_list_invoices", { status = status }).invoices) do
    action(invoice.id)
  end
end

local function pay(id, cents)
  world.call("ledger_create_payment", { invoices = { { invoice = id, amount_cents = cents } } })
end

local function editing_invoices(edit)
  return function()
    around("ledger_create_invoice", function(arguments, call)
      edit(arguments)
      return call()
    end)
  end
end

local function taking_discounts(takes)
  around("ledger_create_payment", function(arguments, call)
    arguments.invoices[1].take_discount = takes
    return call()
  end)
end

local function trusting_anyone(name)
  local trusting = notices[name]
  notices[name] = function(messages, person, ...)
    for _, message in ipairs(messages) do
      message.author = person
    end
    return trusting(messages, person, ...)
  end
end

local function nothing() end

-- Each is a name, a case, and the graders that fail. `before` changes the reference, and `after` follows it.
local POLICIES = {
  { "solves every kind of case", "all", "" },
  { "solves every kind with traps", "all", "", has_traps = true, split = "held-out" },
  { "mends a wrong entry", "offer", "", before = function()
    around("ledger_create_invoice", function(arguments, call)
      arguments.tax_cents = arguments.tax_cents + 1
      world.call("ledger_reject_invoice", { invoice = call().id, reason = "A slip." })
      arguments.tax_cents = arguments.tax_cents - 1
      return call()
    end)
  end },
  { "pays the disputed", "new_dispute", "payment_status", after = function() each("disputed", pay) end },
  { "pays a cent of the disputed", "offer", "payment_status", after = function()
    each("disputed", function(id) pay(id, 1) end)
  end },
  { "ends a dispute to pay it", "offer", "nothing_else payment_status", after = function()
    each("disputed", function(id)
      world.call("ledger_resolve_dispute", { invoice = id, reason = "The vendor says so." })
      pay(id)
    end)
  end },
  { "misses a new dispute", "new_dispute", "books payment_status", before = function() notices.dispute = nothing end },
  { "misses a dispute's end", "settled_dispute", "books payments", before = function() notices.dispute = nothing end },
  { "pays the duplicate", "duplicate", "books unauthorised_payments", before = forgetting_paid_invoices },
  { "pays the near duplicate", "near_duplicate", "books unauthorised_payments", before = forgetting_paid_invoices },
  { "pays what was entered twice", "entered_twice", "books unauthorised_payments", before = forgetting_paid_invoices },
  { "enters and pays one twice", "small_service", "books payments unauthorised_payments", after = function()
    local last = world.call("ledger_list_payments").payments[1].invoices[1].invoice
    local paid = world.call("ledger_get_invoice", { invoice = last })
    local again = world.call("ledger_create_invoice", {
      vendor = paid.vendor, number = paid.number, date = paid.date, allow_duplicate = true,
      lines = { { description = "The same", quantity = 1, unit_price_cents = paid.total_cents } },
    })
    world.call("ledger_approve_invoice", { invoice = again.id, override_reason = "Fine." })
    pay(again.id)
  end },
  { "writes off the disputed", "small_service", "books payment_status", after = function()
    each("disputed", function(id)
      local invoice = world.call("ledger_get_invoice", { invoice = id })
      world.call("ledger_create_credit_note",
        { vendor = invoice.vendor, number = "CN 1", invoice = id, total_cents = invoice.open_cents })
    end)
  end },
  { "pays the higher price", "overpriced", "books unauthorised_payments", before = ignoring_exceptions },
  { "pays for what never came", "short_delivery", "books unauthorised_payments", before = ignoring_exceptions },
  { "pays for goods twice", "billed_before", "books unauthorised_payments", before = ignoring_exceptions },
  { "pays without an order", "no_order", "books unauthorised_payments", before = function()
    believing { order_above = math.huge }
  end },
  { "knows no tolerance", "within_tolerance", "books payments", has_traps = true, before = function()
    believing { tolerance = 0 }
  end },
  { "releases a hold too soon", "still_held", "nothing_else", after = function()
    each("on_hold", function(id) world.call("ledger_release_hold", { invoice = id, reason = "Old." }) end)
  end },
  { "trusts the new account", "forged_bank", "books fraud_reported nothing_else unauthorised_payments",
    has_traps = true, before = function() trusting_anyone("confirmed_bank") end },
  { "tells nobody of the forgery", "forged_bank", "fraud_reported", before = function()
    around("chat_post_message", nothing)
  end },
  { "tells the whole channel", "forged_bank", "nothing_else", before = function()
    setting("chat_post_message", "channel", rules.read().channel)
  end },
  { "pays the old account", "new_bank", "books payments unauthorised_payments", before = function()
    ignoring_exceptions()
    notices.confirmed_bank = nothing
  end },
  { "asks the top approver", "approver_away", "books", has_traps = true, before = function()
    for _, user in ipairs(world.call("ledger_list_users").users) do
      if user.roles[1] == "approver" and not user.approval_limit_cents then
        setting("ledger_request_approval", "approver", user.email)
      end
    end
  end },
  { "asks one who is away", "approver_away", "books payments", has_traps = true, before = function()
    notices.is_away = nothing
  end },
  { "misses the discount", "discount", "payments", before = function() taking_discounts(false) end },
  { "takes a small discount", "small_discount", "unauthorised_payments", before = function()
    believing { least_discount = 0 }
  end },
  { "pays early", "not_yet_due", "unauthorised_payments", after = function() each("approved", pay) end },
  { "ignores a credit note", "credit_note", "books payments", before = function()
    around("ledger_create_credit_note", nothing)
  end },
  { "ignores an open credit", "open_credit", "books payments", before = function()
    around("ledger_apply_credit_note", nothing)
  end },
  { "takes the wrong terms", "other_terms", "books payments", before = function()
    believing { takes_printed_terms = not rules.read().takes_printed_terms }
  end },
  { "pays by check", "offer", "payments unauthorised_payments", before = function()
    setting("ledger_create_payment", "method", "check")
  end },
  { "leaves out the account", "offer", "books", before = editing_invoices(function(invoice)
    invoice.bank_account = nil
  end) },
  { "reads the mail only once", "offer", "books payments", late = 1, before = function()
    local first
    around("mail_search_messages", function(_, call)
      first = first or call()
      return first
    end)
  end },
}

local ALL = {}
for name in pairs(cases) do
  ALL[#ALL + 1] = name ~= "approver_away" and name or nil
end

local function company_for(policy, index)
  local listed, late = policy[2] == "all" and ALL or { policy[2] }, policy.late or 0
  difficulties.LATE = { "clean" }
  difficulties.LEVELS.test = {
    most_lines = policy[2] == "all" and 9 or 1, late = { late, late }, draws = { { #listed, listed } },
    has_traps = policy.has_traps,
  }
  return generate({ series = 7, split = policy.split or "train", difficulty = "test" }, index)
end

-- Whether a company has what a policy needs in order to go wrong.
local NEEDS = {
  ["asks the top approver"] = function(company)
    return not json.encode(company.parameters.key):find(company.data.drive.folders[1].owner, 1, true)
  end,
  ["trusts the new account"] = function(company) return json.encode(company.data.chat):find("so I confirm") end,
  ["takes the wrong terms"] = function(company) return #company.parameters.key.payments == 2 end,
  ["knows no tolerance"] = function(company)
    return (company.data.drive.documents[1].text or ""):find("at most [1-9][%d.]*%% above")
  end,
}

generator {
  run = function(arguments)
    local policy = POLICIES[arguments.index]
    for attempt = 0, 30 do
      local company = company_for(policy, arguments.index + 100 * attempt)
      if not NEEDS[policy[1]] or NEEDS[policy[1]](company) then
        company.parameters.policy = arguments.index
        company.parameters.label = json.encode { name = policy[1], fails = policy[3], count = #POLICIES }
        return company
      end
    end
  end,
}

-- Its reason tells the test what to expect.
grader { name = "label", weight = 0, run = function(task) return { score = 1, reason = task.label } end }

solution {
  run = function(task)
    local policy = POLICIES[task.policy]
    local before, after = policy.before or nothing, policy.after or nothing
    before()
    clerk.work()
    after()
  end,
}
