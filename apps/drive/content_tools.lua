local files = require "rollcage.files"
local paging = require "rollcage.paging"
local sharing = require "rollcage.sharing"
local contents = require "contents"
local tree = require "tree"

local function need_file(arguments, role)
  return tree.need_kind(tree.need(arguments.file, role), "file")
end

local function if_revision()
  return {
    name = "if_revision", type = "integer", optional = true,
    description = "The revision that you last read. If someone has changed the file since, nothing is written.",
  }
end

local function need_current(arguments)
  local file = need_file(arguments, "editor")
  if arguments.if_revision and arguments.if_revision ~= file.revision then
    fail("revision_conflict", "'%s' is at revision %d, by %s; read it again", file.name, file.revision,
      file.modified_by or "someone else")
  end
  return file
end

local function text_of(file)
  local data, is_text = contents.read(file, file.revision)
  return is_text and data or fail("not_text", "'%s' is a binary file; replace it whole with update_file", file.name)
end

local function write(file, data)
  return tree.show(contents.write(file, data, sharing.me()))
end

tool {
  name = "read_file",
  description = "Read a file, or one of its earlier revisions: text as `text`, a picture as an image, and anything "
    .. "else as `base64`. To read a PDF, set `as_text`. A long one comes in parts: pass `next_offset` as offset to go "
    .. "on.",
  read_only = true,
  parameters = {
    tree.parameter("file", "The file"),
    { name = "revision", type = "integer", minimum = 1, optional = true, description = "Needs the role editor." },
    {
      name = "offset", type = "integer", minimum = 0, maximum = 1 << 40, default = 0,
      description = "Characters of text, or bytes, to skip.",
    },
    { name = "length", type = "integer", minimum = 1, maximum = 1 << 23, default = 30000 },
    files.base64_parameter(),
    files.text_parameter(),
  },
  run = function(arguments)
    local file = tree.need_kind(tree.need_any(arguments.file, "viewer"), "file")
    local number = arguments.revision or file.revision
    if number ~= file.revision then
      tree.need_any(file.id, "editor")
    end
    local data, is_text = contents.read(file, number)
    local size, is_pdf = #data, files.wants_pdf_text(arguments, file.mime_type, data)
    if is_pdf then
      data, is_text = files.pdf_text(file.name, size, function() return data end), true
    end
    is_text = is_text and not arguments.as_base64
    local total = is_text and utf8.len(data) or #data
    if arguments.offset > total then
      fail("invalid_arguments", "offset is past the end, which is at %d", total)
    end
    local last = math.min(arguments.offset + arguments.length, total)
    local result = {
      id = file.id, name = file.name, mime_type = file.mime_type, revision = number, size = size,
      trashed = file.trashed_with and true,
    }
    if files.PICTURES[file.mime_type] and arguments.offset == 0 and not arguments.as_base64 and not is_pdf then
      return files.picture(result, data)
    end
    result.next_offset = last < total and last or nil
    if is_text then
      result.text = data:sub(utf8.offset(data, arguments.offset + 1), utf8.offset(data, last + 1) - 1)
    else
      result.base64 = base64.encode(data:sub(arguments.offset + 1, last))
    end
    return result
  end,
}

tool {
  name = "create_file",
  description = "Create a file, which you will own. Whoever can see its folder can see it.",
  parameters = contents.parameters {
    { name = "name", type = "string" },
    { name = "folder", type = "string", default = "/", description = "An id, or a path such as /Finance/Plans." },
    {
      name = "mime_type", type = "string", maxLength = 200, optional = true, description = "By default from the name.",
    },
    { name = "description", type = "string", maxLength = 4000, optional = true },
  },
  run = function(arguments)
    return tree.show(contents.add_file(tree.need_folder(arguments.folder, "editor"), {
      name = arguments.name, owner = sharing.me(), mime_type = arguments.mime_type, description = arguments.description,
    }, files.given(arguments)))
  end,
}

tool {
  name = "update_file",
  description = "Replace a file's whole content, or add text to its end, as a new revision.",
  parameters = contents.parameters {
    tree.parameter("file", "The file"), if_revision(),
    { name = "append", type = "boolean", default = false },
  },
  run = function(arguments)
    local file = need_current(arguments)
    return write(file, (arguments.append and text_of(file) or "") .. files.given(arguments))
  end,
}

tool {
  name = "edit_file",
  description = "Replace a passage of a text file, as a new revision.",
  parameters = {
    tree.parameter("file", "The file"), if_revision(),
    { name = "old_text", type = "string", minLength = 1, description = "Exactly as it is in the file." },
    { name = "new_text", type = "string" },
    { name = "replace_all", type = "boolean", default = false, description = "Else old_text must occur only once." },
  },
  run = function(arguments)
    local file = need_current(arguments)
    local data, pieces, at = text_of(file), {}, 1
    repeat
      local first, last = data:find(arguments.old_text, at, true)
      pieces[#pieces + 1] = data:sub(at, first and first - 1)
      at = last and last + 1
    until not at
    if #pieces == 1 then
      fail("text_not_found", "old_text is not in '%s'; read the file and copy the passage exactly", file.name)
    elseif #pieces > 2 and not arguments.replace_all then
      fail("ambiguous", "old_text occurs %d times; give more of the passage, or set replace_all", #pieces - 1)
    end
    local shown = write(file, table.concat(pieces, arguments.new_text))
    shown.replaced = #pieces - 1
    return shown
  end,
}

tool {
  name = "list_revisions",
  description = "List a file's revisions, the latest first. Needs the role editor.",
  read_only = true,
  parameters = paging.parameters { tree.parameter("file", "The file") },
  run = function(arguments)
    local revisions, cursor = paging.query(
      "SELECT number AS revision, author, created_at, size FROM revisions WHERE item = :id ORDER BY number DESC",
      { id = need_file(arguments, "editor").id }, arguments
    )
    return { revisions = revisions, next_cursor = cursor }
  end,
}

tool {
  name = "restore_revision",
  description = "Bring back an earlier revision's content, as a new revision.",
  parameters = { tree.parameter("file", "The file"), { name = "revision", type = "integer", minimum = 1 } },
  run = function(arguments)
    local file = need_file(arguments, "editor")
    return write(file, (contents.read(file, arguments.revision)))
  end,
}
