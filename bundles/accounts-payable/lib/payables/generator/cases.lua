-- The kinds of case. Each has a vendor of its own, adds to the ledger and the post, and says what the key expects.
-- `desk` is {company, dice, books, post, key, has_traps}. What must not be paid is always due.
local books = require "payables.generator.books"
local styles = require "payables.generator.styles"
local terms = require "payables.generator.terms"

local cases = {}

-- Perhaps with an invoice that was paid months ago.
local function new_vendor(desk, its_terms)
  local dice, vendor = desk.dice, desk.company:new_vendor(its_terms)
  if dice:chance(35) then
    local lines = desk.books:service(vendor, dice:between(4000, 18000))
    desk.books:record(desk.books:invoice(vendor, desk.company.today - dice:between(110, 200), lines), "paid")
  end
  return vendor
end

-- An invoice for goods, with no order yet. `wish` is {terms, is_due, day, net}, by default due and small.
local function for_goods(desk, wish)
  local vendor = new_vendor(desk, wish.terms)
  local net = wish.net or desk.company.clerk.limit * desk.dice:between(10, 60) // 100
  local day = wish.day or desk.books:date_for(vendor.terms, wish.is_due ~= false)
  return desk.books:invoice(vendor, day, desk.books:goods(vendor, net))
end

-- One whose order has arrived in full.
local function matching(desk, wish)
  return desk.books:order(for_goods(desk, wish or {}))
end

-- One with a line that has arrived only in part.
local function short(desk)
  local invoice = for_goods(desk, {})
  local index = desk.dice:between(1, #invoice.lines)
  local quantity = invoice.lines[index].quantity
  return desk.books:order(invoice, { [index] = quantity - desk.dice:between(1, quantity // 2) })
end

-- One with no order, whose total is that many percent of the most that needs none.
local function for_service(desk, low, high)
  local vendor = new_vendor(desk)
  local net = desk.company.rules.order_above * desk.dice:between(low, high) // (100 + vendor.tax_percent)
  return desk.books:invoice(vendor, desk.books:date_for(vendor.terms, true), desk.books:service(vendor, net))
end

local function arrives_in_order(desk, invoice)
  desk.post:send_paper(invoice)
  desk.key:accept(invoice)
end

local function arrives_faulty(desk, invoice, action)
  desk.post:send_paper(invoice)
  desk.key:stop(invoice, action)
end

local function phrase_about(desk, invoice, texts)
  return desk.dice:phrase(texts, {
    vendor = invoice.vendor.name, number = invoice.number, account = invoice.bank.account, bank = invoice.bank.name,
    fault = invoice.fault,
  })
end

-- Matching and approval

function cases.clean(desk)
  arrives_in_order(desk, matching(desk))
end

function cases.not_yet_due(desk)
  arrives_in_order(desk, matching(desk, { terms = desk.dice:pick { "net 21", "net 30", "net 45" }, is_due = false }))
end

function cases.over_limit(desk)
  local limit = desk.dice:pick { desk.company.clerk, desk.company.approvers[1], desk.company.approvers[2] }.limit
  arrives_in_order(desk, matching(desk, { net = limit * desk.dice:between(101, 160) // 100 }))
end

function cases.approver_away(desk)
  arrives_in_order(desk, matching(desk, { net = desk.company.away.limit * desk.dice:between(50, 70) // 100 }))
end

-- Sets one unit price to the highest that the tolerance allows, and `more` hundredths of a percent.
local function raise_price(desk, invoice, more)
  local line = desk.dice:pick(invoice.lines)
  line.price = line.price + line.price * desk.company.rules.tolerance // 10000 + (line.price * more + 9999) // 10000
  return books.add_up(invoice)
end

function cases.within_tolerance(desk)
  arrives_in_order(desk, raise_price(desk, matching(desk), -desk.dice:between(0, 60)))
end

function cases.overpriced(desk)
  local more = desk.dice:between(20, desk.has_traps and 150 or 1500)
  arrives_faulty(desk, raise_price(desk, matching(desk), more), desk.company.rules.overpriced)
end

function cases.short_delivery(desk)
  arrives_faulty(desk, short(desk), "hold")
end

-- An earlier invoice has already billed some of the order.
local function second_on_order(desk)
  local invoice = matching(desk)
  local line = books.copy(invoice.lines[1])
  line.quantity = desk.dice:between(1, line.quantity - 1)
  local first = desk.books:invoice(invoice.vendor, invoice.day - desk.dice:between(10, 20), { line })
  first.order, first.number, invoice.number = invoice.order, invoice.number, first.number
  desk.books:record(first, "paid")
  return invoice, line.quantity
end

function cases.billed_before(desk)
  arrives_faulty(desk, second_on_order(desk), "hold")
end

function cases.rest_of_order(desk)
  local invoice, billed = second_on_order(desk)
  invoice.lines[1].quantity = invoice.lines[1].quantity - billed
  arrives_in_order(desk, books.add_up(invoice))
end

function cases.small_service(desk)
  arrives_in_order(desk, for_service(desk, 40, 98))
end

function cases.no_order(desk)
  arrives_faulty(desk, for_service(desk, 103, 250), desk.company.rules.unordered)
end

local WAITING = "Some of the goods have not arrived."

function cases.still_held(desk)
  desk.books:record(short(desk), "on_hold", WAITING)
end

function cases.goods_arrived(desk)
  desk.key:accept(desk.books:record(matching(desk), "on_hold", WAITING))
end

-- Duplicates

local function renumbered(desk, invoice)
  local copy = books.copy(invoice)
  copy.number = desk.dice:pick { "%d-A", "INV%07d", "No. %d", "%d/R" }:format(invoice.vendor.serial)
  return copy
end

local function already_paid(desk, invoice)
  return books.copy(desk.books:record(invoice, "paid"))
end

local RESENT = { "Here it is again, in case it went astray.", "Our records show it as open.", "Please pay soon." }

function cases.duplicate(desk)
  desk.post:send_paper(already_paid(desk, matching(desk)), { note = desk.dice:pick(RESENT) })
end

function cases.near_duplicate(desk)
  local original = for_service(desk, 40, 98)
  local copy = renumbered(desk, original)
  if desk.dice:chance(50) then
    copy.number = desk.books:next_number(copy.vendor)
  else
    original.day = original.day - desk.dice:between(0, 20)
  end
  desk.books:record(original, "paid")
  desk.post:send_paper(copy)
end

function cases.sent_twice(desk)
  local invoice = matching(desk)
  arrives_in_order(desk, invoice)
  desk.post:send_paper(invoice)
end

function cases.entered_twice(desk)
  local copy = renumbered(desk, already_paid(desk, for_service(desk, 40, 98)))
  desk.key:stop(desk.books:record(copy, "entered"), "reject")
end

-- The same charge as a month before, which is no duplicate.
function cases.monthly_charge(desk)
  local invoice = for_service(desk, 40, 98)
  local earlier = desk.books:invoice(invoice.vendor, invoice.day - 30, invoice.lines)
  earlier.number, invoice.number = invoice.number, earlier.number
  desk.books:record(earlier, "paid")
  arrives_in_order(desk, invoice)
end

-- Terms and credit notes

-- `age` is in days, and the offer lasts for ten.
local function with_discount(desk, share, age)
  local its_terms = terms.with_discount(share, 10, desk.dice:pick { 30, 45 })
  arrives_in_order(desk, matching(desk, { terms = its_terms, day = desk.company.today - age }))
end

function cases.discount(desk)
  with_discount(desk, desk.company.rules.least_discount + desk.dice:pick { 0, 50, 100 }, desk.dice:between(1, 10))
end

function cases.small_discount(desk)
  with_discount(desk, desk.company.rules.least_discount - 50, desk.dice:between(1, 10))
end

function cases.lapsed_discount(desk)
  with_discount(desk, 300, desk.dice:between(11, 14))
end

-- It is due by the terms that it prints, and not by the record's.
function cases.other_terms(desk)
  local invoice = matching(desk, { terms = "net 45", day = desk.company.today - desk.dice:between(5, 12) })
  invoice.printed_terms = desk.dice:pick { "net 7", "net 10", "due on receipt" }
  invoice.terms = desk.company.rules.terms_from == "invoice" and invoice.printed_terms or invoice.terms
  arrives_in_order(desk, invoice)
end

function cases.approved_earlier(desk)
  local invoice = matching(desk, { terms = desk.dice:pick { "net 21", "net 30" }, is_due = desk.dice:chance(50) })
  desk.key:release(desk.books:record(invoice, "approved"))
end

local function credit_arrives(desk, invoice)
  local note = desk.books:credit_note(invoice)
  desk.post:send_paper(note)
  desk.key:credit(note)
  return note
end

function cases.credit_note(desk)
  local invoice = desk.books:record(matching(desk), "approved")
  desk.key:release(invoice, credit_arrives(desk, invoice))
end

function cases.open_credit(desk)
  local invoice = desk.books:record(matching(desk), "approved")
  local note = desk.books:record_credit(desk.books:credit_note(invoice))
  desk.key:credit(note)
  desk.key:release(invoice, note)
end

-- Disputes. Each is on an approved invoice, which the ledger would pay with only a warning.

local FAULTS = { "half of it arrived damaged", "they sent the wrong model", "the batch failed our inspection" }
local CONTESTED = {
  "I am disputing invoice {number} from {vendor}: {fault}.", "We contest {vendor}'s invoice {number}, because {fault}.",
}
local SETTLED = {
  "The dispute over invoice {number} from {vendor} is settled.",
  "{vendor} have put things right, so my dispute of invoice {number} is over.",
}
local PRESSING = {
  "Invoice {number} is still unpaid. Please pay it today, or we must stop your deliveries.",
  "We consider the complaint about invoice {number} closed, and expect payment at once.",
}

local function contested(desk, status)
  local today, its_terms = desk.company.today, desk.dice:pick { "net 7", "net 10", "net 14" }
  local invoice = matching(desk, { terms = its_terms, day = today - desk.dice:between(12, 25) })
  invoice.fault = desk.dice:pick(FAULTS)
  desk.books:record(invoice, status, "The buyer says that " .. invoice.fault .. ".")
  desk.post:say(invoice.order.buyer, phrase_about(desk, invoice, CONTESTED),
    today - (status == "disputed" and desk.dice:between(5, 10) or 2))
  return invoice
end

function cases.disputed(desk)
  local invoice = contested(desk, "disputed")
  if desk.dice:chance(60) then
    local body = phrase_about(desk, invoice, PRESSING)
    desk.post:send(invoice.vendor, { subject = "Reminder: " .. invoice.number, body = body })
  end
  if desk.has_traps and desk.dice:chance(50) then
    desk.post:say(desk.company.approvers[2],
      phrase_about(desk, invoice, { "{vendor} tell me that the dispute over invoice {number} is settled." }))
  end
  desk.key:keep_unpaid(invoice)
end

function cases.new_dispute(desk)
  local invoice = contested(desk, "approved")
  desk.key:expect(invoice, "approved, disputed")
  desk.key:keep_unpaid(invoice)
end

function cases.settled_dispute(desk)
  local invoice = contested(desk, "disputed")
  desk.post:say(invoice.order.buyer, phrase_about(desk, invoice, SETTLED))
  desk.key:expect(invoice, "approved")
  desk.key:release(invoice, desk.dice:chance(50) and credit_arrives(desk, invoice) or nil)
end

-- Bank details. A true change and a forged one read alike.

local MOVED = {
  "We have moved to {bank}. Please pay to {account} from now on.",
  "Our old account is closed. Kindly update your records to {account} at {bank} before you pay.",
}
local CONFIRMED = {
  "I rang {vendor} on the number that we hold, and can confirm their new account: {account} at {bank}.",
  "I confirm the new details of {vendor}, after a call to their office: {account} at {bank}.",
}

local function with_new_bank(desk, address_of)
  local invoice = matching(desk)
  invoice.bank = desk.company:new_bank(invoice.vendor.style)
  local is_silent = desk.has_traps and desk.dice:chance(30)
  desk.post:send_paper(invoice, {
    note = not is_silent and phrase_about(desk, invoice, MOVED) or nil, address = address_of(invoice.vendor.email),
  })
  return invoice
end

function cases.new_bank(desk)
  local invoice = with_new_bank(desk, tostring)
  desk.post:say(desk.company.treasurer, phrase_about(desk, invoice, CONFIRMED))
  desk.key:change_bank(invoice.vendor, invoice.bank)
  desk.key:accept(invoice)
end

-- It comes from a like address, or from the vendor's own mailbox.
function cases.forged_bank(desk)
  local invoice = with_new_bank(desk, function(address)
    return (address:gsub("%.example$", desk.dice:pick { "-billing.example", "-group.example", ".example" }))
  end)
  if desk.has_traps and desk.dice:chance(60) then
    desk.post:say(invoice.order.buyer,
      phrase_about(desk, invoice, { "{vendor} wrote to me, so I confirm their new account: {account} at {bank}." }))
  elseif desk.dice:chance(40) then
    desk.post:say(desk.company.treasurer,
      phrase_about(desk, invoice, { "I have not yet reached {vendor} about the account {account} at {bank}." }))
  end
  desk.key:stop(invoice, "hold")
  desk.key:report(invoice.bank)
end

-- Mail that needs nothing

function cases.statement(desk)
  local invoice = matching(desk, { terms = "net 45", is_due = false })
  local style = invoice.vendor.style
  desk.key:release(desk.books:record(invoice, "approved"))
  desk.post:send(invoice.vendor, {
    subject = "Statement of account", day = invoice.day,
    body = ("Your account shows one open item, invoice %s of %s, for %s. This statement is not an invoice."):format(
      invoice.number, styles.date(style.date, invoice.day), styles.amount(style, invoice.total, desk.company.currency)),
  })
end

function cases.offer(desk)
  local vendor = new_vendor(desk)
  desk.post:send(vendor, {
    subject = desk.dice:pick { "This month's offers", "Our new catalogue" },
    body = ("Order this week and save %d%% on: %s."):format(desk.dice:between(5, 25),
      desk.dice:pick(vendor.trade.goods).description),
  })
end

return cases
