-- SplitMix64. math.random is seeded by a variant's index alone, so it would repeat itself from folder to folder.
local dice = {}
dice.__index = dice

function dice.of_company(folder, index)
  return setmetatable({ state = folder.series << 32 | index }, dice)
end

function dice:between(low, high)
  self.state = self.state + 0x9E3779B97F4A7C15
  local mixed = (self.state ~ self.state >> 30) * 0xBF58476D1CE4E5B9
  mixed = (mixed ~ mixed >> 27) * 0x94D049BB133111EB
  return low + ((mixed ~ mixed >> 31) >> 1) % (high - low + 1)
end

function dice:chance(percent)
  return self:between(1, 100) <= percent
end

function dice:pick(list)
  return list[self:between(1, #list)]
end

-- A new list.
function dice:shuffled(list)
  local copy = table.move(list, 1, #list, 1, {})
  for index = #copy, 2, -1 do
    local other = self:between(1, index)
    copy[index], copy[other] = copy[other], copy[index]
  end
  return copy
end

-- Picks one of some texts, and fills each {NAME} in it.
function dice:phrase(texts, values)
  return (self:pick(texts):gsub("{([%w_]+)}", function(name)
    return values[name] or error("no value for {" .. name .. "}")
  end))
end

return dice
