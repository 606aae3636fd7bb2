-- The text layer of a PDF. Anyone may have made the file, so all work is counted, and stays far below a call's limits.
local budget = require "rollcage.pdf.budget"
local document = require "rollcage.pdf.document"
local lines = require "rollcage.pdf.lines"
local page = require "rollcage.pdf.page"

local pdf = {}

pdf.MOST_BYTES = 5 * 1024 * 1024

local function read(bytes)
  local file, texts = document.open(bytes, budget.new()), {}
  for index, leaf in ipairs(file:pages()) do
    texts[index] = lines.join(page.runs(file, leaf))
  end
  local text = table.concat(texts, "\f")
  if not text:find("[^ \n\f]") then
    budget.refuse("it has no text layer, and may be a scan")
  elseif 2 * select(2, text:gsub("\u{FFFD}", "")) > utf8.len((text:gsub("%s+", ""))) then
    budget.refuse("its fonts do not say which characters they show")
  end
  return text
end

-- Gives the lines of each page from the top, with two spaces between columns and a form feed between pages. Or gives
-- nil and the cause.
function pdf.text(bytes)
  if #bytes > pdf.MOST_BYTES then
    return nil, "it is too large"
  elseif not bytes:sub(1, 1024):find("%PDF-", 1, true) then
    return nil, "it is not a PDF"
  end
  -- A value of the wrong type, anywhere in the file, raises an error of Lua's own.
  local is_read, result = pcall(read, bytes)
  if is_read then
    return result
  end
  return nil, type(result) == "table" and result.cause or "it is damaged"
end

return pdf
