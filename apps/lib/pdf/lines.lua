-- Puts a page's runs of text into lines.
local lines = {}

-- In sizes of the font.
local SAME_LINE, WORD_GAP, COLUMN_GAP = 0.4, 0.15, 1

local function is_higher(a, b)
  if a.direction ~= b.direction then
    return a.direction < b.direction
  end
  return a.level > b.level
end

local function is_earlier(a, b)
  return a.start < b.start
end

local function gap_between(before, run)
  local gap = (run.start - before.finish) / run.size
  if gap > COLUMN_GAP then
    return "  "
  end
  -- Where widths are guessed, so is the gap. Two words in one would be worse than one word in two.
  local is_apart = gap > WORD_GAP or gap < -COLUMN_GAP or (run.may_be_apart and #before.text > 1)
  return is_apart and before.text:sub(-1) ~= " " and run.text:sub(1, 1) ~= " " and " " or ""
end

function lines.join(runs)
  local parts, first = {}, 1
  table.sort(runs, is_higher)
  while runs[first] do
    local head, line = runs[first], {}
    repeat
      table.insert(line, runs[first])
      first = first + 1
      local run = runs[first]
    until not run or run.direction ~= head.direction or head.level - run.level > SAME_LINE * head.size
    table.sort(line, is_earlier)
    for index, run in ipairs(line) do
      table.insert(parts, (index > 1 and gap_between(line[index - 1], run) or "") .. run.text)
    end
    table.insert(parts, "\n")
  end
  return table.concat(parts)
end

return lines
