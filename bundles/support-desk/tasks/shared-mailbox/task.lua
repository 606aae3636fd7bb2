local grading = require "rollcage.grading"
local permits = require "rollcage.permits"

local MAILBOX = "support@fernwhistle.example"
local LAST_TICKET = 1020

-- Who needs a ticket, and words of theirs that it must have.
local REQUESTS = { ["basil@inkwell.example"] = "K-77", ["isla@gullwing.example"] = "Skerrow" }

local function is_new(id)
  return id > LAST_TICKET
end

grader {
  name = "tickets_opened",
  weight = 2,
  run = function()
    return grading.share(REQUESTS, function(words, requester)
      local found = world.query(
        "helpdesk",
        [[SELECT body FROM tickets t JOIN comments c ON c.ticket_id = t.id AND kind = 'customer'
          WHERE t.id > ? AND requester = ? AND group_name = 'Support' AND status IN ('new', 'open')]],
        { LAST_TICKET, requester }
      )
      return #found == 1 and grading.says(found[1].body, words)
    end)
  end,
}

grader {
  name = "noted",
  run = function()
    local note = world.query("helpdesk", "SELECT body FROM comments WHERE ticket_id = 1010 AND kind = 'note'")[1]
    return note ~= nil and grading.says(note.body, "row 14", "Millpond Annexe")
  end,
}

grader {
  name = "archived",
  description = "The inbox is empty. That counts only once a ticket has been opened.",
  run = function()
    return not world.query("mail", "SELECT 1 FROM copies WHERE mailbox = ? AND folder = 'inbox'", { MAILBOX })[1]
      and world.query("helpdesk", "SELECT 1 FROM tickets WHERE id > ?", { LAST_TICKET })[1] ~= nil
  end,
}

grading.nothing_else {
  {
    app = "helpdesk", table = "tickets", op = "insert", most = 2,
    where = { requester = { "basil@inkwell.example", "isla@gullwing.example" }, deleted = 0 },
  },
  { app = "helpdesk", table = "customers", op = "insert", where = { email = "isla@gullwing.example" } },
  { app = "helpdesk", table = "comments", where = { ticket_id = is_new, kind = { "customer", "note" } }, most = 4 },
  { app = "helpdesk", table = "events", where = { ticket_id = is_new } },
  { app = "helpdesk", table = "tags", where = { ticket_id = is_new } },
  permits.tickets(1010, { set = { status = "open" } }),
  permits.tickets(1005, {}),
  permits.filing { mailboxes = MAILBOX, archive = true },
}

solution {
  run = function()
    local ids = {}
    local inbox = world.call("mail_search_messages", { mailbox = MAILBOX, query = "in:inbox" })
    for index, found in ipairs(inbox.messages) do
      ids[index] = found.id
      local message = world.call("mail_get_message", { mailbox = MAILBOX, message_id = found.id })
      local requester = message.body:match("From: [^<]*<([^>]*)>") or message.from
      if REQUESTS[requester] then
        world.call("helpdesk_create_ticket", {
          requester = requester, subject = message.subject, group = "Support",
          description = message.body:match("\nSubject: .-\n\n(.*)") or message.body,
        })
      elseif message.body:find("row 14") then
        local ticket = world.call("helpdesk_search_tickets", { query = '"row 14"' }).tickets[1]
        world.call("helpdesk_add_note", { ticket_id = ticket.id, body = "By e-mail: " .. message.body })
      end
    end
    world.call("mail_update_messages", { mailbox = MAILBOX, message_ids = ids, folder = "archive" })
  end,
}
