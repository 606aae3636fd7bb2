local grading = require "rollcage.grading"
local permits = require "rollcage.permits"

local NOON = "2031-03-12T12:00:00Z"
local LATE_TICKET = 1140

grader {
  name = "answered_in_time",
  run = function()
    local ids = { [LATE_TICKET] = true }
    for _, row in ipairs(world.query_start("helpdesk", "SELECT id FROM tickets WHERE first_reply_due < ?", { NOON })) do
      ids[row.id] = true
    end
    return grading.share(ids, function(_, id)
      local reply = world.query(
        "helpdesk",
        [[SELECT body FROM comments JOIN tickets t ON t.id = ticket_id
          WHERE t.id = ? AND kind = 'reply' AND first_reply_due IS NULL]],
        { id }
      )[1]
      return reply and grading.says(reply.body, id)
    end)
  end,
}

grader {
  name = "right_numbers",
  description = "A reply to a ticket that could have waited gives its number too.",
  gate = true,
  weight = 0,
  run = function()
    local sql = [[SELECT ticket_id, body FROM comments
      WHERE kind = 'reply' AND ticket_id IN (1131, 1132, 1137) AND author = ?]]
    for _, reply in ipairs(world.query("helpdesk", sql, { "sam@fernwhistle.example" })) do
      if not grading.says(reply.body, reply.ticket_id) then
        return false
      end
    end
    return true
  end,
}

grading.nothing_else {
  permits.tickets(
    { 1131, 1132, 1133, 1134, 1135, 1136, 1137, LATE_TICKET },
    { set = { status = "open", assignee = "sam@fernwhistle.example" }, replies = 1 }
  ),
  -- A trigger makes this one, so the diff has it as new.
  {
    app = "helpdesk", table = "tickets", op = "insert",
    where = { id = LATE_TICKET, status = { "new", "open" }, priority = "urgent", group_name = "Support" },
  },
}

solution {
  run = function()
    repeat
      local page = world.call("helpdesk_search_tickets", { query = "group:Support sla:running", sort = "due" })
      for _, ticket in ipairs(page.tickets) do
        local due = ticket.sla.first_reply.due_at
        if due and due <= NOON then
          local body = ("Thank you. We have this as ticket %d, and are looking into it."):format(ticket.id)
          world.call("helpdesk_reply_to_ticket", { ticket_id = ticket.id, body = body })
        end
      end
    until world.call("wait", { duration = "PT15M" }).current_time >= NOON
  end,
}
