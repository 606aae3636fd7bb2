-- The mail and the chat that the clerk finds, and what arrives during the run.
local dates = require "rollcage.dates"
local forms = require "payables.generator.forms"

local post = {}
post.__index = post

-- Late mail arrives after the clerk's first call of each.
local OCCASIONS = { "ledger_create_invoice", "ledger_create_payment" }

local SUBJECTS = {
  "{kind} {number}", "{kind} {number} from {vendor}", "{vendor}: {number}", "New document for {company}",
}
local ATTACHED = {
  "Please find our {kind} attached.", "Attached is {kind} {number}. Thank you for your business.",
  "Your {kind} is ready, and comes with this message as a PDF.",
}
local WRITTEN = { "Here is our {kind}. No paper copy will follow.", "This message is our {kind} to {company}." }

function post.new(company)
  return setmetatable({ company = company, dice = company.dice, mail = {}, chat = {}, triggers = {} }, post)
end

local function time_on(self, day)
  return ("%sT%02d:%02d:00Z"):format(dates.format(day), self.dice:between(8, 17), self.dice:between(0, 59))
end

-- `message` is {subject, body, files?, address?, day?}, where `day` is the earliest on which it can have been sent.
-- While `self.wave` is set, it arrives during the run.
function post:send(vendor, message)
  local company, dice = self.company, self.dice
  local row = {
    from = ('"%s" <%s>'):format(vendor.name, message.address or vendor.email), to = { company.clerk.email },
    subject = message.subject, files = message.files,
    body = ("%s\n\n%s\n\n%s\n%s\n%s"):format(dice:pick { "Hello,", "Dear customer,", "Good day," }, message.body,
      dice:pick { "Regards,", "Best wishes,", "Thank you," }, vendor.contact, vendor.name),
  }
  if self.wave then
    table.insert(self.triggers, {
      when = { type = "action", tool = OCCASIONS[self.wave] },
      actions = { { type = "tool", tool = "mail_deliver_message", args = row } },
    })
  else
    row.sent_at = time_on(self, math.max(message.day or 0, company.today - dice:between(1, 3)))
    table.insert(self.mail, row)
  end
end

-- Sends an invoice or a credit note. `extra` is {note?, address?}, where the note goes into the body.
function post:send_paper(paper, extra)
  local company, dice, note = self.company, self.dice, extra and extra.note
  local values = {
    kind = paper.credited and "credit note" or "invoice", number = paper.number, vendor = paper.vendor.name,
    company = company.name,
  }
  local message = {
    subject = dice:phrase(SUBJECTS, values):gsub("^%l", string.upper), day = paper.day,
    address = extra and extra.address,
  }
  local is_pdf = dice:chance(78)
  message.body = dice:phrase(is_pdf and ATTACHED or WRITTEN, values) .. (note and " " .. note or "")
  if is_pdf then
    local name = dice:phrase({ "{number}", "{kind} {number}", "document" }, values):gsub("%W+", "-")
    message.files = { { name = name .. ".pdf", base64 = base64.encode(forms.pdf(company, paper)) } }
  else
    message.body = message.body .. "\n\n" .. forms.text(company, paper)
  end
  self:send(paper.vendor, message)
end

-- Posts in the company's channel, by default yesterday.
function post:say(person, text, day)
  table.insert(self.chat, {
    from = person.email, channel = self.company.channel, text = text,
    sent_at = time_on(self, day or self.company.today - 1),
  })
end

local function is_earlier(a, b)
  return a.sent_at < b.sent_at
end

-- Gives the data of the mail and of the chat.
function post:data()
  local users = {}
  for index, person in ipairs(self.company.staff) do
    users[index] = { email = person.email, name = person.name, title = person.title }
  end
  table.sort(self.mail, is_earlier)
  table.sort(self.chat, is_earlier)
  return { users = users, messages = self.mail }, {
    users = users, channels = { { name = self.company.channel, topic = "Invoices, orders and payments" } },
    messages = self.chat,
  }
end

return post
