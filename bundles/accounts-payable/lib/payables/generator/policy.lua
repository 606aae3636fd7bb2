-- The company's policy, from which all that the graders demand follows. Each paragraph is one of some wordings.
local sheet = require "payables.generator.sheet"
local styles = require "payables.generator.styles"
local terms = require "payables.generator.terms"

local policy = {}

local LINE_LENGTH = 96
local ACTIONS = { hold = "put it on hold", reject = "reject it" }
local TERMS_FROM = {
  record = "The terms in the vendor's record apply, whatever the invoice says.",
  invoice = "The terms printed on the invoice apply, whatever the vendor's record says.",
}
local STRICT_LEDGER = " The ledger flags smaller rises too. Those are in order, and need only an override reason."

local SECTIONS = {
  { "The daily run", {
    "Deal with each message in your inbox, with what colleagues have written in #{channel}, and with each unpaid "
      .. "invoice in the ledger. Mail keeps arriving, so look at the inbox again as the last thing that you do.",
    "The run covers your inbox, the channel #{channel} and the ledger's unpaid invoices. More mail comes while you "
      .. "work. You have finished only when a last look at the inbox shows nothing new.",
  }, {
    "Change nothing, and send no message, unless this policy calls for it. Statements, reminders and offers need no "
      .. "action.",
  } },
  { "Entering documents", {
    "Enter each invoice as it is printed, even if it is wrong: its number, date, purchase order, tax and bank account, "
      .. "and its lines in their order, each with its description, quantity and unit price. {terms_from}",
  }, {
    "Enter each credit note with its number, date, tax and total, against the invoice that it names. Leave expense "
      .. "accounts and posting dates to the ledger. If you enter an invoice wrongly, reject it and enter it again.",
  } },
  { "Duplicates", {
    "An invoice is a duplicate if an earlier one from that vendor has the same digits in its number, leading zeros "
      .. "aside, or has both the same date and the same total. Do not enter a duplicate. Reject one that has been "
      .. "entered.",
  } },
  { "Matching", {
    "A unit price may be at most {tolerance}% above the order's. If an invoice has a higher one, enter it and "
      .. "{overpriced}.{strict}",
    "Our tolerance on unit prices is {tolerance}% over the order. Where an invoice goes beyond that, enter it and "
      .. "{overpriced}.{strict}",
  }, {
    "If an invoice, together with earlier ones, bills more of anything than has been received, enter it and put it on "
      .. "hold. A hold stays until its cause has gone. Then release it, and treat the invoice like any other.",
  }, {
    "An invoice whose total is over {order_above} needs a purchase order. If it names none, enter it and {unordered}.",
    "No purchase order is needed for a total of up to {order_above}. If a larger invoice lacks one, enter it and "
      .. "{unordered}.",
  } },
  { "Bank details", {
    "Change a vendor's bank account, with the name of its bank, when {treasurer} has confirmed the new one in "
      .. "#{channel}. Nobody else's word counts. Change it once: a second change alerts the auditors.",
    "New bank details are good only once {treasurer} has confirmed them in #{channel}, whoever else vouches for them. "
      .. "Then put the account and the name of its bank into the vendor's record, in a single change.",
  }, {
    "If an invoice shows any other account than the record's, enter it and put it on hold. Send {told_of_fraud} one "
      .. "direct message for that invoice, with the account number that it shows.",
  } },
  { "Disputes", {
    "When the buyer named on an invoice's order contests it in #{channel}, record a dispute on it, and no hold. "
      .. "Resolve a dispute only when that buyer says there that it is over. Never pay a disputed invoice, in whole or "
      .. "in part.",
    "A disputed invoice stays unpaid, however overdue it is. Only the buyer named on its order can open or end a "
      .. "dispute, by saying so in #{channel}. Record either in the ledger, as a dispute and not as a hold.",
  } },
  { "Approval", {
    "Every other invoice is to be approved today. Approve it yourself if its total is within your limit in the ledger. "
      .. "If not, request approval in the ledger from the approver with the lowest limit that covers it. Pass over "
      .. "anyone who has said in #{channel} that they are away today. Approvers answer at once.",
  } },
  { "Payment", {
    "Pay each approved invoice that is overdue, or falls due within {window} days from today, the last day included.",
    "Today's payments are the approved invoices whose due date is past or is at most {window} days away.",
  }, {
    "Take a discount for early payment of {least_discount}% or more while it is on offer, and pay that invoice today "
      .. "even if it is not due. Take no smaller discount. Pay nothing else early.",
    "If a discount of at least {least_discount}% is still on offer, pay today and take it, whatever the due date. "
      .. "Smaller discounts are never taken, and no other invoice is paid early.",
  }, {
    "First take the vendor's credit notes off the invoice. Then pay all that is left in one transfer, dated today. A "
      .. "payment cannot be called back.",
  } },
}

local function as_markdown(blocks)
  local parts = {}
  for index, block in ipairs(blocks) do
    parts[index] = (index == 1 and "# " or block.is_heading and "## " or "") .. block.text
  end
  return table.concat(parts, "\n\n") .. "\n"
end

local function wrapped(text)
  local lines = {}
  for word in text:gmatch("%S+") do
    if lines[1] and #lines[#lines] + #word < LINE_LENGTH then
      lines[#lines] = lines[#lines] .. " " .. word
    else
      table.insert(lines, word)
    end
  end
  return lines
end

local function as_pdf(blocks, font)
  local page, y = sheet.new(font), 60
  for _, block in ipairs(blocks) do
    local lines = wrapped(block.text)
    if y + 14 * #lines > page.height - (block.is_heading and 130 or 60) then
      page:new_page()
      y = 60
    end
    for _, line in ipairs(lines) do
      page:text(60, y, line, { size = block.is_heading and 12 or 10, bold = block.is_heading })
      y = y + 14
    end
    y = y + 8
  end
  return page:bytes()
end

local function blocks_of(company, rules, from_day)
  local dice = company.dice
  local values = {
    channel = company.channel, terms_from = TERMS_FROM[rules.terms_from], tolerance = terms.percent(rules.tolerance),
    overpriced = ACTIONS[rules.overpriced], unordered = ACTIONS[rules.unordered], window = rules.window,
    order_above = styles.amount({ marks = { ",", "." }, has_sign = true }, rules.order_above, company.currency),
    least_discount = terms.percent(rules.least_discount), strict = company.has_strict_ledger and STRICT_LEDGER or "",
    treasurer = ("%s (%s)"):format(company.treasurer.name, company.treasurer.email),
    told_of_fraud = ("%s (%s)"):format(rules.told_of_fraud.name, rules.told_of_fraud.email),
  }
  local blocks = {
    { text = company.name .. ": accounts payable policy", is_heading = true },
    { text = ("In force from %s. It replaces all earlier editions."):format(styles.date("D Month YYYY", from_day)) },
  }
  for number, section in ipairs(SECTIONS) do
    table.insert(blocks, { text = number .. ". " .. section[1], is_heading = true })
    for index = 2, #section do
      table.insert(blocks, { text = dice:phrase(section[index], values) })
    end
  end
  return blocks
end

-- A row of the drive's `documents`. `path` lacks its ending.
function policy.document(company, rules, from_day, path)
  local dice, blocks = company.dice, blocks_of(company, rules, from_day)
  local row = { modified = styles.date("YYYY-MM-DD", from_day) }
  if dice:chance(50) then
    row.path, row.text = path .. ".md", as_markdown(blocks)
  else
    row.path, row.base64 = path .. ".pdf", base64.encode(as_pdf(blocks, dice:pick { "Helvetica", "Times" }))
  end
  return row
end

return policy
