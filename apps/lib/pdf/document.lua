-- A PDF's objects and pages. The file is read from its start, and a later object replaces an earlier one, so a wrong
-- table of offsets does no harm.
local budget = require "rollcage.pdf.budget"
local filters = require "rollcage.pdf.filters"
local syntax = require "rollcage.pdf.syntax"

local document = {}
document.__index = document

local EXTENT = -3 -- The key of a stream's {first, last} in its dictionary.

local function is_stream(value)
  return type(value) == "table" and value[EXTENT] ~= nil
end

function document:reader(source)
  return { source = source, at = 1, left = self.left }
end

-- The value itself, if it is a reference. nil for what is missing or null.
function document:resolve(value)
  if type(value) == "table" and value[syntax.REFERENCE] then
    value = self.objects[value[syntax.REFERENCE]]
  end
  return value or nil
end

-- Follows some keys down from a dictionary.
function document:get(value, key, ...)
  value = self:resolve(value)
  if key == nil or value == nil then
    return value
  end
  return self:get(value[key], ...)
end

-- A list of the values of what may be an array, one value or nothing.
function document:list(value)
  value = self:resolve(value)
  if type(value) ~= "table" or is_stream(value) then
    return { value }
  end
  budget.spend(self.left, "steps", #value)
  local list = {}
  for _, item in ipairs(value) do
    list[#list + 1] = self:resolve(item)
  end
  return list
end

function document:unpack(stream)
  local bytes = self.bytes:sub(table.unpack(stream[EXTENT]))
  if not stream.Filter then
    budget.spend(self.left, "bytes", #bytes)
  end
  for _, name in ipairs(self:list(stream.Filter)) do
    bytes = filters.undo(name, bytes, self.left)
  end
  return bytes
end

local function skip_stream(reader, stream)
  local source = reader.source
  local first = source:match("^[%s\0]*stream\r?\n?()", reader.at)
  if first then
    local after = math.type(stream.Length) == "integer" and stream.Length >= 0 and first + stream.Length
    if not (after and source:find("^%s?%s?endstream", after)) then
      after = assert(source:find("endstream", first, true))
    end
    stream[EXTENT], reader.at = { first, after - 1 }, after
  end
end

-- Gives a list of {number, value} in the file's order. A trailer has no number.
local function scan(file)
  local bytes, reader, found = file.bytes, file:reader(file.bytes), {}
  -- Each word is looked for again only once it has been passed, or the time would be quadratic.
  local trailer, object = 0, 0
  while true do
    budget.spend(file.left, "steps", 4)
    if trailer and trailer < reader.at then
      trailer = bytes:find("trailer", reader.at, true)
    end
    if object and object < reader.at then
      object = bytes:find("obj", reader.at, true)
    end
    if trailer and trailer < (object or math.huge) then
      reader.at = trailer + #"trailer"
      table.insert(found, { value = syntax.read(reader) })
    elseif object then
      local number = bytes:sub(math.max(object - 24, 1), object - 1):reverse():match("^%s*%d+%s+(%d+)")
      reader.at = object + #"obj"
      local value = number and syntax.read(reader)
      if type(value) == "table" then
        skip_stream(reader, value)
      end
      found[#found + 1] = number and { number = tonumber(number:reverse()), value = value }
    else
      return found
    end
  end
end

local function add_packed(file, stream)
  local source = file:unpack(stream)
  local index, reader = file:reader(source), file:reader(source)
  for _ = 1, file:get(stream, "N") do
    local number = syntax.read(index)
    reader.at = file:get(stream, "First") + syntax.read(index) + 1
    local start = reader.at
    file.objects[number] = syntax.read(reader)
    -- Offsets may repeat, and so have one long value read many times.
    budget.spend(file.left, "bytes", math.abs(reader.at - start))
  end
end

function document.open(bytes, left)
  local file = setmetatable({ bytes = bytes, left = left, objects = {}, fonts = {} }, document)
  local found = scan(file)
  for _, entry in ipairs(found) do
    local value = entry.value
    if type(value) == "table" and (not entry.number or value.Type == "XRef") then
      file.root = value.Root or file.root
      if value.Encrypt then
        budget.refuse("it is encrypted")
      end
    end
  end
  for _, entry in ipairs(found) do
    if is_stream(entry.value) and entry.value.Type == "ObjStm" then
      add_packed(file, entry.value)
    elseif entry.number then
      file.objects[entry.number] = entry.value
    end
  end
  return file
end

-- The same as `list`, but a reference that leads nowhere is damage. Text that lacks a page must not pass for the whole.
local function whole_list(file, value)
  local list, holder = file:list(value), file:resolve(value)
  local is_array = type(holder) == "table" and not is_stream(holder)
  if (value and not holder) or (is_array and #list < #holder) then
    budget.refuse("it is damaged, and a page is missing")
  end
  return list
end

local function add_pages(file, node, resources, pages, depth)
  budget.check_depth(depth)
  budget.spend(file.left, "steps", 20)
  resources = file:get(node, "Resources") or resources
  if not node.Kids then
    table.insert(pages, { contents = whole_list(file, node.Contents), resources = resources })
  end
  for _, kid in ipairs(whole_list(file, node.Kids)) do
    add_pages(file, kid, resources, pages, depth + 1)
  end
  return pages
end

-- A list of {contents, resources}.
function document:pages()
  return add_pages(self, self:get(self.root, "Pages"), nil, {}, 1)
end

return document
