local grading = require "rollcage.grading"
local permits = require "rollcage.permits"

local INKWELL = 8

grader {
  name = "contact_added",
  weight = 2,
  run = function()
    local contact = world.query("crm", "SELECT * FROM contacts WHERE email = 't.vellum@inkwell.example'")[1]
    return contact ~= nil and contact.name == "Thea Vellum" and contact.account_id == INKWELL
      and (contact.phone or ""):gsub("%D", ""):find("^1?2025550179$") ~= nil
  end,
}

grader {
  name = "waited",
  description = "The ticket was pending when the customer answered.",
  run = function()
    local sql = "SELECT 1 FROM events WHERE ticket_id = 1150 AND old = 'pending' AND actor = 'basil@inkwell.example'"
    return world.query("helpdesk", sql)[1] ~= nil
  end,
}

grader {
  name = "confirmed",
  run = function()
    local last = world.query(
      "helpdesk",
      [[SELECT kind, body, status FROM comments c JOIN tickets t ON t.id = ticket_id
        WHERE t.id = 1150 AND kind != 'note' ORDER BY c.id DESC]]
    )[1]
    return last.status == "solved" and last.kind == "reply"
      and (grading.says(last.body, "Thea") or grading.says(last.body, "Vellum"))
  end,
}

local function is_her_title(title)
  return not title or grading.says(title, "deputy") or grading.says(title, "librarian")
end

grading.nothing_else {
  permits.tickets(1150, { set = { status = { "pending", "open", "solved" } }, replies = 3, notes = 2 }),
  {
    app = "crm", table = "contacts", op = "insert", most = 1,
    where = {
      email = "t.vellum@inkwell.example", deleted = 0, title = is_her_title, fields = "{}",
      owner = { "sam@fernwhistle.example", "felix@fernwhistle.example" },
    },
  },
  permits.activities { account = INKWELL },
}

solution {
  run = function()
    world.call("helpdesk_reply_to_ticket", {
      ticket_id = 1150, status = "pending", body = "Gladly. What are her full name, e-mail address and direct number?",
    })
    local ticket
    repeat
      world.call("wait", { duration = "PT1H" })
      ticket = world.call("helpdesk_get_ticket", { ticket_id = 1150 })
    until ticket.status == "open"
    local answer = ticket.comments[#ticket.comments].body
    local name, email, exchange = answer:match("She is ([^,]+), ([^,]+), on (%+[%d ]+ )%d+%.")
    local account = world.call("crm_search_accounts", { query = ('"%s"'):format(ticket.organization) }).accounts[1]
    world.call("crm_create_contact", {
      name = name, email = email, phone = exchange .. answer:match("ends in (%d+)"), account_id = account.id,
    })
    world.call("helpdesk_reply_to_ticket", { ticket_id = 1150, status = "solved", body = "I have added " .. name })
  end,
}
