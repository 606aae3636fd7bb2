-- Writes a PDF in the standard fonts. Places are in points from a page's top left corner.
local sheet = {}
sheet.__index = sheet

local FONTS = {
  Helvetica = { plain = "Helvetica", bold = "Helvetica-Bold", wide = 0.556, narrow = 0.278 },
  Times = { plain = "Times-Roman", bold = "Times-Bold", wide = 0.5, narrow = 0.25 },
  Courier = { plain = "Courier", bold = "Courier-Bold", wide = 0.6, narrow = 0.6 },
}

local function in_windows_encoding(character)
  return character == "€" and "\128" or string.char(utf8.codepoint(character))
end

function sheet.new(font, is_letter_size)
  local self = setmetatable({ font = FONTS[font], pages = {} }, sheet)
  self.width, self.height = is_letter_size and 612 or 595, is_letter_size and 792 or 842
  self:new_page()
  return self
end

function sheet:new_page()
  self.page = {}
  table.insert(self.pages, self.page)
end

-- `look` is {size, bold, right}. With `right` the text ends at x, exactly so if it is a number.
function sheet:text(x, y, text, look)
  look = look or {}
  local size, bytes = look.size or 9, text:gsub("[\194-\244][\128-\191]*", in_windows_encoding)
  if look.right then
    local _, narrow = bytes:gsub("[ .,']", "")
    x = x - size * (narrow * self.font.narrow + (#bytes - narrow) * self.font.wide)
  end
  table.insert(self.page, ("BT /%s %d Tf %d %d Td (%s) Tj ET"):format(look.bold and "B" or "P", size, x // 1,
    self.height - y, (bytes:gsub("[()\\]", "\\%0"))))
end

function sheet:rule(left, right, y)
  table.insert(self.page, ("0.5 w %d %d m %d %d l S"):format(left, self.height - y, right, self.height - y))
end

function sheet:shade(left, right, top, bottom)
  table.insert(self.page, ("0.9 g %d %d %d %d re f 0 g"):format(left, self.height - bottom, right - left, bottom - top))
end

local function objects_of(self)
  local font = "<< /Type /Font /Subtype /Type1 /BaseFont /%s /Encoding /WinAnsiEncoding >>"
  local objects = { "<< /Type /Catalog /Pages 2 0 R >>", "", font:format(self.font.plain), font:format(self.font.bold) }
  local kids = {}
  for index, page in ipairs(self.pages) do
    local content = table.concat(page, "\n")
    table.insert(objects, ("<< /Length %d >>\nstream\n%s\nendstream"):format(#content, content))
    table.insert(objects, ("<< /Type /Page /Parent 2 0 R /Contents %d 0 R >>"):format(#objects))
    kids[index] = #objects .. " 0 R"
  end
  objects[2] = ("<< /Type /Pages /Kids [%s] /Count %d /MediaBox [0 0 %d %d] /Resources %s >>"):format(
    table.concat(kids, " "), #kids, self.width, self.height, "<< /Font << /P 3 0 R /B 4 0 R >> >>")
  return objects
end

function sheet:bytes()
  local parts, offsets = { "%PDF-1.4\n%\226\227\207\211\n" }, { "0000000000 65535 f \n" }
  local size = #parts[1]
  for number, object in ipairs(objects_of(self)) do
    table.insert(offsets, ("%010d 00000 n \n"):format(size))
    table.insert(parts, ("%d 0 obj\n%s\nendobj\n"):format(number, object))
    size = size + #parts[#parts]
  end
  return ("%sxref\n0 %d\n%strailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n"):format(
    table.concat(parts), #offsets, table.concat(offsets), #offsets, size)
end

return sheet
