-- Files that callers give and read: their types, and reading one in parts.
local pdf = require "rollcage.pdf"

local files = {}

local PART_BYTES = 192 * 1024
local TYPES = {
  csv = "text/csv", gif = "image/gif", html = "text/html", ics = "text/calendar", jpeg = "image/jpeg",
  jpg = "image/jpeg", json = "application/json", md = "text/markdown", pdf = "application/pdf", png = "image/png",
  txt = "text/plain", webp = "image/webp", xml = "application/xml", zip = "application/zip",
}

files.PICTURES = { ["image/gif"] = true, ["image/jpeg"] = true, ["image/png"] = true, ["image/webp"] = true }

function files.mime_type(name, is_text)
  return TYPES[name:lower():match("%.(%w+)$") or ""] or is_text and "text/plain" or "application/octet-stream"
end

-- The bytes of what has either `text` or `base64`.
function files.given(file)
  if (file.text == nil) == (file.base64 == nil) then
    fail("invalid_arguments", "give the content as either text or base64")
  end
  return file.text or base64.decode(file.base64) or fail("invalid_arguments", "base64 is not valid base 64")
end

-- A tool's result that shows a picture after its details.
function files.picture(details, bytes)
  return content {
    { type = "text", text = json.encode(details) },
    { type = "image", data = base64.encode(bytes), mimeType = details.mime_type },
  }
end

function files.base64_parameter()
  return { name = "as_base64", type = "boolean", default = false, description = "Get base64 whatever the file is." }
end

function files.text_parameter()
  return {
    name = "as_text", type = "boolean", default = false,
    description = "Get a PDF's text, line by line, in place of its base64. Other files are read as usual.",
  }
end

-- Whether a call asks for the text of a PDF. `head` is the file's start, since a name or a type may mislead.
function files.wants_pdf_text(arguments, mime_type, head)
  if arguments.as_text and arguments.as_base64 then
    fail("invalid_arguments", "give as_text or as_base64, not both")
  end
  return arguments.as_text and (mime_type == "application/pdf" or head:sub(1, 5) == "%PDF-")
end

-- `read()` gives the PDF's bytes, and is not called for one that is too large.
function files.pdf_text(name, size, read)
  local text, cause = nil, "it is too large"
  if size <= pdf.MOST_BYTES then
    text, cause = pdf.text(read())
  end
  return text or fail("unreadable_pdf", "cannot read the text of '%s': %s. Leave out as_text to get its bytes", name,
    cause)
end

-- The bytes as text, less a character that the end of the part cut in two. nil if they are not text.
local function as_text(bytes, is_cut)
  local _, bad = utf8.len(bytes)
  if bytes:find("\0", 1, true) or (bad and not (is_cut and bad > #bytes - 3)) then
    return nil
  end
  return bad and bytes:sub(1, bad - 1) or bytes
end

-- Both ends of the part move back to the start of a character.
local function with_part_of_text(file, text, offset)
  local first = utf8.offset(text, 0, math.min(offset, #text) + 1)
  local after = utf8.offset(text, 0, math.min(first + PART_BYTES, #text + 1))
  file.text, file.next_offset = text:sub(first, after - 1), after <= #text and after - 1 or nil
  return file
end

-- Declares the tool get_attachment over the column `content` of a table. `find(id)` gives {id, name, mime_type, size}
-- if the caller may read that row, and else fails the call.
function files.declare_reader(table_name, find)
  tool {
    name = "get_attachment",
    description = "Read an attachment. Text comes as `text`, a picture as an image, and anything else as `base64`. "
      .. "To read a PDF, set `as_text`. A large file comes in parts: call again with `offset` set to `next_offset`.",
    read_only = true,
    parameters = {
      { name = "attachment_id", type = "integer" },
      { name = "offset", type = "integer", minimum = 0, default = 0, description = "In bytes." },
      files.base64_parameter(),
      files.text_parameter(),
    },
    run = function(arguments)
      local file = find(arguments.attachment_id)
      local function read(offset, length)
        return db.value("SELECT substr(content, ?, ?) FROM " .. table_name .. " WHERE id = ?", offset + 1, length,
          file.id) or ""
      end
      if arguments.as_text and files.wants_pdf_text(arguments, file.mime_type, read(0, 5)) then
        local text = files.pdf_text(file.name, file.size, function() return read(0, file.size) end)
        return with_part_of_text(file, text, arguments.offset)
      end
      local offset = math.min(arguments.offset, file.size)
      if files.PICTURES[file.mime_type] and offset == 0 and not arguments.as_base64 then
        return files.picture(file, read(0, file.size))
      end
      local bytes = read(offset, PART_BYTES)
      if not arguments.as_base64 and file.mime_type ~= "application/pdf" then
        file.text = as_text(bytes, offset + #bytes < file.size)
      end
      file.base64 = not file.text and base64.encode(bytes) or nil
      local reached = offset + #(file.text or bytes)
      file.next_offset = reached < file.size and reached or nil
      return file
    end,
  }
end

return files
