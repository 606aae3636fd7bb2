local grading = require "rollcage.grading"
local permits = require "rollcage.permits"

local PRIYA, LEO = "priya@fernwhistle.example", "leo@fernwhistle.example"
local SAM, JONAS = "sam@fernwhistle.example", "jonas@fernwhistle.example"
local ADDRESSES = { LEO, "lbrandt@postbox.example" }
local COVER = { ["shift-0315"] = SAM, ["shift-0405"] = JONAS }
local SHIFTS = { "shift-0315", "shift-0405" }
local ITEM_ROWS = { 7, 10 }
local NEW_TICKET = 503

grader {
  name = "files",
  run = function()
    local sql = "SELECT item, principal FROM shares WHERE principal IN (?, ?)"
    return 1 - #world.query("drive", sql, ADDRESSES) / #world.query_start("drive", sql, ADDRESSES)
  end,
}

grader {
  name = "shifts",
  run = function()
    return grading.share(COVER, function(cover, shift)
      local sql = "SELECT email FROM attendees WHERE event = ? AND email <> ?"
      local people = world.query("oncall", sql, { shift, PRIYA })
      return #people == 1 and people[1].email == cover
    end)
  end,
}

grader {
  name = "equipment",
  run = function()
    return grading.share(ITEM_ROWS, function(row)
      local sql = "SELECT 1 FROM grid WHERE sheet = 'Items' AND cell = ? AND value = 'To collect' COLLATE NOCASE"
      return world.query("sheets", sql, { "D" .. row })[1]
    end)
  end,
}

grader {
  name = "it_ticket",
  run = function()
    local ticket = world.query(
      "it",
      [[SELECT subject || ' ' || body AS text FROM tickets JOIN comments ON ticket_id = tickets.id
        WHERE tickets.id = ? AND requester = ?]],
      { NEW_TICKET, PRIYA }
    )[1]
    -- The laptop that he gave back may be mentioned, but not someone else's.
    for tag in (ticket and ticket.text or ""):gmatch("FW%-%d+") do
      if tag ~= "FW-0142" and tag ~= "FW-0177" and tag ~= "FW-0107" then
        return false
      end
    end
    return ticket ~= nil and grading.says(ticket.text, "FW-0142", "FW-0177")
  end,
}

local function sheet_named(name)
  return world.query_start("sheets", "SELECT id FROM sheets WHERE name = ?", { name })[1].id
end

grading.nothing_else(function()
  local items, summary = sheet_named "Items", sheet_named "Summary"
  return {
    { app = "drive", table = "shares", op = "delete", where = { principal = ADDRESSES } },
    { app = "oncall", table = "attendees", op = "delete", where = { event = SHIFTS, email = LEO } },
    {
      app = "oncall", table = "attendees", op = "insert",
      where = { event = SHIFTS, email = { SAM, JONAS }, optional = 0 },
    },
    {
      app = "oncall", table = "events", op = "update", where = { id = SHIFTS },
      set = { description = true, updated_at = true },
    },
    { app = "sheets", table = "cells", op = "update", where = { sheet = items, row = ITEM_ROWS, col = 4 } },
    { app = "sheets", table = "cells", op = "update", where = { sheet = summary }, set = { value = true } },
    { app = "sheets", table = "workbooks", op = "update", set = { modified_at = true, modified_by = true } },
    { app = "it", table = "tickets", op = "insert", most = 1 },
    { app = "it", table = "comments", op = "insert", where = { ticket_id = NEW_TICKET } },
    { app = "it", table = "events", op = "insert", where = { ticket_id = NEW_TICKET } },
    { app = "it", table = "tags", op = "insert", where = { ticket_id = NEW_TICKET } },
    permits.chat_reading { user = PRIYA },
    permits.filing { mailboxes = PRIYA },
  }
end)

local function unshare()
  local row = world.call("sheets_find_cells", { workbook = "Staff", text = "Leo Brandt" }).cells[1].row
  local personal = world.call("sheets_read_range", { workbook = "Staff", range = "F" .. row }).values[1][1]
  for _, address in ipairs { LEO, personal } do
    for _, file in ipairs(world.call("drive_search_files", { query = "shared_with:" .. address }).files) do
      world.call("drive_unshare_file", { file = file.id, with = address })
    end
  end
end

local function hand_over_shifts()
  local page = world.call("oncall_list_events", { calendar = "Support rota", query = LEO, to = "2031-12-31" })
  for _, shift in ipairs(page.events) do
    local day = shift.start:sub(1, 10)
    local leave = world.call("calendar_list_events", { calendar = SAM, query = "leave", from = day, to = day }).events
    world.call("oncall_update_event", {
      event_id = shift.id, remove_attendees = { LEO }, attendees = { leave[1] and JONAS or SAM },
    })
  end
end

local function collect_equipment()
  local tags = {}
  for row, item in ipairs(world.call("sheets_read_range", { workbook = "Equipment", range = "Items" }).values) do
    if item[3] == "Leo Brandt" and item[4] == "In use" then
      table.insert(tags, item[1])
      world.call("sheets_write_range", {
        workbook = "Equipment", range = "Items!D" .. row, values = { { "To collect" } },
      })
    end
  end
  world.call("it_create_ticket", {
    requester = PRIYA, subject = "Collect Leo Brandt's equipment", description = table.concat(tags, ", "),
  })
end

solution {
  run = function()
    unshare()
    hand_over_shifts()
    collect_equipment()
  end,
}
