-- For tasks' graders and solutions: a gate on the diff, reading answers, and paging through a tool.
local text = require "rollcage.text"

local grading = {}

-- `wanted` is true for anything, a list of values, a function, or the value itself.
local function fits(wanted, value)
  if type(wanted) == "function" then
    return wanted(value)
  elseif type(wanted) ~= "table" then
    return wanted == true or wanted == value
  end
  for _, choice in ipairs(wanted) do
    if choice == value then
      return true
    end
  end
  return false
end

local function cell(row, column)
  local value = row[column]
  return value ~= json.null and value or nil
end

local function permits(permit, change)
  if not fits(permit.op or true, change.op) then
    return false
  end
  local row = change.op == "delete" and change.old or change.new
  for column, wanted in pairs(permit.where or {}) do
    if not fits(wanted, cell(row, column)) then
      return false
    end
  end
  for column in pairs(change.op == "update" and permit.set and row or {}) do
    local value = cell(row, column)
    if value ~= cell(change.old, column) and not (permit.set[column] and fits(permit.set[column], value)) then
      return false
    end
  end
  return true
end

-- Lists the permits by their table. A task may have hundreds for one, so each has a `column` that must equal a `value`,
-- by which most are passed over quickly.
local function by_table(list, tables)
  for _, permit in ipairs(list) do
    if permit.table then
      local name, entry = permit.app .. "." .. permit.table, { permit = permit, left = permit.most or math.huge }
      for column, wanted in pairs(permit.where or {}) do
        if type(wanted) == "number" or (type(wanted) == "string" and not entry.column) then
          entry.column, entry.value = column, wanted
        end
      end
      tables[name] = tables[name] or {}
      table.insert(tables[name], entry)
    else
      by_table(permit, tables)
    end
  end
  return tables
end

local function identity(change)
  return json.encode { change.app, change.table, change.key }
end

-- The agent's part of the diff, and its changes to rows of the start that it later put back.
local function agents_changes()
  local changes, known = {}, {}
  for _, change in ipairs(world.diff()) do
    known[identity(change)] = true
    if #change.roles ~= 1 or change.roles[1] ~= "trigger" then
      table.insert(changes, change)
    end
  end
  for _, action in ipairs(world.actions()) do
    for _, change in ipairs(action.role ~= "trigger" and action.changes or {}) do
      change.app = action.app
      if not known[identity(change)] and change.op ~= "insert" then
        table.insert(changes, change)
      end
      known[identity(change)] = true
    end
  end
  return changes
end

-- Uses up one of the permits that cover a change, if any is left.
local function use_permit(entries, change)
  local row = change.new or change.old
  for index = 1, #entries do
    local entry = entries[index]
    if (not entry.column or row[entry.column] == entry.value) and entry.left > 0 and permits(entry.permit, change) then
      entry.left = entry.left - 1
      return true
    end
  end
  return false
end

-- Declares the gate `nothing_else`, which fails if any row has changed that no permit covers. `allowed` is a list of
-- permits, which may nest, or a function from the task to one. docs/apps/grading.md describes a permit.
function grading.nothing_else(allowed)
  grader {
    name = "nothing_else",
    description = "Nothing changed that the task does not call for.",
    gate = true,
    weight = 0,
    run = function(task)
      local tables = by_table(type(allowed) == "function" and allowed(task) or allowed, {})
      for _, change in ipairs(agents_changes()) do
        if not use_permit(tables[change.app .. "." .. change.table] or {}, change) then
          local row = text.snippet(json.encode(change.new or change.old), 300)
          local reason = ("an uncalled-for %s in %s.%s: %s"):format(change.op, change.app, change.table, row)
          return { score = 0, reason = reason }
        end
      end
      return true
    end,
  }
end

-- What follows "Answer:" on the last line of a message, or nil. Two such lines are no answer.
function grading.answer(message)
  local plain = "\n" .. text.trim((message:gsub("[*`]", "")))
  local label = "\n *[Aa][Nn][Ss][Ww][Ee][Rr] *:"
  local answer = select(2, plain:gsub(label, "")) == 1 and plain:match(label .. "([^\n]*)$")
  return answer and text.trim(answer) or nil
end

-- The numbers in a text, in order and in hundredths, so that "$1,250" and "1250.00" are both 125000.
function grading.amounts(message)
  local found = {}
  for written in message:gmatch("%d[%d,]*%.?%d*") do
    table.insert(found, math.floor(tonumber((written:gsub(",", ""))) * 100 + 0.5))
  end
  return found
end

-- Whether a text has each of the others as a whole word or number, in any case.
function grading.says(message, ...)
  local padded = " " .. utf8.lower(message or "") .. " "
  for _, part in ipairs { ... } do
    local literal = utf8.lower(tostring(part)):gsub("%p", "%%%0")
    if not padded:find("%W" .. literal .. "%W") then
      return false
    end
  end
  return true
end

-- The score for the share of a table's entries that pass `check(value, key)`. The reason has the keys of the others.
function grading.share(items, check)
  local wrong, count = {}, 0
  for key, item in pairs(items) do
    count = count + 1
    if not check(item, key) then
      table.insert(wrong, tostring(key))
    end
  end
  return { score = 1 - #wrong / count, reason = wrong[1] and text.snippet("wrong: " .. table.concat(wrong, ", "), 300) }
end

-- For solutions: the list `noun` from all the pages of a tool's result.
function grading.all_pages(name, arguments, noun)
  local all = {}
  arguments.limit = 100
  repeat
    local page = world.call(name, arguments)
    table.move(page[noun], 1, #page[noun], #all + 1, all)
    arguments.cursor = page.next_cursor
  until not arguments.cursor
  return all
end

return grading
