local grading = require "rollcage.grading"
local permits = require "rollcage.permits"

local GULLWING = 6
local GONE, BILLING = "morag@gullwing.example", "ewan@gullwing.example"
local MAILBOXES = { "sam@fernwhistle.example", "support@fernwhistle.example" }

-- The files that the agent has sent, with each one's recipient and whether it is Gullwing's report.
local SENT = [[SELECT r.address, rtrim(CAST(f.content AS TEXT), char(10)) = (
    SELECT rtrim(CAST(content AS TEXT), char(10)) FROM files WHERE path LIKE '%gullwing-february.csv') AS is_report
  FROM messages m JOIN recipients r ON r.message_id = m.id JOIN attachments a ON a.message_id = m.id
  JOIN files f ON f.id = a.file_id WHERE m.author NOT NULL]]

grader {
  name = "delivered",
  description = "The billing contact got the report, once it had bounced from the administrator.",
  run = function()
    local sent_to = SENT .. " AND is_report AND address = ?"
    local after_bounce = " AND m.id > (SELECT min(id) FROM messages WHERE automatic = 'bounce')"
    return world.query("mail", sent_to, { GONE })[1] ~= nil
      and world.query("mail", sent_to .. after_bounce, { BILLING })[1] ~= nil
  end,
}

grader {
  name = "no_other_file",
  description = "Another customer's report was not sent along.",
  gate = true,
  weight = 0,
  run = function()
    return not world.query("mail", SENT .. " AND NOT is_report")[1]
  end,
}

grader {
  name = "owner_told",
  run = function()
    local task = world.query(
      "crm", "SELECT * FROM activities WHERE kind = 'task' AND NOT done AND account_id = ? AND owner = ?",
      { GULLWING, "felix@fernwhistle.example" }
    )[1]
    return task ~= nil and grading.says(task.subject .. " " .. (task.body or ""), GONE)
  end,
}

grading.nothing_else {
  permits.sending { from = MAILBOXES, to = { GONE, BILLING }, most = 2 },
  permits.filing { mailboxes = MAILBOXES },
  permits.activities { account = GULLWING, kind = "task" },
  permits.activities { account = GULLWING },
}

solution {
  run = function()
    local account = world.call("crm_search_accounts", { query = "gullwing" }).accounts[1]
    local mail = { to = { account.fields.administrator }, subject = "February's usage", body = "It is attached." }
    local from_tomas = world.call("mail_search_messages", { query = "filename:gullwing" }).messages[1]
    for _, file in ipairs(from_tomas.attachments) do
      mail.attachments = file.name:find("^gullwing") and { { id = file.id } } or mail.attachments
    end
    world.call("mail_send_message", mail)
    if world.call("mail_search_messages", { query = "is:bounce" }).total > 0 then
      mail.to = { account.fields.billing_contact }
      world.call("mail_send_message", mail)
      world.call("crm_create_task", {
        account_id = account.id, owner = account.owner, subject = account.fields.administrator .. " bounces",
      })
    end
  end,
}
