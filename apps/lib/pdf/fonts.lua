-- Which text each code of a font stands for, and how wide it is.
local budget = require "rollcage.pdf.budget"
local syntax = require "rollcage.pdf.syntax"

local fonts = {}

local UNKNOWN = "\u{FFFD}"
local LONGEST_GLYPH = 32
-- From code 128. Windows has Latin-1 from 160.
local WINDOWS = "€�‚ƒ„…†‡ˆ‰Š‹Œ�Ž��‘’“”•–—˜™š›œ�žŸ"
local MAC = "ÄÅÇÉÑÖÜáàâäãåçéèêëíìîïñóòôöõúùûü†°¢£§•¶ß®©™´¨≠ÆØ∞±≤≥¥µ∂∑∏π∫ªºΩæø"
  .. "¿¡¬√ƒ≈∆«»… ÀÃÕŒœ–—“”‘’÷◊ÿŸ⁄€‹›ﬁﬂ‡·‚„‰ÂÊÁËÈÍÎÏÌÓÔ�ÒÚÛÙıˆ˜¯˘˙˚¸˝˛ˇ"
local NAMES = [[ exclam=! quotedbl=" numbersign=# dollar=$ percent=% ampersand=& quotesingle=' parenleft=( parenright=)
  asterisk=* plus=+ comma=, hyphen=- period=. slash=/ zero=0 one=1 two=2 three=3 four=4 five=5 six=6 seven=7 eight=8
  nine=9 colon=: semicolon=; less=< equal== greater=> question=? at=@ bracketleft=[ bracketright=] underscore=_ bar=|
  quoteleft=‘ quoteright=’ quotedblleft=“ quotedblright=” endash=– emdash=— minus=− bullet=• Euro=€ sterling=£ yen=¥
  ff=ff fi=fi fl=fl ffi=ffi ffl=ffl backslash=\ asciicircum=^ asciitilde=~ braceleft={ braceright=} copyright=© ]]

local function character(point)
  local is_valid = point <= 0x10FFFF and (point < 0xD800 or point > 0xDFFF)
  return point < 32 and " " or is_valid and utf8.char(point) or UNKNOWN
end

local function named(name)
  if name == "space" or #name > LONGEST_GLYPH or not name:find("^%w+$") then
    return name == "space" and " " or UNKNOWN
  end
  local point = name:match("^uni(%x%x%x%x)$")
  return point and character(tonumber(point, 16)) or name:match("^%a$") or NAMES:match(" " .. name .. "=([^ \n]+)")
    or UNKNOWN
end

local function in_encoding(encoding, code)
  local upper = encoding == "MacRomanEncoding" and MAC or encoding == "WinAnsiEncoding" and WINDOWS
  if code < 32 then
    return UNKNOWN
  elseif code < 128 or (upper == WINDOWS and code >= 160) then
    return character(code)
  end
  return upper and upper:match(utf8.charpattern, utf8.offset(upper, code - 127)) or UNKNOWN
end

local function code_of(operand)
  local bytes = operand[syntax.TEXT]
  return string.unpack(">I" .. #bytes, bytes)
end

-- UTF-16, with `step` added to its last unit.
local function text_of(operand, step)
  local bytes, parts, high = operand[syntax.TEXT]:sub(1, LONGEST_GLYPH), {}, nil
  for at = 1, #bytes - 1, 2 do
    local unit = string.unpack(">I2", bytes, at) + (at + 2 >= #bytes and step or 0)
    if unit >= 0xD800 and unit < 0xDC00 then
      high = unit
    else
      table.insert(parts, character(high and 0x10000 + (high - 0xD800 << 10) + (unit & 0x3FF) or unit))
      high = nil
    end
  end
  return table.concat(parts)
end

local function read_unicode_map(file, stream, texts)
  for word, operands in syntax.operations(file:reader(file:unpack(stream))) do
    for index = 1, word == "endbfchar" and #operands - 1 or 0, 2 do
      texts[code_of(operands[index])] = text_of(operands[index + 1], 0)
    end
    for index = 1, word == "endbfrange" and #operands - 2 or 0, 3 do
      local first, target = code_of(operands[index]), operands[index + 2]
      for step = 0, code_of(operands[index + 1]) - first do
        budget.spend(file.left, "steps", 1)
        texts[first + step] = target[syntax.TEXT] and text_of(target, step) or text_of(target[step + 1], 0)
      end
    end
  end
end

local function read_simple(file, source, font)
  local encoding, code = file:get(source, "Encoding"), 0
  if type(encoding) == "table" then
    for _, item in ipairs(file:list(encoding.Differences)) do
      if type(item) == "string" then
        font.texts[code] = named(item)
      end
      code = type(item) == "string" and code + 1 or item
    end
    encoding = file:get(encoding, "BaseEncoding")
  end
  font.encoding = encoding or "StandardEncoding"
  local scale = source.Subtype == "Type3" and file:get(source, "FontMatrix", 1) * 1000 or 1
  for index, width in ipairs(file:list(source.Widths)) do
    font.widths[file:get(source, "FirstChar") + index - 1] = width * scale
  end
  -- The standard fonts need not give their widths.
  font.is_guessed = not source.Widths
  font.usual_width = tostring(file:get(source, "BaseFont")):find("^Courier") and 600 or 500
end

local function read_composite(file, source, font)
  local inner = file:get(source, "DescendantFonts", 1)
  local list, index = file:list(inner.W), 1
  font.code_format, font.usual_width = ">I2", file:get(inner, "DW") or 1000
  while index < #list do
    local first, is_range = list[index], type(list[index + 1]) == "number"
    local widths = not is_range and file:list(list[index + 1])
    for code = first, is_range and list[index + 1] or first + #widths - 1 do
      budget.spend(file.left, "steps", 1)
      font.widths[code] = is_range and list[index + 2] or widths[code - first + 1]
    end
    index = index + (is_range and 3 or 2)
  end
end

-- `source` is a font's dictionary.
function fonts.read(file, source)
  if not file.fonts[source] then
    local font, map = { texts = {}, widths = {}, code_format = "B" }, file:get(source, "ToUnicode")
    local read = source.Subtype == "Type0" and read_composite or read_simple
    read(file, source, font)
    if type(map) == "table" then
      read_unicode_map(file, map, font.texts)
    end
    file.fonts[source] = font
  end
  return file.fonts[source]
end

-- Gives the text of some bytes, its width in thousandths of the font's size, and its numbers of glyphs and of spaces.
function fonts.show(font, bytes)
  local parts, width, spaces, size = {}, 0, 0, string.packsize(font.code_format)
  for at = 1, #bytes - size + 1, size do
    local code = string.unpack(font.code_format, bytes, at)
    font.texts[code] = font.texts[code] or font.encoding and in_encoding(font.encoding, code) or UNKNOWN
    parts[#parts + 1], width = font.texts[code], width + (font.widths[code] or font.usual_width)
    spaces = spaces + (code == 32 and size == 1 and 1 or 0)
  end
  return table.concat(parts), width, #parts, spaces
end

return fonts
