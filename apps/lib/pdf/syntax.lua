-- Reads PDF's values. A number and an array are Lua's own, a name is a string, and a dictionary is a table by name. The
-- rest are tables with a key that no name can be: {[syntax.TEXT] = bytes} and {[syntax.REFERENCE] = number}.
local budget = require "rollcage.pdf.budget"

local syntax = { TEXT = -1, REFERENCE = -2 }

local SPACE = "^[%s\0]*()"
local WORD = "^([^%s\0()<>%[%]{}/%%]*)()"
local ESCAPES = { n = "\n", r = "\r", t = "\t", b = "\b", f = "\f", ["\n"] = "", ["\r"] = "" }

local function byte_of(digits)
  return string.char(tonumber(digits, 16))
end

function syntax.from_hex(text)
  local digits = text:match("^[^>]*"):gsub("%X+", "")
  return ((digits .. ("0"):rep(#digits % 2)):gsub("..", byte_of))
end

-- Gives what the backslash before `at` stands for, and the place after it.
local function escape(source, at)
  local octal = source:match("^[0-7][0-7]?[0-7]?", at)
  if octal then
    return string.char(tonumber(octal, 8) % 256), at + #octal
  end
  local char = source:sub(at, at)
  return ESCAPES[char] or char, at + (source:sub(at, at + 1) == "\r\n" and 2 or 1)
end

local function literal(reader, at)
  local source, parts, depth = reader.source, {}, 1
  while true do
    budget.spend(reader.left, "steps", 1)
    local plain, mark, after = source:match("^([^()\\]*)(.?)()", at)
    assert(mark ~= "")
    parts[#parts + 1], at = plain, after
    if mark == "\\" then
      parts[#parts + 1], at = escape(source, at)
    elseif mark == ")" and depth == 1 then
      reader.at = at
      return { [syntax.TEXT] = table.concat(parts) }
    else
      parts[#parts + 1], depth = mark, depth + (mark == "(" and 1 or -1)
    end
  end
end

local function items(reader, closing, depth)
  budget.check_depth(depth)
  local list = {}
  while true do
    local value, word = syntax.read(reader, depth)
    if value ~= nil then
      list[#list + 1] = value
    elseif word == closing then
      return list
    elseif word == "R" then
      table.remove(list)
      list[#list] = { [syntax.REFERENCE] = list[#list] + 0 }
    else
      assert(word)
    end
  end
end

local function dictionary(list)
  local members = {}
  for index = 1, #list - 1, 2 do
    members[list[index] .. ""] = list[index + 1]
  end
  return members
end

-- `reader` is {source, at, left}. Gives the next value; or nil and the next keyword; or nothing at the end. `false` and
-- `null` are both false.
function syntax.read(reader, depth)
  local source = reader.source
  local at = source:match(SPACE, reader.at)
  local char = source:sub(at, at)
  budget.spend(reader.left, "steps", 1)
  while char == "%" do
    budget.spend(reader.left, "steps", 1)
    at = source:match("^[^\r\n]*[%s\0]*()", at)
    char = source:sub(at, at)
  end
  local word
  word, reader.at = source:match(WORD, char == "/" and at + 1 or at)
  if char == "/" then
    return (word:gsub("#(%x%x)", byte_of))
  elseif word == "true" or word == "false" or word == "null" then
    return word == "true"
  elseif word ~= "" then
    return #word < 40 and tonumber(word) or nil, word
  elseif char == "(" then
    return literal(reader, at + 1)
  end
  local mark = source:match("^<<", at) or source:match("^>>", at) or char
  reader.at = at + #mark
  if mark == "<<" then
    return dictionary(items(reader, ">>", (depth or 0) + 1))
  elseif mark == "[" then
    return items(reader, "]", (depth or 0) + 1)
  elseif mark == "<" then
    reader.at = source:find(">", at, true) + 1
    budget.spend(reader.left, "steps", (reader.at - at) // 8)
    return { [syntax.TEXT] = syntax.from_hex(source:sub(at, reader.at - 1)) }
  end
  return nil, mark ~= "" and mark or nil
end

-- For a loop over a stream of operators: gives each with the list of its operands.
function syntax.operations(reader)
  return function()
    local operands = {}
    while true do
      local value, word = syntax.read(reader)
      if value == nil then
        return word, operands
      end
      operands[#operands + 1] = value
    end
  end
end

return syntax
