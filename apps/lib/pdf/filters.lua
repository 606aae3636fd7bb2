-- Unpacks streams: Flate (RFC 1950 and 1951), and the two encodings as ASCII.
local budget = require "rollcage.pdf.budget"
local syntax = require "rollcage.pdf.syntax"

local filters = {}

local WINDOW = 32768
local CODE_ORDER = { 16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15 }

-- A canonical code from lengths[first..last]: how many codes have each length, and the symbols in their order.
local function huffman(lengths, first, last)
  local counts, starts, symbols = {}, { 1 }, {}
  for length = 0, 15 do
    counts[length] = 0
  end
  for index = first, last do
    counts[lengths[index]] = counts[lengths[index]] + 1
  end
  for length = 1, 14 do
    starts[length + 1] = starts[length] + counts[length]
  end
  for index = first, last do
    local length = lengths[index]
    if length > 0 then
      symbols[starts[length]], starts[length] = index - first, starts[length] + 1
    end
  end
  return { counts = counts, symbols = symbols }
end

local function bits(input, count)
  while input.count < count do
    input.held = input.held | input.bytes:byte(input.at) << input.count
    input.at, input.count = input.at + 1, input.count + 8
  end
  local value = input.held & (1 << count) - 1
  input.held, input.count = input.held >> count, input.count - count
  return value
end

local function symbol(input, code)
  local held, count, counts = input.held, input.count, code.counts
  local rank, before = 0, 0
  for length = 1, 15 do
    if count == 0 then
      held, count, input.at = input.bytes:byte(input.at), 8, input.at + 1
    end
    rank, held, count = rank << 1 | held & 1, held >> 1, count - 1
    if rank < counts[length] then
      input.held, input.count = held, count
      return code.symbols[before + rank + 1]
    end
    rank, before = rank - counts[length], before + counts[length]
  end
  error("no such code")
end

local function fixed_codes()
  local lengths = {}
  for value = 0, 317 do
    lengths[value + 1] = value < 144 and 8 or value < 256 and 9 or value < 280 and 7 or value < 288 and 8 or 5
  end
  return huffman(lengths, 1, 288), huffman(lengths, 289, 318)
end

local function dynamic_codes(input)
  local literals, distances, given = bits(input, 5) + 257, bits(input, 5) + 1, bits(input, 4) + 4
  local of_lengths, lengths = {}, {}
  for index, value in ipairs(CODE_ORDER) do
    of_lengths[value + 1] = index <= given and bits(input, 3) or 0
  end
  local code = huffman(of_lengths, 1, #CODE_ORDER)
  while #lengths < literals + distances do
    local value, times = symbol(input, code), 1
    if value == 16 then
      value, times = assert(lengths[#lengths]), 3 + bits(input, 2)
    elseif value > 16 then
      value, times = 0, value == 17 and 3 + bits(input, 3) or 11 + bits(input, 7)
    end
    for _ = 1, times do
      lengths[#lengths + 1] = value
    end
  end
  return huffman(lengths, 1, literals), huffman(lengths, literals + 1, literals + distances)
end

-- Turns all but the last `keep` of the recent bytes into text, since a number takes 16 times the room.
local function flush(output, keep)
  local recent, count = output.recent, #output.recent - keep
  budget.spend(output.left, "bytes", count)
  for first = 1, count, 4096 do
    table.insert(output.parts, string.char(table.unpack(recent, first, math.min(first + 4095, count))))
  end
  output.recent = table.move(recent, count + 1, #recent, 1, {})
end

local function copy_earlier(input, recent, value, distances)
  local extra = math.max((value - 261) // 4, 0)
  local length = value == 285 and 258 or value < 265 and value - 254
    or 3 + (4 + (value - 261) % 4 << extra) + bits(input, extra)
  local far = symbol(input, distances)
  extra = math.max(far // 2 - 1, 0)
  local distance = far < 4 and far + 1 or 1 + (2 + far % 2 << extra) + bits(input, extra)
  assert(distance <= #recent)
  for index = #recent + 1, #recent + length do
    recent[index] = recent[index - distance]
  end
end

local function coded_block(input, output, literals, distances)
  budget.spend(output.left, "steps", 100)
  while true do
    local value, recent = symbol(input, literals), output.recent
    if value == 256 then
      return
    elseif value < 256 then
      recent[#recent + 1] = value
    else
      copy_earlier(input, recent, value, distances)
    end
    if #recent > 3 * WINDOW then
      flush(output, WINDOW)
    end
  end
end

local function stored_block(input, output)
  budget.spend(output.left, "steps", 1)
  local length, _, first = string.unpack("<I2I2", input.bytes, input.at)
  input.held, input.count, input.at = 0, 0, first + length
  for index = first, first + length - 1 do
    table.insert(output.recent, (assert(input.bytes:byte(index))))
  end
  if #output.recent > 3 * WINDOW then
    flush(output, WINDOW)
  end
end

local function inflate(bytes, left)
  local input, output = { bytes = bytes, at = 3, held = 0, count = 0 }, { parts = {}, recent = {}, left = left }
  repeat
    local is_last, kind = bits(input, 1) == 1, bits(input, 2)
    if kind == 0 then
      stored_block(input, output)
    elseif kind == 1 then
      coded_block(input, output, fixed_codes())
    else
      assert(kind == 2)
      coded_block(input, output, dynamic_codes(input))
    end
  until is_last
  flush(output, 0)
  return table.concat(output.parts)
end

local function from_base85(text, left)
  text = text:match("^[^~]*"):gsub("[^!-z]+", "")
  budget.spend(left, "bytes", 4 * select(2, text:gsub("z", "")))
  text = text:gsub("z", "!!!!!")
  local missing = -#text % 5
  local bytes = (text .. ("u"):rep(missing)):gsub(".....", function(group)
    local a, b, c, d, e = group:byte(1, 5)
    return string.pack(">I4", ((((a - 33) * 85 + b - 33) * 85 + c - 33) * 85 + d - 33) * 85 + e - 33)
  end)
  return bytes:sub(1, #bytes - missing)
end

local FILTERS = { FlateDecode = inflate, ASCII85Decode = from_base85, ASCIIHexDecode = syntax.from_hex }

function filters.undo(name, bytes, left)
  local undo = FILTERS[name] or budget.refuse("it is packed in a way that is not supported")
  budget.spend(left, "bytes", #bytes)
  return undo(bytes, left)
end

return filters
