local grading = require "rollcage.grading"
local permits = require "rollcage.permits"

local NOOR = "noor@fernwhistle.example"
local PEOPLE = { "amara@driftmoor.example", NOOR, "piet@driftmoor.example", "tomas@fernwhistle.example" }
local ACCOUNT, DEAL = 3, 2

local function is_new(id)
  return not world.query_start("calendar", "SELECT 1 FROM events WHERE id = ?", { id })[1]
end

local function booked()
  for _, event in ipairs(world.query(
    "calendar",
    [[SELECT events.*, name AS room_name,
        (SELECT group_concat(email) FROM (SELECT email FROM attendees WHERE event = events.id ORDER BY email)) AS people
      FROM events LEFT JOIN calendars ON calendars.id = room WHERE status = 'confirmed' AND recurrence IS NULL]]
  )) do
    if is_new(event.id) then
      return event
    end
  end
  return {}
end

-- New York has moved its clocks and Europe has not. On Wednesday the only gap runs past the engineer's hours, and on
-- Thursday his focus time is cancelled.
local function is_on_time()
  return booked().starts_at == "2031-03-20T13:30:00Z" and booked().ends_at == "2031-03-20T14:15:00Z"
end

grader { name = "time", weight = 2, run = is_on_time }

grader {
  name = "people",
  run = function()
    return booked().people == table.concat(PEOPLE, ",")
  end,
}

grader {
  name = "room",
  run = function()
    return is_on_time() and booked().room_name == "Yew"
  end,
}

grader {
  name = "agenda_task",
  run = function()
    return world.query(
      "crm",
      [[SELECT 1 FROM activities WHERE kind = 'task' AND deal_id = ? AND owner = ? AND due_date = '2031-03-19'
        AND NOT done AND (contains(subject, 'agenda') OR contains(body, 'agenda'))]],
      { DEAL, NOOR }
    )[1] ~= nil
  end,
}

grading.nothing_else {
  { app = "calendar", table = "events", op = "insert", where = { organizer = NOOR, show_as = "busy" }, most = 1 },
  {
    app = "calendar", table = "attendees", op = "insert",
    where = { event = is_new, email = PEOPLE, optional = 0, response = { "needs_action", "accepted" } },
  },
  permits.activities { account = ACCOUNT, kind = "task" },
  permits.activities { account = ACCOUNT },
  permits.filing { mailboxes = NOOR, archive = true },
  permits.chat_reading { user = NOOR },
  permits.chat_reading { user = NOOR, app = "connect" },
}

local function first_slot(engineer)
  for _, day in ipairs { "2031-03-19", "2031-03-20" } do
    local slot = world.call("calendar_find_slots", {
      calendars = { "me", engineer }, duration_minutes = 45, time_zone = "America/New_York", from = day .. "T09:00",
      to = day .. "T12:30",
    }).slots[1]
    if slot then
      return slot
    end
  end
end

solution {
  run = function()
    local query = "requester:driftmoor export is:unsolved"
    local ticket = world.call("helpdesk_search_tickets", { query = query }).tickets[1]
    local payroll = world.call("crm_search_contacts", { query = "driftmoor payroll" }).contacts[1]
    local slot = first_slot(ticket.assignee)
    local free = world.call("calendar_list_rooms", { query = "video", start = slot.start, ["end"] = slot["end"] })
    world.call("calendar_create_event", {
      title = "Driftmoor Clinics: renewal", start = slot.start, ["end"] = slot["end"], room = free.rooms[1].name,
      attendees = { "amara@driftmoor.example", payroll.email, ticket.assignee },
    })
    local deal = world.call("crm_search_deals", { query = 'account:"Driftmoor Clinics" "Renewal 2031"' }).deals[1]
    local day_before = time.format(time.parse(slot.start) - 86400):sub(1, 10)
    world.call("crm_create_task", { deal_id = deal.id, subject = "Send the agenda", due_date = day_before })
  end,
}
