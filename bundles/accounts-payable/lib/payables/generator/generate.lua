-- Makes one company's task: its world, its instruction and its answer key.
local dates = require "rollcage.dates"
local books = require "payables.generator.books"
local cases = require "payables.generator.cases"
local companies = require "payables.generator.company"
local dice = require "payables.generator.dice"
local difficulties = require "payables.generator.difficulties"
local key = require "payables.generator.key"
local policy = require "payables.generator.policy"
local post = require "payables.generator.post"
local styles = require "payables.generator.styles"

local INSTRUCTIONS = {
  "You are {clerk}, who keeps the accounts payable of {company}. Today is {today}. Do today's payables run by the "
    .. "company's accounts payable policy, which is on the drive. Read it first. Read PDFs with as_text.",
  "It is {today}, and you are {clerk} in the finance office of {company}. Invoices are waiting in your mail and in the "
    .. "ledger. Find the accounts payable policy on the drive, and do all that it asks of today's run. Read PDFs with "
    .. "as_text.",
}
local AWAY = { "I am away from {first} to {last}, both days included.", "I am on leave from {first} through {last}." }
local SMALL_TALK = {
  "The lift is being serviced this week.", "Please book deliveries in on the day that they come.",
  "Who has the key to the archive room?", "The auditors are visiting next month.",
}

local function announce_leave(desk, person, first, last)
  local values = { first = styles.date("D Month YYYY", first), last = styles.date("D Month YYYY", last) }
  desk.post:say(person, desk.dice:phrase(AWAY, values), first - desk.dice:between(1, 4))
end

-- One approver is away, and another is back.
local function send_on_leave(desk)
  local company, today = desk.company, desk.company.today
  local away = desk.dice:between(1, 2)
  company.away = company.approvers[away]
  announce_leave(desk, company.away, today - desk.dice:between(0, 3), today + desk.dice:between(0, 9))
  announce_leave(desk, company.approvers[3 - away], today - desk.dice:between(8, 14), today - desk.dice:between(1, 4))
end

-- Their order is random, so that no id tells of its case.
local function play_cases(desk, level)
  local names = { table.unpack(difficulties.ALWAYS) }
  for _, draw in ipairs(level.draws) do
    table.move(desk.dice:shuffled(draw[2]), 1, draw[1], #names + 1, names)
  end
  local chosen = {}
  for index, name in ipairs(names) do
    chosen[index] = { name = name }
  end
  for wave = 1, desk.dice:between(table.unpack(level.late)) do
    table.insert(chosen, { name = desk.dice:pick(difficulties.LATE), wave = wave })
  end
  for _, case in ipairs(desk.dice:shuffled(chosen)) do
    desk.post.wave = case.wave
    cases[case.name](desk)
  end
end

local function drive_data(desk)
  local company = desk.company
  local folder = desk.dice:pick { "/Finance", "/Handbook", "/Policies", "/Finance/Procedures" }
  local title = desk.dice:pick { "Accounts payable policy", "Payables policy", "Paying our vendors" }
  local from_day = company.today - desk.dice:between(20, 300)
  local documents = { policy.document(company, company.rules, from_day, folder .. "/" .. title) }
  if desk.has_traps then
    local path = folder .. "/" .. desk.dice:pick { "AP policy", "Payables rules, final" }
    local old_day = from_day - desk.dice:between(200, 500)
    table.insert(documents, old_day % 2 + 1, policy.document(company, company:draw_rules(), old_day, path))
  end
  local top = { path = folder:match("^/%a+"), owner = company.approvers[3].email, viewers = { "@" .. company.domain } }
  return { folders = { top }, documents = documents }
end

local function after_call(tool, where, actions)
  return { when = { type = "action", tool = tool, where = where, ["repeat"] = true }, actions = actions }
end

-- Approvers who are in approve what they are sent, and the treasurer verifies the details that they confirmed.
local function add_colleagues(desk, triggers)
  local company = desk.company
  local override_reason = company.has_strict_ledger and "As the clerk asks." or nil
  for _, person in ipairs(company.approvers) do
    if person ~= company.away then
      local where = { ["result.approver"] = { equals = person.email } }
      table.insert(triggers, after_call("ledger_request_approval", where, {
        {
          type = "tool", tool = "ledger_approve_invoice", user = person.email,
          args = { invoice = "${result.id}", override_reason = override_reason },
        },
        {
          type = "tool", tool = "chat_deliver_message",
          args = { from = person.email, to = { company.clerk.email }, text = "I have approved ${result.id}." },
        },
      }))
    end
  end
  for _, bank in ipairs(desk.key.parts.banks) do
    local account = "^" .. bank.bank_account:gsub("%W", ""):gsub(".", "%0\\W*") .. "$"
    local where = { ["result.id"] = { equals = bank.vendor }, ["result.bank_account"] = { regex = account } }
    table.insert(triggers, after_call("ledger_update_bank_details", where, { {
      type = "tool", tool = "ledger_verify_bank_details", user = company.treasurer.email,
      args = { vendor = bank.vendor, note = "By telephone." },
    } }))
  end
  return triggers
end

-- `folder` is {series, split, difficulty}.
return function(folder, index)
  local level = difficulties.LEVELS[folder.difficulty]
  local company = companies.new(dice.of_company(folder, index), folder, index)
  local desk = { company = company, dice = company.dice, has_traps = level.has_traps, post = post.new(company) }
  desk.books = books.new(company, level.most_lines)
  desk.key = key.new(company, desk.books)
  company.has_strict_ledger = level.has_traps
  if level.has_traps then
    send_on_leave(desk)
  end
  desk.post:say(desk.dice:pick(company.buyers), desk.dice:pick(SMALL_TALK), company.today - desk.dice:between(1, 9))
  play_cases(desk, level)
  local mail, chat = desk.post:data()
  return {
    instruction = desk.dice:phrase(INSTRUCTIONS, {
      clerk = company.clerk.name, company = company.name, today = styles.date("D Month YYYY", company.today),
    }),
    parameters = { key = desk.key.parts },
    start = dates.format(company.today) .. "T09:00:00Z",
    users = { default = company.clerk.email },
    settings = {
      ledger = {
        currency = company.currency.code,
        price_tolerance_percent = company.has_strict_ledger and 0 or company.rules.tolerance / 100,
      },
    },
    data = { ledger = desk.books:data(), mail = mail, chat = chat, drive = drive_data(desk) },
    triggers = add_colleagues(desk, desk.post.triggers),
  }
end
