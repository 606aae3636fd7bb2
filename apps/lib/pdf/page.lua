-- Runs a page's content, and notes where each piece of text falls.
local budget = require "rollcage.pdf.budget"
local fonts = require "rollcage.pdf.fonts"
local syntax = require "rollcage.pdf.syntax"

local page = {}

local IDENTITY = { 1, 0, 0, 1, 0, 0 }
local SAVED = { "matrix", "font", "size", "leading", "spacing", "word_spacing", "stretch" }

local function multiply(m, n)
  return {
    m[1] * n[1] + m[2] * n[3], m[1] * n[2] + m[2] * n[4], m[3] * n[1] + m[4] * n[3], m[3] * n[2] + m[4] * n[4],
    m[5] * n[1] + m[6] * n[3] + n[5], m[5] * n[2] + m[6] * n[4] + n[6],
  }
end

local function start_line(state, matrix)
  state.line, state.advance, state.is_placed = matrix, 0, true
end

local function move(state, x, y)
  start_line(state, multiply({ 1, 0, 0, 1, x, y }, state.line))
end

-- A run's `start` and `finish` are along its own direction, and `level` is across it, so turned text has lines too.
local function show(state, operand)
  local bytes, left = operand[syntax.TEXT], state.file.left
  budget.spend(left, "glyphs", #bytes)
  budget.spend(left, "steps", 2)
  local text, width, glyphs, spaces = fonts.show(state.font, bytes)
  budget.spend(left, "glyphs", math.max(#text - #bytes, 0))
  width = (width / 1000 * state.size + glyphs * state.spacing + spaces * state.word_spacing) * state.stretch
  local m = multiply(state.line, state.matrix)
  local scale = math.sqrt(m[1] * m[1] + m[2] * m[2])
  local start = (m[5] * m[1] + m[6] * m[2]) / scale + state.advance * scale
  local level = (m[6] * m[1] - m[5] * m[2]) / scale
  if text ~= "" and math.abs(start + level) < math.huge then
    table.insert(state.runs, {
      text = text, start = start, finish = start + width * scale, level = level,
      size = math.abs(state.size) * math.sqrt(m[3] * m[3] + m[4] * m[4]),
      direction = math.floor(math.atan(m[2], m[1]) / math.pi * 2 + 0.5) % 4,
      may_be_apart = state.is_placed and state.font.is_guessed,
    })
  end
  state.advance, state.is_placed = state.advance + width, false
end

local function show_on_next_line(state, operand)
  move(state, 0, -state.leading)
  show(state, operand)
end

local function save(state)
  local saved = {}
  for _, key in ipairs(SAVED) do
    saved[key] = state[key]
  end
  return saved
end

local function restore(state, saved)
  for _, key in ipairs(saved and SAVED or {}) do
    state[key] = saved[key]
  end
end

local run

local function draw_form(state, name)
  local file, resources, saved = state.file, state.resources, save(state)
  local form = file:get(resources, "XObject", name)
  if form and form.Subtype == "Form" then
    state.matrix = multiply(file:get(form, "Matrix") or IDENTITY, state.matrix)
    state.resources, state.depth = file:get(form, "Resources") or resources, state.depth + 1
    run(state, file:unpack(form))
    state.resources, state.depth = resources, state.depth - 1
    restore(state, saved)
  end
end

local OPERATORS = {
  q = function(state)
    budget.spend(state.file.left, "steps", 2)
    table.insert(state.stack, save(state))
  end,
  Q = function(state) restore(state, table.remove(state.stack)) end,
  cm = function(state, operands) state.matrix = multiply(operands, state.matrix) end,
  Do = function(state, operands) draw_form(state, operands[1]) end,
  BT = function(state) start_line(state, IDENTITY) end,
  Tm = start_line,
  Td = function(state, operands) move(state, operands[1], operands[2]) end,
  TD = function(state, operands)
    state.leading = -operands[2]
    move(state, operands[1], operands[2])
  end,
  ["T*"] = function(state) move(state, 0, -state.leading) end,
  TL = function(state, operands) state.leading = operands[1] end,
  Tc = function(state, operands) state.spacing = operands[1] end,
  Tw = function(state, operands) state.word_spacing = operands[1] end,
  Tz = function(state, operands) state.stretch = operands[1] / 100 end,
  Tf = function(state, operands)
    state.font = fonts.read(state.file, state.file:get(state.resources, "Font", operands[1]))
    state.size = operands[2]
  end,
  Tj = function(state, operands) show(state, operands[1]) end,
  ["'"] = function(state, operands) show_on_next_line(state, operands[1]) end,
  ['"'] = function(state, operands)
    state.word_spacing, state.spacing = operands[1], operands[2]
    show_on_next_line(state, operands[3])
  end,
  TJ = function(state, operands)
    for _, item in ipairs(operands[1]) do
      if type(item) == "number" then
        state.advance = state.advance - item / 1000 * state.size * state.stretch
      else
        show(state, item)
      end
    end
  end,
}

function run(state, content)
  budget.check_depth(state.depth)
  local reader = state.file:reader(content)
  for word, operands in syntax.operations(reader) do
    if word == "ID" then -- The bytes of a picture follow.
      reader.at = content:match("%sEI%f[%s\0]()", reader.at) or #content + 1
    elseif OPERATORS[word] then
      OPERATORS[word](state, operands)
    end
  end
end

-- A list of {text, start, finish, level, size, direction, may_be_apart}.
function page.runs(file, leaf)
  local state = {
    file = file, resources = leaf.resources, runs = {}, stack = {}, depth = 1, matrix = IDENTITY, size = 1, leading = 0,
    spacing = 0, word_spacing = 0, stretch = 1,
  }
  local contents = {}
  for index, stream in ipairs(leaf.contents) do
    contents[index] = file:unpack(stream)
  end
  start_line(state, IDENTITY)
  run(state, table.concat(contents, "\n"))
  return state.runs
end

return page
